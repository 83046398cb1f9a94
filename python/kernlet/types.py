"""The types of the kernel language, under the names that ``numba.types`` gives them.

``float32[:, ::1]`` is a C-contiguous matrix, and ``void(float32[:], int64)`` is a signature. There is one object for
each type, created by the compiler, which also sets the attributes that are only declared here.
"""

from __future__ import annotations

import builtins
import sys
from collections.abc import Iterable, Iterator
from typing import Any, Self, overload
from typing import NamedTuple as _NamedTuple

import numpy as np

from kernlet import _core, errors

_PICKLE_VERSION = 1


class Signature:
    """The types of a function's arguments and of its result, which is None if it is to be inferred."""

    def __init__(self, return_type: Type | None, args: Iterable[Type]) -> None:
        self.return_type = return_type
        self.args = tuple(args)

    def __eq__(self, other: Any) -> builtins.bool:
        if not hasattr(other, "return_type"):
            return NotImplemented
        return (self.args, self.return_type) == (other.args, other.return_type)

    def __hash__(self) -> int:
        return hash((self.args, self.return_type))

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"


class Type(_core.TypeBase):
    """A type. Index it with slices for an array of it; call it with types for a signature, or with a value to cast."""

    name: str

    def __new__(cls, name: str, *details: object) -> Self:
        instance: Self = _core.as_type(name)
        return instance

    @property
    def key(self) -> Any:
        """What distinguishes this type from others of its class. It hashes as the key of Numba's type does."""
        return self.name

    def _get_constructor_call(self) -> tuple[Any, ...]:
        """A function that reconstructs this type, followed by its arguments."""
        return (from_dtype, as_dtype(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return (_unpickle, (_PICKLE_VERSION, *self._get_constructor_call()))

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> builtins.bool:
        if isinstance(other, _core.TypeBase) or not _is_type(other):
            return self is other
        try:
            return self is _core.as_type(other)
        except errors.TypingError:
            return False

    def __repr__(self) -> str:
        return self.name

    def __getitem__(self, slices: Any) -> Array:
        array: Array = _core.sliced_type(self, slices if isinstance(slices, tuple) else (slices,))
        return array

    @overload
    def __call__(self, *args: Type) -> Signature: ...
    @overload
    def __call__(self, *args: Any) -> Any: ...
    def __call__(self, *args: Any) -> Any:
        if len(args) == 1 and not _is_type(args[0]):
            return self.cast_python_value(args[0])
        return signature(self, *args)

    def cast_python_value(self, value: Any) -> Any:
        """The value as a NumPy scalar of this type."""
        return as_dtype(self).type(value)


class _Named(Type):
    """A type that is constructed from its name alone."""

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (Type, "voidptr" if self is voidptr else self.name)


class Opaque(Type):
    """A function, a module or another object that exists only at compile time; or a value such as a range."""

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (_get_static_type,) if self is _get_static_type() else super()._get_constructor_call()


class NoneType(_Named):
    """The type of None, and the result of a kernel."""


class UnicodeType(_Named):
    """A constant string."""


class RawPointer(_Named):
    """An untyped pointer, like ``void *``."""


class Boolean(_Named):
    """True or False."""

    def cast_python_value(self, value: Any) -> builtins.bool:
        return builtins.bool(value)


class Number(_Named):
    """An integer, a float or a complex number."""

    bitwidth: int

    def __lt__(self, other: Number) -> builtins.bool:
        return self.bitwidth < other.bitwidth

    def __le__(self, other: Number) -> builtins.bool:
        return self.bitwidth <= other.bitwidth


class Integer(Number):
    """An integer of 8, 16, 32 or 64 bits, signed or not."""

    signed: builtins.bool

    @classmethod
    def from_bitwidth(cls, bitwidth: int, signed: builtins.bool = True) -> Integer:
        """The integer type with `bitwidth` bits."""
        return Integer(f"int{bitwidth}" if signed else f"uint{bitwidth}")

    @property
    def minval(self) -> int:
        """The minimum value."""
        return int(np.iinfo(self.name).min)

    @property
    def maxval(self) -> int:
        """The maximum value."""
        return int(np.iinfo(self.name).max)


class Float(Number):
    """A floating-point number."""

    def cast_python_value(self, value: Any) -> Any:
        if self.bitwidth == 8:  # As in a kernel, the constructor saturates.
            max_value = 448 if self is fp8_e4m3 else 57344
            value = np.clip(np.float64(value), -max_value, max_value)
        return super().cast_python_value(value)


class Complex(Number):
    """A pair of floats."""

    underlying_float: Float


class _Time(Type):
    unit: str
    _code: str

    def __new__(cls, unit: str) -> Self:
        instance: Self = from_dtype(f"{cls._code}[{unit}]" if unit else cls._code)
        return instance

    def cast_python_value(self, value: Any) -> Any:
        return np.array(value, as_dtype(self))[()]


class NPDatetime(_Time):
    """NumPy's datetime64 of one unit, such as "ms"."""

    _code = "M8"


class NPTimedelta(_Time):
    """NumPy's timedelta64 of one unit."""

    _code = "m8"


class _Characters(Type):
    count: int
    _code: str

    def __new__(cls, count: int) -> Self:
        instance: Self = from_dtype(f"{cls._code}{count}")
        return instance

    @property
    def key(self) -> Any:
        return self.count


class CharSeq(_Characters):
    """NumPy's fixed-length bytes."""

    _code = "S"


class UnicodeCharSeq(_Characters):
    """NumPy's fixed-length string."""

    _code = "U"


class CPointer(Type):
    """The address of values of one type. Kernels index it like an array."""

    dtype: Type

    def __new__(cls, dtype: Type) -> Self:
        instance: Self = _core.pointer_type(dtype)
        return instance

    @property
    def key(self) -> Any:
        return (self.dtype, None)

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (CPointer, self.dtype)


class Optional(Type):
    """A value of one type, or None."""

    type: Type

    def __new__(cls, typ: Type) -> Self:
        instance: Self = _core.optional_type(typ)
        return instance

    @property
    def key(self) -> Any:
        return self.type

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (Optional, self.type)


class EnumMember(Type):
    """A member of an enum whose values are all of one type."""

    dtype: Type
    instance_class: type

    def __new__(cls, instance_class: type, dtype: Type | None = None) -> Self:
        instance: Self = _core.enum_member_type(instance_class)
        return instance

    @property
    def key(self) -> Any:
        return self.instance_class

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (EnumMember, self.instance_class)


class IntEnumMember(EnumMember):
    """A member of an IntEnum, which is an integer in arithmetic."""


class VectorType(Type):
    """From one to four numbers, named x, y, z and w."""

    base_type: Type
    num_elements: int

    def __new__(cls, base_type: Type, num_elements: int) -> Self:
        instance: Self = _core.vector_type(base_type, num_elements)
        return instance

    @property
    def attr_names(self) -> tuple[str, ...]:
        """The names of the components."""
        return tuple("xyzw"[: self.num_elements])

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (VectorType, self.base_type, self.num_elements)


class Array(Type):
    """An array. Its layout is "C" or "F" if it is contiguous in that order, and "A" for any strides."""

    dtype: Type
    ndim: int
    layout: str
    mutable: builtins.bool
    aligned: builtins.bool

    def __new__(
        cls,
        dtype: Type,
        ndim: int,
        layout: str,
        readonly: builtins.bool = False,
        name: str | None = None,
        aligned: builtins.bool = True,
    ) -> Self:
        instance: Self = _core.array_type(dtype, ndim, layout, readonly, aligned)
        return instance

    def copy(
        self,
        dtype: Type | None = None,
        ndim: int | None = None,
        layout: str | None = None,
        readonly: builtins.bool | None = None,
    ) -> Array:
        """A copy of this type, with the given attributes replaced."""
        return Array(
            self.dtype if dtype is None else dtype,
            self.ndim if ndim is None else ndim,
            layout or self.layout,
            not self.mutable if readonly is None else readonly,
            aligned=self.aligned,
        )

    @property
    def is_c_contig(self) -> builtins.bool:
        """Whether the elements are known to be contiguous in C order."""
        return self.layout == "C" or (self.ndim <= 1 and self.is_contig)

    @property
    def is_f_contig(self) -> builtins.bool:
        """Whether the elements are known to be contiguous in Fortran order."""
        return self.layout == "F" or (self.ndim <= 1 and self.is_contig)

    @property
    def is_contig(self) -> builtins.bool:
        """Whether the elements are known to be contiguous, in either order."""
        return self.layout != "A"

    @property
    def key(self) -> Any:
        return (self.dtype, self.ndim, self.layout, self.mutable, self.aligned)

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (Array, self.dtype, self.ndim, self.layout, not self.mutable, None, self.aligned)


class NestedArray(Array):
    """An array of a fixed shape that is a field of a record."""

    shape: tuple[int, ...]

    def __new__(cls, dtype: Type, shape: tuple[int, ...]) -> Self:
        instance: Self = from_dtype((as_dtype(dtype), shape))
        return instance

    @property
    def key(self) -> Any:
        return (self.dtype, self.shape)

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (NestedArray, *self.key)


class _Field(_NamedTuple):
    type: Type
    offset: int


class Record(Type):
    """An element of a structured array. `fields` pairs each name with a dict of its "type" and "offset"."""

    size: int
    aligned: builtins.bool
    _members: tuple[tuple[str, Type, int], ...]

    def __new__(cls, fields: Iterable[tuple[str, dict[str, Any]]], size: int, aligned: builtins.bool) -> Self:
        fields_by_name = dict(fields)
        formats = [as_dtype(field["type"]) for field in fields_by_name.values()]
        offsets = [field["offset"] for field in fields_by_name.values()]
        layout = {
            "names": list(fields_by_name),
            "formats": formats,
            "offsets": offsets,
            "itemsize": size,
            "aligned": aligned,
        }
        instance: Self = from_dtype(layout)
        return instance

    @classmethod
    def make_c_struct(cls, name_types: Iterable[tuple[str, Type]]) -> Record:
        """A record laid out as a C compiler would."""
        instance: Record = from_dtype(np.dtype([(name, as_dtype(field)) for name, field in name_types], align=True))
        return instance

    @property
    def fields(self) -> dict[str, _Field]:
        """Each field's type and offset, by name."""
        return {name: _Field(field, offset) for name, field, offset in self._members}

    @property
    def members(self) -> list[tuple[str, Type]]:
        """Each field's name and type, in the order of their offsets."""
        return [(name, field) for name, field, _ in sorted(self._members, key=lambda member: member[2])]

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's dtype for the record."""
        return as_dtype(self)

    def typeof(self, name: str) -> Type:
        """The type of a field."""
        return self.fields[name].type

    def offset(self, name: str) -> int:
        """The offset of a field, in bytes."""
        return self.fields[name].offset

    def __len__(self) -> int:
        return len(self._members)


class BaseTuple(Type):
    """Any tuple. It is a sequence of its members' types."""

    instance_class: type
    _members: tuple[tuple[str, Type, int], ...]

    @staticmethod
    def from_types(types: Iterable[Type], pyclass: type | None = None) -> Any:
        """The type of a tuple whose items have `types`. For a named tuple, `pyclass` is its class."""
        return _core.tuple_type(types, pyclass or tuple)

    @property
    def types(self) -> tuple[Type, ...]:
        """The type of each item."""
        return tuple(member for _, member, _ in self._members)

    @property
    def count(self) -> int:
        """The number of items."""
        return len(self._members)

    @property
    def key(self) -> Any:
        return self.types

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (BaseTuple.from_types, self.types, self.instance_class)

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)

    def __getitem__(self, index: Any) -> Any:
        return self.types[index]


class _Uniform(BaseTuple):
    @property
    def dtype(self) -> Type:
        """The type that every item has."""
        return self.types[0]


class BaseAnonymousTuple(BaseTuple):
    """A tuple whose members have no names."""


class Tuple(BaseAnonymousTuple):
    """A tuple of several types. If all of `types` are the same, the result is a UniTuple."""

    def __new__(cls, types: Iterable[Type]) -> Self:
        instance: Self = cls.from_types(types)
        return instance


class UniTuple(BaseAnonymousTuple, _Uniform):
    """A tuple of one type."""

    def __new__(cls, dtype: Type, count: int) -> Self:
        instance: Self = cls.from_types([dtype] * count)
        return instance

    @property
    def key(self) -> Any:
        return (self.dtype, self.count)


class BaseNamedTuple(BaseTuple):
    """An instance of a named tuple class."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The name of each item."""
        return tuple(name for name, _, _ in self._members)


class NamedTuple(BaseNamedTuple):
    """A named tuple of several types."""

    def __new__(cls, types: Iterable[Type], pyclass: type) -> Self:
        instance: Self = cls.from_types(types, pyclass)
        return instance


class NamedUniTuple(BaseNamedTuple, _Uniform):
    """A named tuple of one type."""

    def __new__(cls, dtype: Type, count: int, pyclass: type) -> Self:
        instance: Self = cls.from_types([dtype] * count, pyclass)
        return instance


class Dataclass(Type):
    """An instance of the frozen dataclass `pyclass`, whose fields have `types`."""

    instance_class: type
    _members: tuple[tuple[str, Type, int], ...]

    def __new__(cls, types: Iterable[Type], pyclass: type) -> Self:
        instance: Self = _core.tuple_type(types, pyclass)
        return instance

    @property
    def fields(self) -> tuple[str, ...]:
        """The name of each field."""
        return tuple(name for name, _, _ in self._members)

    @property
    def types(self) -> tuple[Type, ...]:
        """The type of each field."""
        return tuple(member for _, member, _ in self._members)

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (Dataclass, self.types, self.instance_class)


class Literal(Type):
    """The type that an overload is given for a constant argument."""

    literal_value: Any
    literal_type: Type

    def __new__(cls, value: Any) -> Self:
        literal_type = typeof(value)
        instance: Self = _core.copy_type(literal_type, cls)
        instance.literal_value, instance.literal_type = value, literal_type
        return instance

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (type(self), self.literal_value)


class IntegerLiteral(Literal, Integer):
    """A constant integer."""


class BooleanLiteral(Literal, Boolean):
    """A constant True or False."""


class StringLiteral(Literal, UnicodeType):
    """A constant string."""


class NumberClass(Opaque):
    """The type of an argument that is itself a type, such as ``np.float32`` or ``a.dtype``."""

    instance_type: Type
    dtype: Type

    def __new__(cls, instance_type: Type) -> Self:
        instance: Self = _core.copy_type(_core.value_type(instance_type), cls)
        instance.instance_type = instance.dtype = instance_type
        instance.name = f"class({instance_type})"
        return instance

    def _get_constructor_call(self) -> tuple[Any, ...]:
        return (NumberClass, self.instance_type)


def _is_type(value: object) -> builtins.bool:
    numba_types = sys.modules.get("numba.core.types.abstract")
    return isinstance(value, Type) or (numba_types is not None and isinstance(value, numba_types.Type))


def _get_static_type() -> Any:
    """The type of every argument that is a compile-time constant. Pickles refer to this function by name."""
    return _core.value_type(len)


def _unpickle(version: int, constructor: Any, *arguments: Any) -> Any:
    if version != _PICKLE_VERSION:
        raise ValueError(f"this type was pickled in format {version}, and this Kernlet reads {_PICKLE_VERSION}")
    return constructor(*arguments)


def typeof(value: object) -> Any:
    """The type that a kernel gives to this argument."""
    if isinstance(value, str) and not isinstance(value, np.generic):
        return unicode_type
    if isinstance(value, Type | np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return NumberClass(_core.as_type(value))
    try:
        value_type = _core.value_type(value)
    except errors.TypingError as error:
        raise ValueError(str(error)) from None
    if isinstance(value_type, Opaque) and not callable(value):
        raise ValueError(f"Cannot determine the type of {type(value)} for a kernel")
    return value_type


def from_dtype(dtype: Any) -> Any:
    """The type of a NumPy dtype, or of anything that ``numpy.dtype`` accepts."""
    return _core.as_type(np.dtype(dtype))


def as_dtype(nbtype: Type) -> np.dtype[Any]:
    """The NumPy dtype of a type."""
    return _core.as_dtype(nbtype)


def signature(return_type: Type | None, *args: Type) -> Signature:
    """The same as ``return_type(*args)``."""
    result = None if return_type is None else _core.as_type(return_type)
    return Signature(result, (arg if isinstance(arg, Type) else _core.as_type(arg) for arg in args))


def normalize_signature(sig: object) -> tuple[tuple[Type, ...], Type | None]:
    """The argument types and the result of a signature, a tuple of types, or a string of either."""
    parsed = _core.as_signature(sig)
    return parsed.args, parsed.return_type


def literal(value: int | str) -> Literal:
    """The type of one constant."""
    if isinstance(value, str):
        return StringLiteral(value)
    return BooleanLiteral(value) if isinstance(value, builtins.bool) else IntegerLiteral(value)


def unliteral(nbtype: Type) -> Type:
    """The ordinary type of a constant. Any other type is returned as it is."""
    return getattr(nbtype, "literal_type", nbtype)


optional = Optional
DType = DTypeSpec = NumberClass

void = none = NoneType("none")
voidptr = RawPointer("voidptr")
string = unicode_type = UnicodeType("unicode_type")
boolean = bool = bool_ = b1 = Boolean("bool")
int8 = i1 = char = Integer("int8")
int16 = i2 = short = Integer("int16")
int32 = i4 = intc = Integer("int32")
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Integer("int64")
uint8 = u1 = byte = uchar = Integer("uint8")
uint16 = u2 = ushort = Integer("uint16")
uint32 = u4 = uintc = Integer("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Integer("uint64")
fp8_e4m3 = Float("fp8_e4m3")
fp8_e5m2 = Float("fp8_e5m2")
float16 = f2 = Float("float16")
bfloat16 = Float("bfloat16")
float32 = f4 = float_ = Float("float32")
float64 = f8 = double = Float("float64")
complex64 = c8 = Complex("complex64")
complex128 = c16 = Complex("complex128")

signed_domain = frozenset([int8, int16, int32, int64])
unsigned_domain = frozenset([uint8, uint16, uint32, uint64])
integer_domain = signed_domain | unsigned_domain
real_domain = frozenset([float32, float64])
complex_domain = frozenset([complex64, complex128])
number_domain = integer_domain | real_domain | complex_domain

# The names that `kernlet` and `kernlet.cuda` re-export.
__all__ = [name for name, value in globals().items() if isinstance(value, Type)] + ["optional", "typeof", "from_dtype"]
