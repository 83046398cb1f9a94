"""Evaluates many expressions elementwise in a single kernel, and compares the results with expected values."""

import cmath
import itertools
import math

import numpy as np

from kernlet import cuda, types

NAMESPACE = {"cmath": cmath, "cuda": cuda, "math": math, "np": np, "types": types}


def evaluate_expressions(expressions, options=None, **arguments):
    """Maps each expression to its values index every index of the arrays in `arguments`.

    `expressions` maps source text to the dtype that its result must have. `options` are passed to `cuda.jit`.
    """
    fields = {f"f{n}": np.dtype(dtype) for n, dtype in enumerate(expressions.values())}
    lines = [f"def kernel(out, has_type, {', '.join(name + '_' for name in arguments)}):"]
    body = [f"{name} = {name}_[index]" for name in arguments] + ["row = out[index]"]
    for n, text in enumerate(expressions):
        body += [f"row.f{n} = value = {text}", f"has_type[{n}] = isinstance(value, type_f{n})"]
    lines += ["    index = cuda.grid(1)", "    if index < len(out):", *(" " * 8 + line for line in body)]
    scope = NAMESPACE | {f"type_{name}": types.from_dtype(dtype) for name, dtype in fields.items()}
    exec("\n".join(lines), scope)
    out = np.zeros(len(next(iter(arguments.values()))), np.dtype(list(fields.items()), align=True))
    has_type = np.zeros(len(fields), bool)
    kernel = cuda.jit(**options or {})(scope["kernel"])
    kernel[-(-len(out) // 64), 64](out, has_type, *map(np.ascontiguousarray, arguments.values()))
    mistyped = [text for text, is_correct in zip(expressions, has_type, strict=True) if not is_correct]
    assert not mistyped, f"unexpected result type: {mistyped}"
    return {text: out[name] for text, name in zip(expressions, fields, strict=True)}


def assert_expressions_match(expected, ulps=0, options=None, **arguments):
    """`expected` maps each expression to an array with its required dtype and values, to within `ulps`."""
    results = evaluate_expressions({text: values.dtype for text, values in expected.items()}, options, **arguments)
    failures = []
    for text, values in expected.items():
        mismatches = np.flatnonzero(~compare_elements(results[text], values, ulps))
        for index in mismatches[:3]:
            inputs = {name: array[index] for name, array in arguments.items()}
            mismatch = f"{text} with {inputs} is {results[text][index]!r}, not {values[index]!r}"
            failures.append(f"{mismatch} ({len(mismatches)} mismatches)")
    assert not failures, "\n".join(failures)


def assert_matches_numpy(expressions, ulps=0, **arguments):
    """Asserts that each expression gives the same dtype and values in a kernel as on NumPy arrays."""
    with np.errstate(all="ignore"):
        assert_expressions_match({text: eval(text, NAMESPACE | arguments) for text in expressions}, ulps, **arguments)


def compare_elements(actual, expected, ulps):
    """A mask of the elements that match. Zeros must have the same sign. A complex number's error is measured in ulps of
    its larger part.
    """
    if expected.dtype.kind in "mM":
        return actual.view(np.int64) == expected.view(np.int64)
    if expected.dtype.kind not in "fc":
        return actual == expected
    parts = [(actual.real, expected.real), (actual.imag, expected.imag)]
    with np.errstate(all="ignore"):
        magnitude = np.maximum(
            *(np.where(np.isfinite(expected_part), abs(expected_part), 0) for _, expected_part in parts)
        )
        tolerance = ulps * np.spacing(np.minimum(magnitude, np.finfo(magnitude.dtype).max / 2))
        return np.all([_is_close(part, expected_part, tolerance) for part, expected_part in parts], axis=0)


def _is_close(actual, expected_part, tolerance):
    has_wrong_zero_sign = (actual == 0) & (expected_part == 0) & (np.signbit(actual) != np.signbit(expected_part))
    return (
        (actual == expected_part)
        | (abs(actual - expected_part) <= tolerance)
        | (np.isnan(actual) & np.isnan(expected_part))
    ) & ~has_wrong_zero_sign


def evaluate_in_python(function, dtype, *arguments, fallback=np.nan):
    """Applies `function` elementwise to Python numbers. Where it raises, the result is `fallback`."""
    results = []
    for index, values in enumerate(zip(*(array.tolist() for array in arguments), strict=True)):
        try:
            results.append(function(*values))
        except (ValueError, ArithmeticError):
            results.append(fallback[index] if np.ndim(fallback) else fallback)
    with np.errstate(all="ignore"):
        return np.array(results).astype(dtype)


def make_samples(dtype, count=40):
    """The edge values of `dtype`, followed by `count` random values of varied magnitude."""
    dtype, random = np.dtype(dtype), np.random.default_rng(1)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "c":
        real, imaginary = make_pairs(make_samples(np.finfo(dtype).dtype, count))
        return np.stack([real, imaginary], axis=1).view(dtype).ravel()
    if dtype.kind == "f":
        info = np.finfo(dtype)
        magnitudes = [
            0,
            info.smallest_subnormal,
            info.tiny,
            info.eps,
            0.5,
            1,
            1 + info.eps,
            2,
            2.5,
            3,
            info.max,
            np.inf,
        ]
        random_values = random.normal(size=count) * 10.0 ** random.integers(-2, 3, count)
        return np.array([*magnitudes, *(-np.array(magnitudes, dtype)), np.nan, *random_values], dtype)
    info = np.iinfo(dtype)
    edges = [n for n in (info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, 8, 64, info.max) if n >= info.min]
    random_values = random.integers(info.min, info.max, count, dtype) >> random.integers(0, info.bits, count).astype(
        dtype
    )
    return np.concatenate([np.array(edges, dtype), random_values])


def make_pairs(first, second=None):
    """The Cartesian product of `first` and `second`, as two arrays."""
    second = first if second is None else second
    left, right = np.array(list(itertools.product(range(len(first)), range(len(second))))).T
    return first[left], second[right]
