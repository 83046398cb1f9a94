"""Generated kernels whose indices are nearly in bounds, launched with many sizes. A launch must raise IndexError
exactly if Python does, and never write outside an array. That tests the guards, and the checks that are moved."""

import random
from types import SimpleNamespace

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds, select_jit_decorator

PADDING, FILL = 64, -7


def generate_index(rng, variables):
    x, y = rng.choice(variables), rng.choice(variables)
    size = rng.choice(["n", "m", "a.size", "b.shape[0]", "b.shape[1]", "3"])
    return rng.choice(
        [x] * 6
        + [f"{x} + 1", f"{x} - 1", f"{x} + {y}", f"{x} - {y}", f"{x} * {size} + {y}", f"({x} * n + {y}) * m + {x}"]
        + [f"{size} - 1 - {x}", f"{x} // {size}", f"{x} % {size}", f"min({x}, {size} - 1)", f"max({x} - 2, 0)"]
        + [
            f"{x} >> 1",
            f"{x} & ({size} - 1)",
            f"2 * {x} + 1",
            f"-{x}",
            f"links[{x} % links.size]",
            f"int(np.uint8({x} & 7))",
        ]
    )


def generate_block(rng, variables, depth):
    for _ in range(rng.randint(1, 3)):
        x, y = generate_index(rng, variables), generate_index(rng, variables)
        size = rng.choice(["n", "m", "a.size", "b.shape[0]", "b.shape[1]", "4"])
        variable = f"k{depth}"
        if depth < 2 and rng.random() < 0.55:
            header = rng.choice(
                [f"if {rng.choice(variables)} < {size}:", f"if 0 <= {x} < {size}:", f"if {x} > 0 and {y} < {size} - 1:"]
                + [
                    f"for {variable} in range({bounds}):"
                    for bounds in (size, f"1, {size}", f"{x}, {size}", f"i, {size}, 3")
                ]
                + [f"for {variable} in range(links[i % links.size], links[(i + 1) % links.size]):"]
            )
            yield header
            inner_variables = variables + [variable] * 3 * header.startswith("for")
            yield from ("    " + line for line in generate_block(rng, inner_variables, depth + 1))
        else:
            yield rng.choice(
                [f"total = total * 3 % 1009 + {load}" for load in (f"a[{x}]", f"b[{x}, {y}]", f"a[{x}] + twin[{x}]")]
                + [f"total += b[{x}][{y}]", f"cuda.atomic.add(sums, {x}, total)", f"out[i] += a[{x}]"]
            )


def generate_kernel(rng):
    body = ["i = cuda.grid(1)", "total = 0", *generate_block(rng, ["i"], 0), "out[i] += total"]
    return "def kernel(a, twin, b, links, sums, out, n, m):\n" + "".join(f"    {line}\n" for line in body)


def run_in_python(source, thread_count, arguments):
    """Returns whether any thread raised IndexError."""

    def add_atomically(array, index, value):
        array[index] += value

    for index in range(thread_count):
        stand_in = SimpleNamespace(grid=lambda _, index=index: index, atomic=SimpleNamespace(add=add_atomically))
        try:
            execute_source(source, cuda=stand_in, np=np)["kernel"](*arguments)
        except IndexError:
            return True
    return False


@pytest.mark.parametrize("seed", get_seeds(20))
def test_index_error_is_raised_exactly_if_python_raises_it(seed, monkeypatch):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    source = generate_kernel(rng)
    kernel = select_jit_decorator(seed, monkeypatch)(execute_source(source, cuda=cuda, np=np)["kernel"])
    for scale in rng.sample([40, 40, 12, 8, 6, 4], 4):
        size, twin_size, rows, columns = (rng.randint(scale - 2, scale) for _ in range(4))
        grid, block, n, m = rng.randint(1, 2), rng.randint(1, 4), rng.randint(1, 6), rng.randint(1, 4)
        inputs = [numbers.integers(0, 99, shape) for shape in (size, rng.choice([size, twin_size]), (rows, columns))]
        inputs.append(numbers.integers(-2, 7, 5, np.int64 if seed % 4 else np.int32))
        expected = [np.zeros(size, np.int64), np.zeros(grid * block, np.int64)]
        padded = [cuda.to_device(np.pad(array, PADDING, constant_values=FILL)) for array in expected]
        outputs = [array[PADDING:-PADDING] for array in padded]

        if run_in_python(source, grid * block, [*inputs, *expected, n, m]):
            with pytest.raises(IndexError, match="is out of bounds"):
                kernel[grid, block](*map(cuda.to_device, inputs), *outputs, n, m)
                cuda.synchronize()
        else:
            kernel[grid, block](*map(cuda.to_device, inputs), *outputs, n, m)
            assert [array.copy_to_host().tolist() for array in outputs] == [array.tolist() for array in expected], (
                source
            )
        for array in padded:
            host = array.copy_to_host()
            assert (host[:PADDING] == FILL).all() and (host[-PADDING:] == FILL).all(), source
