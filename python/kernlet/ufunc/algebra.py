"""Tests a reduction's function for associativity, commutativity and a zero identity.

The Python function is called on a few small NumPy scalars. A counterexample is proof that a property does not hold. If
there is none, or the function cannot run in Python, a reduction may reorder its operands.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet import _core

Function = Callable[[Any, Any], Any]


def _make_samples(dtype: np.dtype[Any]) -> list[Any]:
    values = {"b": (False, True), "u": (2, 3, 7), "i": (2, -3, 7), "f": (2, -3, 7), "c": (2 + 1j, -3, 7j)}
    if dtype.name == "float8_e5m2":  # It has the kind "f", but np.finfo rejects it.
        return []
    return [dtype.type(value) for value in values.get(dtype.kind, ())]


def _check_equation(
    function: Function, dtype: np.dtype[Any], arity: int, sides: Callable[..., tuple[Any, Any]]
) -> bool | None:
    """Whether the two `sides` are equal, up to rounding, for all sample operands. None if that is unknown."""

    def apply(left: Any, right: Any) -> Any:
        return np.array(function(left, right)).astype(dtype)[()]

    samples = _make_samples(dtype)
    if not samples or "print" in function.__code__.co_names:
        return None
    tolerance = 16 * float(np.finfo(dtype).eps) if dtype.kind in "fc" else 0
    try:
        with np.errstate(all="ignore"):
            left, right = zip(*(sides(apply, *operands) for operands in itertools.product(samples, repeat=arity)))
            return np.allclose(left, right, rtol=tolerance, atol=tolerance, equal_nan=True)
    except Exception:  # It uses what exists only in kernels, or a sample is outside its domain.
        return None


def find_reduction_order(function: Function, dtype: np.dtype[Any]) -> int:
    if _check_equation(function, dtype, 3, lambda f, a, b, c: (f(f(a, b), c), f(a, f(b, c)))) is False:
        return _core.ORDER_SEQUENTIAL
    if _check_equation(function, dtype, 2, lambda f, a, b: (f(a, b), f(b, a))) is False:
        return _core.ORDER_ASSOCIATIVE
    return _core.ORDER_ANY


def is_zero_identity(function: Function, dtype: np.dtype[Any]) -> bool:
    return bool(_check_equation(function, dtype, 1, lambda f, a: (f(dtype.type(0), a), a)))
