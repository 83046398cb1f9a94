"""Evaluates the parts of an operator's declaration that depend on its arguments: shapes and launch configurations."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from kernlet import _core
from kernlet.cuda.cudadrv.devicearray import get_ml_dtype

Configuration = tuple[tuple[int, ...], tuple[int, ...], int]  # The grid, the block, and bytes of shared memory.
ML_DTYPES = {name: get_ml_dtype(name) for name in ("bfloat16", "float8_e4m3fn", "float8_e5m2")}
_BLOCK_SIZE = 256


class ArraySpec(NamedTuple):
    """The shape and the NumPy dtype of an array of either framework."""

    shape: tuple[int, ...]
    dtype: Any

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def is_float_array(value: object) -> bool:
    """Whether `value` is the ArraySpec of real floating-point numbers."""
    return isinstance(value, ArraySpec) and (value.dtype.kind == "f" or value.dtype in ML_DTYPES.values())


class Formula:
    """A constant, the name of an argument, or a function whose parameters are named after arguments."""

    def __init__(self, source: Any, label: str, available_names: Collection[str]) -> None:
        self.source, self.label = source, label
        self.names = [source] if isinstance(source, str) else []
        if callable(source):
            parameters = inspect.signature(source).parameters.values()
            self.names = [
                each.name for each in parameters if each.name in available_names or each.default is each.empty
            ]
        for name in self.names:
            if name not in available_names:
                raise ValueError(f"{label} depends on '{name}', but can use only: {', '.join(available_names)}")

    def describe(self) -> str:
        """Text that changes if the source's code does, or a value that it refers to."""
        if not inspect.isfunction(self.source):
            return repr(self.source)
        code, variables = self.source.__code__, inspect.getclosurevars(self.source)
        values = (self.source.__defaults__, self.source.__kwdefaults__, variables.nonlocals, variables.globals)
        return repr((self.names, code.co_code, code.co_consts, code.co_names, values))

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        if callable(self.source):
            return self.source(**{name: values[name] for name in self.names})
        return values[self.source] if self.names else self.source


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, ArraySpec):
        return value.shape
    return tuple(value) if isinstance(value, (tuple, list)) else (value,)


def read_extents(value: Any, label: str) -> tuple[int, ...]:
    """Converts an integer, a sequence of integers or an ArraySpec to a tuple of non-negative integers."""
    try:
        extents = tuple(map(operator.index, _as_tuple(value)))
    except TypeError:
        raise TypeError(f"{label} must be an integer or a sequence of integers, got {value!r}") from None
    if any(extent < 0 for extent in extents):
        raise ValueError(f"{label} has a negative extent: {value!r}")
    return extents


def evaluate_output_spec(formula: Formula, values: Mapping[str, Any]) -> ArraySpec:
    """The extents are not validated, because torch's tracing passes symbolic integers."""
    result = formula.evaluate(values)
    if isinstance(result, ArraySpec):
        return ArraySpec(_as_tuple(result.shape), np.dtype(result.dtype))
    arrays = [value for value in values.values() if isinstance(value, ArraySpec)]
    if not arrays:
        raise TypeError(f"{formula.label} must be an ArraySpec with a dtype, because no argument is an array")
    reference = min(arrays, key=lambda array: (not is_float_array(array), not array.ndim))
    return ArraySpec(_as_tuple(result), reference.dtype)


def _read_dimensions(value: Any, label: str) -> tuple[int, ...]:
    extents = read_extents(value, label)
    if len(extents) > 3:
        raise ValueError(f"{label} has {len(extents)} axes, but a launch has at most 3: {extents}")
    return extents + (1,) * (3 - len(extents))


def read_launch_configuration(value: Any, label: str) -> Configuration:
    if not isinstance(value, (tuple, list)) or isinstance(value, ArraySpec) or len(value) not in (2, 3):
        raise TypeError(f"{label} must be (grid, block) or (grid, block, shared_bytes), got {value!r}")
    grid, block = (
        _read_dimensions(value[0], f"the grid of {label}"),
        _read_dimensions(value[1], f"the block of {label}"),
    )
    return grid, block, operator.index(value[2]) if len(value) == 3 else 0


def cover_threads(value: Any, label: str, max_block_size: int) -> Configuration:
    """A configuration with at least `value` threads along each axis. It does not depend on the device, since a backward
    kernel needs that of the forward launch.
    """
    counts = _read_dimensions(value, label)
    if counts[1:] == (1, 1):
        block: tuple[int, ...] = (min(_BLOCK_SIZE, max_block_size), 1, 1)
    else:
        block = _core.choose_block_shape(counts, max_block_size)
    return tuple(-(-count // size) for count, size in zip(counts, block)), block, 0
