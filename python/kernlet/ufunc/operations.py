"""The operations of device arrays, by name. src/python/operations calls this module only to create a loop or a kernel.

Each ``_resolve_*`` function takes an operation's input dtypes and returns its loop, or None if NumPy must run it on the
host. The dtypes of the results come from NumPy itself.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet import _core, errors, types
from kernlet.ufunc import compaction_kernels, indexing_kernels, scan_kernels, sort_kernels
from kernlet.ufunc.classes import get_conversion_ufunc
from kernlet.ufunc.loops import Loop
from kernlet.ufunc.plan import KERNEL_OPTIONS, cuda, inline_function, make_plan
from kernlet.ufunc.sort_keys import get_word_type, make_key_function

DType = np.dtype[Any]

_NUMBER_CODES = "?bBhHiIlLqQefdFD"
_ML_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
_COMPARISONS = {np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal}
_LOGICAL_UFUNCS = {np.logical_and, np.logical_or, np.logical_xor, np.logical_not}
_REORDERABLE_UFUNCS = {np.add, np.multiply, np.maximum, np.minimum, np.fmax, np.fmin}
_REORDERABLE_UFUNCS |= {np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.logical_and, np.logical_or, np.logical_xor}
_WEAK_TYPES = {"i": int, "u": int, "f": float, "c": complex}


class Inputs(NamedTuple):
    dtypes: tuple[DType, ...]
    weak_mask: int  # Bit i is set if input i is a Python number.
    dtype: DType | None  # The call's `dtype` argument.

    def list_operand_types(self) -> list[Any]:
        """Each dtype, or the type of a Python number."""
        return [_WEAK_TYPES[dtype.kind] if self.weak_mask >> i & 1 else dtype for i, dtype in enumerate(self.dtypes)]


class ArrayOperation(_core.Ufunc):
    def __init__(self, name: str, input_count: int, resolve: Callable[[Inputs], Any]) -> None:
        parameters = tuple(f"x{i + 1}" for i in range(input_count))
        super().__init__(name, parameters, None, on_host=False, reorderable=True, is_array_operation=True)
        self._resolve = resolve

    def _resolve_loop(self, dtypes: tuple[DType, ...], weak_mask: int, dtype: DType | None) -> Any:
        if not all(map(_is_supported, (*dtypes, np.dtype(int) if dtype is None else dtype))):
            return None
        try:
            return self._resolve(Inputs(dtypes, weak_mask, dtype))
        except (TypeError, errors.NumbaError):  # NumPy, or the kernel language, has no loop for these dtypes.
            return None

    def _convert(self, target: Any, source: Any, stream: Any) -> None:
        get_conversion_ufunc()(source, out=target, stream=stream)


def _is_supported(dtype: DType) -> bool:
    return dtype.isnative and (dtype.char in _NUMBER_CODES + "mM" or dtype.name in _ML_FLOATS)


def _are_numbers(*dtypes: DType | None) -> bool:
    return all(dtype is None or dtype.char in _NUMBER_CODES for dtype in dtypes)


def _check_conversion(source: DType, target: DType) -> None:
    """Raises TypeError if a kernel would not convert as NumPy does, which warns if it discards an imaginary part."""
    if (source.kind in "mM") != (target.kind in "mM") or (source.kind == "c" and target.kind not in "cb"):
        raise TypeError(f"a kernel cannot convert {source} to {target}")


def _name_function(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__code__ = function.__code__.replace(co_name=name, co_qualname=name)
    function.__name__ = function.__qualname__ = name
    return function


# ---- Elementwise operations ----


def _make_loop(
    function: Callable[..., Any], inputs: Inputs, parameters: Sequence[DType], outputs: Sequence[DType]
) -> Loop:
    for source, parameter in zip(inputs.list_operand_types(), parameters):
        if isinstance(source, np.dtype):
            _check_conversion(source, parameter)
    results = [types.from_dtype(dtype) for dtype in outputs]
    result = results[0] if len(results) == 1 else types.Tuple(results)
    return Loop(function, KERNEL_OPTIONS, [types.from_dtype(dtype) for dtype in parameters], result)


def _wrap_ufunc(ufunc: np.ufunc) -> Callable[..., Any]:
    return _name_function((lambda x: ufunc(x)) if ufunc.nin == 1 else (lambda x, y: ufunc(x, y)), ufunc.__name__)


def _resolve_ufunc(ufunc: np.ufunc, inputs: Inputs) -> Loop:
    signature = (None,) * ufunc.nin + (inputs.dtype,) * ufunc.nout
    dtypes = ufunc.resolve_dtypes((*inputs.list_operand_types(), *[None] * ufunc.nout), signature=signature)
    parameters = dtypes[: ufunc.nin]
    # These accept a Python number that the loop's dtype cannot represent, and no conversion changes their result.
    if ufunc in _LOGICAL_UFUNCS or (ufunc in _COMPARISONS and all(dtype.kind in "iu" for dtype in inputs.dtypes)):
        parameters = inputs.dtypes
    return _make_loop(_wrap_ufunc(ufunc), inputs, parameters, dtypes[ufunc.nin :])


def where(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def _resolve_where(inputs: Inputs) -> Loop:
    dtype = np.result_type(
        *(type_() if isinstance(type_, type) else type_ for type_ in inputs.list_operand_types()[1:])
    )
    return _make_loop(where, inputs, (inputs.dtypes[0], dtype, dtype), (dtype,))


def astype(x: Any) -> Any:
    return x


def _resolve_astype(inputs: Inputs) -> Loop | None:
    (source,), target = inputs.dtypes, inputs.dtype
    assert target is not None
    _check_conversion(source, target)
    return None if source.kind in "mM" else _make_loop(astype, inputs, (source,), (target,))


def squared_deviation(x: Any, mean: Any) -> Any:
    difference = x - mean
    return (difference * difference.conjugate()).real


def _resolve_squared_deviation(inputs: Inputs) -> Loop:
    dtype = np.result_type(*inputs.dtypes)
    return _make_loop(squared_deviation, inputs, (dtype, dtype), (np.finfo(dtype).dtype,))


# ---- Reductions ----


class _ReductionLoop(Loop):
    """``convert`` and ``finish`` replace those of the templates in reductions.py."""

    def __init__(self, function: Callable[..., Any], accumulator: DType, result: DType, **functions: Any) -> None:
        type_ = types.from_dtype(accumulator)
        super().__init__(function, KERNEL_OPTIONS, (type_, type_), type_)
        self._result_dtype, self._functions = result, functions

    def describe(self) -> tuple[tuple[DType, ...], str]:
        dtypes, passing_codes = super().describe()
        return (*dtypes, self._result_dtype), passing_codes + "v"

    def make_reduction_functions(self) -> dict[str, Any]:
        replacements = {name: self._make_device_function(function) for name, function in self._functions.items()}
        return super().make_reduction_functions() | replacements


def _get_accumulator_dtype(dtype: DType) -> DType:
    return np.dtype(np.float32) if dtype.name in ("float16", *_ML_FLOATS) else dtype


def _find_result_dtype(function: Callable[..., Any], inputs: Inputs, **keywords: Any) -> DType:
    (source,) = inputs.dtypes
    _check_conversion(source, source if inputs.dtype is None else inputs.dtype)
    dtype: DType = function(np.zeros(1, source), dtype=inputs.dtype, **keywords).dtype
    _check_conversion(source, dtype)
    return dtype


def _resolve_reduction(ufunc: np.ufunc, inputs: Inputs) -> Loop:
    result = _find_result_dtype(ufunc.reduce, inputs, keepdims=True)
    functions = {"convert": lambda element, index: bool(element)} if result.kind == "b" else {}
    return _ReductionLoop(_wrap_ufunc(ufunc), _get_accumulator_dtype(result), result, **functions)


def _divide_total(total: Any, divisor: int, out: Any) -> Any:
    return total / divisor if divisor else total


def _take_root_of_mean(total: Any, divisor: int, out: Any) -> Any:
    return np.sqrt(total / divisor) if divisor else total


def _resolve_mean(finish: Callable[..., Any], inputs: Inputs) -> Loop | None:
    result = _find_result_dtype(np.mean, inputs, keepdims=True)
    if result.kind not in "fc" and result.name not in _ML_FLOATS:
        return None
    return _ReductionLoop(_wrap_ufunc(np.add), _get_accumulator_dtype(result), result, finish=finish)


def _make_packed_argmax_loop(name: str, get_key: Any) -> Loop:
    """For a key and an index of 32 bits each: the accumulator has the key above the index's complement."""

    def convert(element: Any, index: int) -> Any:
        if isinstance(element, np.uint64):
            return element
        return np.uint64(np.uint64(get_key(element)) << 32 | np.uint32(~index))

    def finish(total: Any, divisor: int, out: Any) -> Any:
        return np.uint64(np.uint32(~total)) if divisor else total

    select = _name_function(lambda x, y: max(x, y), name)
    return _ReductionLoop(select, np.dtype(np.uint64), np.dtype(np.intp), convert=convert, finish=finish)


