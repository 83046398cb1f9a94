"""Random subscripts, with run-time indices of every integer type, which must access the same elements as in NumPy."""

import random

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source, get_seeds, select_jit_decorator

ROW_COUNT = 16
SHAPE = (4, 3, 5)
SIGNED, UNSIGNED = ["int8", "int16", "int32", "int64"], ["uint8", "uint16", "uint32", "uint64"]
LAYOUTS = {
    "c": lambda a: a,
    "f": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=2)[:, :, ::2],
    "reversed": lambda a: a[::-1, :, ::-1].copy()[::-1, :, ::-1],
}


def generate_inputs(rng):
    """Indices that are valid on every axis, slice bounds that may be out of range, and steps."""
    inputs = {}
    for name in SIGNED + UNSIGNED:
        limits, signed = np.iinfo(name), name in SIGNED
        largest = min(limits.max, 2**63 - 1)
        inputs[f"index_{name}"] = rng.choices(range(-3 * signed, 3), k=ROW_COUNT)
        inputs[f"bound_{name}"] = rng.choices([*range(-7 * signed, 8), limits.min, limits.max], k=ROW_COUNT)
        inputs[f"step_{name}"] = rng.choices([1, 1, 2, 3, largest] + [-1, -1, -2, -4, -largest] * signed, k=ROW_COUNT)
    return {name: np.array(values, name.split("_")[1]) for name, values in inputs.items()}


def generate_operand(rng, role, constants):
    return str(rng.choice(constants)) if rng.random() < 0.4 else f"{role}_{rng.choice(SIGNED * 2 + UNSIGNED)}"


def generate_slice(rng):
    start, stop = (
        rng.choice(["", generate_operand(rng, "bound", range(-6, 7)), generate_operand(rng, "bound", [None, 1])])
        for _ in "ab"
    )
    return f"{start}:{stop}" + rng.choice(["", ":" + generate_operand(rng, "step", [1, 2, -1, -2, None])])


def generate_subscript(rng, unsliced):
    """Returns a random subscript, and which axes of its result are unsliced. Only unsliced axes get integer indices."""
    parts, result = [], []
    count = rng.randint(1, len(unsliced))
    skipped_count = len(unsliced) - count
    ellipsis_position = rng.randrange(count + 1) if rng.random() < 0.25 else None
    axes = iter(unsliced)
    for position in range(count + 1):
        if position == ellipsis_position:
            parts.append("...")
            result += [next(axes) for _ in range(skipped_count)]
        if position == count:
            break
        if rng.random() < 0.08:
            parts.append("None")
            result.append(False)
        is_unsliced = next(axes)
        if is_unsliced and rng.random() < 0.45:
            parts.append(generate_operand(rng, "index", range(-3, 3)))
        else:
            parts.append(rng.choice([":", generate_slice(rng), generate_slice(rng)]))
            result.append(is_unsliced and parts[-1] == ":")
    return f"[{', '.join(parts)}]", result + list(axes)


def generate_case(rng):
    """Statements that hash a view's shape and values into `total`, and then write through the view."""
    target, unsliced = rng.choice(list(LAYOUTS)), [True] * len(SHAPE)
    for _ in range(rng.choice([1, 1, 2, 3])):
        if unsliced and rng.random() < 0.15:
            target, unsliced = target + ".T", unsliced[::-1]
        if unsliced:
            brackets, unsliced = generate_subscript(rng, unsliced)
            target += brackets
    lines = [f"view = {target}"]
    if not unsliced:  # As in Numba, a[0, 0, ...] is a scalar, where NumPy returns a 0-d array.
        return [*lines, "total = int(view)", f"{target} = total + 1"]
    lines += ["total = view.size"] + [f"total = total * 7 + view.shape[{axis}]" for axis in range(len(unsliced))]
    lines += ["    " * axis + f"for k{axis} in range(view.shape[{axis}]):" for axis in range(len(unsliced))]
    element = ", ".join(f"k{axis}" for axis in range(len(unsliced)))
    lines += ["    " * len(unsliced) + f"total = (total * 31 + view[{element}]) % 1000003"]
    return [*lines, f"{target} = total % 1000"]


def generate_source(inputs, cases):
    names = ", ".join([*LAYOUTS, *inputs])
    lines = []
    for k, case in enumerate(cases):
        lines += ["@jit", f"def case{k}({names}):", *("    " + line for line in case), "    return total"]
    lines += ["@jit", f"def row(i, out, {names}):"]
    parts = ", ".join(f"{name}[i]" for name in [*LAYOUTS, *inputs] if name != "f")
    lines += [f"    parts = ({parts})"]
    lines += [f"    out[{k}, i] = case{k}(parts[0], f[..., i], *parts[1:])" for k in range(len(cases))]
    lines += [f"def kernel(out, {names}):", f"    row(cuda.grid(1), out, {names})"]
    return "\n".join(lines)


def make_arrays():
    """One array for each layout, with a separate part for each thread."""
    values = np.arange(ROW_COUNT * np.prod(SHAPE)).reshape(ROW_COUNT, *SHAPE)
    return [
        apply_layout(np.moveaxis(values, 0, -1) if name == "f" else values.copy())
        for name, apply_layout in LAYOUTS.items()
    ]


@pytest.mark.parametrize("seed", get_seeds(3))
def test_random_subscripts_match_numpy(seed, monkeypatch):
    rng = random.Random(seed)
    inputs, cases = generate_inputs(rng), [generate_case(rng) for _ in range(20)]
    source = generate_source(inputs, cases)
    expected, actual = ([np.zeros((len(cases), ROW_COUNT), np.int64), *make_arrays()] for _ in "ab")
    row = execute_source(source, jit=lambda function: function)["row"]
    for i in range(ROW_COUNT):
        row(i, *expected, *inputs.values())
    kernel = select_jit_decorator(seed, monkeypatch)(execute_source(source, jit=cuda.jit, cuda=cuda)["kernel"])
    kernel[1, ROW_COUNT](*actual, *inputs.values())
    for k, case in enumerate(cases):
        assert actual[0][k].tolist() == expected[0][k].tolist(), "\n".join(case)
    for actual_array, expected_array in zip(actual[1:], expected[1:]):
        np.testing.assert_array_equal(actual_array, expected_array)
