"""The gradient oracle: PYTHONPATH=tests python -m oracle.gradients FIRST:END

It compares the backward kernels of generated kernels with finite differences in float64. The differences come from
running the kernel's source as Python, with a generator for each thread, so they do not depend on Kernlet.
"""

import argparse
import collections
import contextlib
import math
import os
import re
import sys
import tempfile
import traceback
import warnings
from types import SimpleNamespace

import numpy as np
from numpy.testing import assert_allclose

from kernlet import cuda
from oracle.__main__ import parse_seeds
from oracle.gradient_programs import BLOCK_COUNT, PARAMETERS, ROW_COUNT, THREAD_COUNT, KernelGenerator
from oracle.worker import write_cc_wrapper
from support.generated import execute_source
from support.gradients import STEP, compute_loss, run_backward

COLLECTIVE_CALL = re.compile(r"cuda\.(syncthreads|block\.sum|warp\.sum|shfl_xor_sync|shfl_sync)\(")


# ---- The reference ----


def exchange_values(name, *operands):
    """Suspends the thread until each thread of its block has given its `operands`."""
    thread, all_operands = yield operands
    if name.endswith("sum"):
        return sum(value for (value,) in all_operands)
    if name.startswith("shfl"):
        return all_operands[operands[2] ^ thread if "xor" in name else operands[2]][1]
    return None


def suspend_at_collectives(line):
    """A line has at most one collective, and only closing parentheses follow it."""
    line, count = COLLECTIVE_CALL.subn(r'(yield from exchange_values("\1", ', line)
    return line + ")" * count


def add_atomically(array, index, value):
    array[index] += value


def make_reference_cuda(block, thread, tile):
    return SimpleNamespace(
        threadIdx=SimpleNamespace(x=thread),
        blockIdx=SimpleNamespace(x=block),
        grid=lambda _: block * THREAD_COUNT + thread,
        gridsize=lambda _: BLOCK_COUNT * THREAD_COUNT,
        local=SimpleNamespace(array=np.zeros),
        shared=SimpleNamespace(array=lambda *_: tile),
        atomic=SimpleNamespace(add=add_atomically),
    )


def make_reference_launcher(source):
    source = "\n".join(map(suspend_at_collectives, source.splitlines())) + "\n    yield from ()"
    names = {"math": math, "float64": float, "device": lambda function: function, "exchange_values": exchange_values}
    function = execute_source(source.replace("def kernel(", "def kernel(cuda, "), **names)["kernel"]

    def launch(*arguments):
        for block in range(BLOCK_COUNT):
            tile, operands = np.zeros(THREAD_COUNT), None
            threads = [function(make_reference_cuda(block, t, tile), *arguments) for t in range(THREAD_COUNT)]
            while operands != []:
                previous_operands, operands = operands, []
                for t, thread in enumerate(threads):
                    with contextlib.suppress(StopIteration):
                        operands.append(thread.send(previous_operands and (t, previous_operands)))

    return launch


# ---- The comparison ----


def make_array(random, *shape):
    """An array in C order, in Fortran order, or with a stride."""
    array, layout = random.uniform(-1, 1, shape), random.integers(6)
    return np.asfortranarray(array) if layout == 0 else np.repeat(array, 2, -1)[..., ::-2] if layout == 1 else array


def make_arguments(random):
    shapes = {"x": (ROW_COUNT,), "w": (ROW_COUNT, 3), "y": (ROW_COUNT, 3), "z": (ROW_COUNT,), "sums": (3,)}
    values = {name: make_array(random, *shape) for name, shape in shapes.items()}
    values |= {"scale": random.uniform(0.5, 1.5), "count": int(random.integers(4))}
    values |= {"counts": random.integers(4, size=ROW_COUNT), "table": make_array(random, BLOCK_COUNT, THREAD_COUNT)}
    return {name: values[name] for name in PARAMETERS}


def check_gradient(seed, jit=cuda.jit):
    """Raises AssertionError for a mismatch. Returns False if the loss has a kink or a jump too near to compare."""
    generator, random = KernelGenerator(seed), np.random.default_rng(seed)
    source, arguments = generator.generate_source(), make_arguments(random)
    written = generator.get_outputs()
    inputs = [name for name in ["x", "w", "scale", *written] if random.random() < (0.25 if name in written else 0.8)]
    inputs, outputs = inputs or ["x"], [name for name in written if random.random() < 0.85] or written
    output_gradients = {name: make_array(random, *arguments[name].shape) for name in outputs}
    kernel = jit(execute_source(source, cuda=cuda, math=math, float64=np.float64, device=cuda.jit)["kernel"])
    backward = cuda.grad(kernel, inputs, outputs)
    gradients = run_backward(backward[BLOCK_COUNT, THREAD_COUNT], arguments, inputs, output_gradients)

    launch_reference = make_reference_launcher(source)
    directions = {name: random.normal(size=np.shape(arguments[name])) for name in inputs}
    losses = [
        compute_loss(
            launch_reference,
            arguments | {name: arguments[name] + step * direction for name, direction in directions.items()},
            output_gradients,
        )
        for step in (-STEP, 0, STEP)
    ]
    left, right = np.diff(losses) / STEP
    if abs(left - right) > 1e-3 * (1 + abs(left)):
        return False
    actual = sum(np.sum(gradients[name] * directions[name]) for name in inputs)
    message = f"seed {seed}, inputs {inputs}, outputs {outputs}:\n{source}"
    assert_allclose(actual, (left + right) / 2, rtol=1e-6, atol=1e-7 + abs(left - right), err_msg=message)
    return True


def main():
    parser = argparse.ArgumentParser(prog="python -m oracle.gradients", description=__doc__)
    parser.add_argument("seeds", type=parse_seeds, help="a seed, or FIRST:END for a range without END")
    parser.add_argument("--cc-flags", default="", help="flags that override Kernlet's for cc, as in --cc-flags=-O0")
    arguments, counts = parser.parse_args(), collections.Counter()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory:
        os.environ["PATH"] = write_cc_wrapper(directory, arguments.cc_flags)
        for seed in arguments.seeds:
            try:
                counts["agreed" if check_gradient(seed, cuda.jit(cache=False)) else "skipped"] += 1
            except Exception:
                counts["failed"] += 1
                print(f"seed {seed} failed:", traceback.format_exc(limit=0), flush=True)
            if counts.total() % 100 == 0 or seed == arguments.seeds[-1]:
                print(f"up to seed {seed}: {dict(counts)}", flush=True)
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