def _make_wide_argmax_loop(name: str, get_key: Any) -> Loop:
    """The accumulator is a complex128 only as storage for two 64-bit integers: the key and the index."""

    def convert(element: Any, index: int) -> Any:
        if isinstance(element, complex):
            return element
        return complex(np.uint64(get_key(element)).view(np.float64), np.int64(index).view(np.float64))

    def select(x: Any, y: Any) -> Any:
        x_key, y_key = x.real.view(np.uint64), y.real.view(np.uint64)
        is_earlier = x.imag.view(np.int64) < y.imag.view(np.int64)
        return cuda.selp((x_key > y_key) | (x_key == y_key) & is_earlier, x, y)

    def finish(total: Any, divisor: int, out: Any) -> Any:
        return total if np.iscomplexobj(out) else total.imag.view(np.int64)

    accumulator, result = np.dtype(np.complex128), np.dtype(np.intp)
    return _ReductionLoop(_name_function(select, name), accumulator, result, convert=convert, finish=finish)


def _resolve_index_of_extremum(name: str, inputs: Inputs) -> Loop | None:
    """``inputs.dtype`` is an unsigned dtype that can represent every index."""
    (dtype,), index_dtype = inputs.dtypes, inputs.dtype
    if dtype.kind in "cmM":
        return None
    get_sort_key, word, bits_type = make_key_function(dtype), get_word_type(dtype), np.dtype(f"u{dtype.itemsize}").type
    is_boolean, is_inverted, has_nans = dtype.kind == "b", name == "argmin", dtype.kind not in "biu"
    max_key = word(2 ** (8 * dtype.itemsize) - 1)

    @inline_function
    def get_key(element: Any) -> Any:
        """A NaN has the largest sort key, and is the result of both functions."""
        key = word(element) if is_boolean else get_sort_key(element.view(bits_type))
        return word(key ^ max_key) if is_inverted and not (has_nans and key == max_key) else key

    is_narrow = dtype.itemsize <= 4 and index_dtype == np.uint32
    return (_make_packed_argmax_loop if is_narrow else _make_wide_argmax_loop)(name, get_key)


