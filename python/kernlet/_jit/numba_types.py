"""Conversion between Numba's type objects and Kernlet's. This is imported only once Numba is loaded."""

import sys
from typing import Any

from kernlet import errors, types

_numba: Any = sys.modules["numba.core.types"]
_NAMED_CLASSES = (_numba.Number, _numba.Boolean, _numba.NoneType, _numba.UnicodeType)


def from_numba(numba_type: Any) -> Any:
    """Converts a Numba type to Kernlet's."""
    if isinstance(numba_type, _numba.IntegerLiteral | _numba.BooleanLiteral | _numba.StringLiteral):
        return types.literal(numba_type.literal_value)
    if isinstance(numba_type, _NAMED_CLASSES):
        return types.Type(numba_type.name.removeprefix("__nv_"))
    if numba_type == _numba.voidptr:
        return types.voidptr
    if isinstance(numba_type, _numba.Omitted):
        return types.typeof(numba_type.value)
    if isinstance(numba_type, _numba.NestedArray):
        return types.NestedArray(numba_type.dtype, numba_type.shape)
    if isinstance(numba_type, _numba.Array):
        return types.Array(
            numba_type.dtype, numba_type.ndim, numba_type.layout, not numba_type.mutable, aligned=numba_type.aligned
        )
    if isinstance(numba_type, _numba.BaseTuple):
        return types.BaseTuple.from_types(numba_type.types, getattr(numba_type, "instance_class", None))
    if isinstance(numba_type, _numba.Record):
        return types.from_dtype(numba_type.dtype)
    if isinstance(numba_type, _numba.EnumMember):
        return types.EnumMember(numba_type.instance_class)
    name = type(numba_type).__name__
    if name in _CONSTRUCTOR_ATTRIBUTES:
        return getattr(types, name)(getattr(numba_type, _CONSTRUCTOR_ATTRIBUTES[name]))
    raise errors.TypingError(f"kernels cannot use Numba's type {numba_type}")


# Classes whose constructor takes one argument in both libraries, with the attribute that holds that argument.
_CONSTRUCTOR_ATTRIBUTES = {
    "CPointer": "dtype",
    "Optional": "type",
    "NPDatetime": "unit",
    "NPTimedelta": "unit",
    "CharSeq": "count",
    "UnicodeCharSeq": "count",
    "NumberClass": "instance_type",
}


def to_numba(kernlet_type: Any) -> Any:
    """Converts a Kernlet type to Numba's. A type that Numba lacks is returned unchanged."""
    if isinstance(kernlet_type, types.Literal):
        return _numba.literal(kernlet_type.literal_value)
    if isinstance(kernlet_type, types.Number | types.Boolean | types.NoneType | types.UnicodeType):
        return getattr(_numba, kernlet_type.name, kernlet_type)
    if kernlet_type is types.voidptr:
        return _numba.voidptr
    if isinstance(kernlet_type, types.NestedArray | types.Record):
        return sys.modules["numba"].from_dtype(types.as_dtype(kernlet_type))
    if isinstance(kernlet_type, types.Array):
        return _numba.Array(
            to_numba(kernlet_type.dtype),
            kernlet_type.ndim,
            kernlet_type.layout,
            not kernlet_type.mutable,
            aligned=kernlet_type.aligned,
        )
    if isinstance(kernlet_type, types.BaseTuple):
        return _numba.BaseTuple.from_types([to_numba(member) for member in kernlet_type], kernlet_type.instance_class)
    name = type(kernlet_type).__name__
    if isinstance(kernlet_type, types.EnumMember):
        return getattr(_numba, name)(kernlet_type.instance_class, to_numba(kernlet_type.dtype))
    if name in _CONSTRUCTOR_ATTRIBUTES:
        return getattr(_numba, name)(to_numba(getattr(kernlet_type, _CONSTRUCTOR_ATTRIBUTES[name])))
    return kernlet_type