# ---- Operations with kernels of their own ----


class _KernelFamily:
    """A loop whose kernels `module` makes: ``make_<template>(plan, *arguments)`` returns a dispatcher."""

    def __init__(self, module: Any, *arguments: Any, dtypes: tuple[DType, ...] = ()) -> None:
        self._module, self._arguments, self._dtypes = module, arguments, dtypes

    def describe(self) -> tuple[tuple[DType, ...], str]:
        return self._dtypes, "v" * len(self._dtypes)

    def make_kernel(
        self, template: str, ndim: int, width: int, block_size: int, group_size: int, operands: Sequence[Any]
    ) -> Any:
        plan = make_plan(ndim, width, block_size, group_size, operands, 0)
        return getattr(self._module, f"make_{template}")(plan, *self._arguments)


def _resolve_cumsum(inputs: Inputs) -> _KernelFamily | None:
    result = _find_result_dtype(np.cumsum, inputs)
    if not _are_numbers(*inputs.dtypes, result) or result.kind == "b":
        return None
    accumulator = _get_accumulator_dtype(result)
    return _KernelFamily(scan_kernels, accumulator, dtypes=(accumulator, result))


def _resolve_sort(returns_indices: bool, inputs: Inputs) -> _KernelFamily | None:
    return None if inputs.dtypes[0].kind == "c" else _KernelFamily(sort_kernels, inputs.dtypes[0], returns_indices)


def _resolve_nonzero(inputs: Inputs) -> _KernelFamily | None:
    return None if inputs.dtypes[0].kind in "mM" else _KernelFamily(compaction_kernels)


def _resolve_arange(inputs: Inputs) -> _KernelFamily | None:
    assert inputs.dtype is not None
    if inputs.dtype.kind not in "iuf":
        return None
    return _KernelFamily(indexing_kernels, _get_accumulator_dtype(inputs.dtype))


# Each name's input count, which matters only for an elementwise operation, and its resolver.
_OPERATIONS: dict[str, tuple[int, Callable[[Inputs], Any]]] = {
    "where": (3, _resolve_where),
    "astype": (1, _resolve_astype),
    "squared_deviation": (2, _resolve_squared_deviation),
    "mean": (0, functools.partial(_resolve_mean, _divide_total)),
    "root_mean": (0, functools.partial(_resolve_mean, _take_root_of_mean)),
    "argmin": (0, functools.partial(_resolve_index_of_extremum, "argmin")),
    "argmax": (0, functools.partial(_resolve_index_of_extremum, "argmax")),
    "cumsum": (0, _resolve_cumsum),
    "sort": (0, functools.partial(_resolve_sort, False)),
    "argsort": (0, functools.partial(_resolve_sort, True)),
    "nonzero": (0, _resolve_nonzero),
    "indexing": (0, lambda inputs: _KernelFamily(indexing_kernels)),
    "arange": (0, _resolve_arange),
}
_created_operations: dict[str, ArrayOperation] = {}  # The extension relies on this to keep them alive.


def get_operation(name: str) -> ArrayOperation:
    """`name` is a key of ``_OPERATIONS``, or the name of a NumPy ufunc, which ".reduce" may follow."""
    if name in _OPERATIONS:
        input_count, resolve = _OPERATIONS[name]
    elif name.endswith(".reduce"):
        input_count, resolve = 0, functools.partial(_resolve_reduction, getattr(np, name.removesuffix(".reduce")))
    else:
        input_count, resolve = getattr(np, name).nin, functools.partial(_resolve_ufunc, getattr(np, name))
    return _created_operations.setdefault(name, ArrayOperation(name, input_count, resolve))


def register_ufunc(registry: dict[Any, Any], ufunc: Any) -> tuple[ArrayOperation | None, ArrayOperation | None]:
    """Returns the operations for a call of `ufunc` and for its reduction, and adds them to `registry`."""
    name = ufunc.__name__
    if ufunc is not vars(np).get(name) or getattr(ufunc, "signature", None):
        return None, None
    reduction = get_operation(f"{name}.reduce") if ufunc in _REORDERABLE_UFUNCS else None
    registry[ufunc] = operations = get_operation(name), reduction
    return operations
