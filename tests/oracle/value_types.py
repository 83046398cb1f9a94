"""The generator's types. Each covers all the compiler's types that give the same exact values, and that can merge."""

from dataclasses import dataclass, replace

import numpy as np

# Global names that every program may use.
DEFINITIONS = """\
BYTES = np.dtype("S3")
TEXT = np.dtype("U2")
POINT = np.dtype([("x", "f8"), ("count", "i4"), ("weight", "f4"), ("total", "i8")], align=True)
PACKED = np.dtype([("tag", "u1"), ("count", "i8"), ("name", "S3"), ("samples", "i2", (4,))])
INNER = np.dtype([("count", "i2"), ("high", "u2")], align=True)
NESTED = np.dtype([("count", "i4"), ("inner", INNER), ("label", "U2")], align=True)
Pair = namedtuple("Pair", "first second")
Triple = namedtuple("Triple", "first second third")
TABLE = np.array([3, -1, 4, 1, -5], np.int32)
LIMIT = 6
MODULUS = 2**62 - 57
"""
NAMED_TUPLES = {2: "Pair", 3: "Triple"}
TUPLE_FIELDS = ("first", "second", "third")

_globals = {"np": np, "namedtuple": lambda *_: None}
exec(DEFINITIONS, _globals)
DTYPE_NAMES = {value: name for name, value in _globals.items() if isinstance(value, np.dtype)}
NARROW_DTYPES = [np.dtype(code) for code in ("i1", "i2", "u1", "u2", "u4")]
NUMERIC_DTYPES = NARROW_DTYPES + [np.dtype(code) for code in ("i4", "i8", "u8", "f4", "f8", "c8", "c16")]


@dataclass(frozen=True)
class Scalar:
    name: str


INT = Scalar("int")  # int32, int64 or a Python int.
NARROW = Scalar("narrow")  # Any of NARROW_DTYPES, whose arithmetic NumPy does not widen.
UINT = Scalar("uint64")
MIXED = Scalar("mixed")  # uint64 on some paths, and signed on others.
FLOAT = Scalar("float")
COMPLEX = Scalar("complex")
BOOL = Scalar("bool")


@dataclass(frozen=True)
class String:
    dtype: np.dtype


@dataclass(frozen=True)
class Record:
    dtype: np.dtype
    is_writable: bool = True


@dataclass(frozen=True)
class Array:
    dtype: np.dtype
    shape: tuple  # An extent is None if it depends on the arguments.
    is_writable: bool = True
    is_contiguous: bool = False
    has_constant_shape: bool = False  # The compiler knows the shape too, as `copy` requires.


@dataclass(frozen=True)
class Tuple:
    items: tuple
    is_named: bool = False


@dataclass(frozen=True)
class Struct:
    """An instance of the frozen dataclass in `constructs/structs.py`. Its field `count` is an INT."""

    payload: object


@dataclass(frozen=True)
class Optional:
    item: object


@dataclass(frozen=True)
class Closure:
    """Which function a closure is must be known at compile time, so values of this type never merge."""

    parameters: tuple
    result: object


def render_dtype(dtype):
    return DTYPE_NAMES.get(dtype) or f"np.{dtype.name}"


def render_tuple(items, is_named=False):
    prefix = NAMED_TUPLES[len(items)] if is_named else ""
    return f"{prefix}({', '.join(map(str, items))}{',' * (len(items) == 1)})"


def get_element_type(dtype, is_writable=True):
    if dtype.names:
        return Record(dtype, is_writable)
    if dtype.kind in "SU":
        return String(dtype)
    if dtype in NARROW_DTYPES:
        return NARROW
    return {"b": BOOL, "i": INT, "u": UINT, "f": FLOAT, "c": COMPLEX}[dtype.kind]


def is_numeric_array(value_type):
    return isinstance(value_type, Array) and value_type.dtype.kind in "iufc"


def is_subtype(source, target):
    """Whether a value of type `source` can be used where `target` is required."""
    if type(source) is not type(target):
        return False
    if isinstance(source, Record):
        return source.dtype == target.dtype and source.is_writable >= target.is_writable
    if isinstance(source, Array):
        return (
            source.dtype == target.dtype
            and len(source.shape) == len(target.shape)
            and all(required in (None, extent) for extent, required in zip(source.shape, target.shape))
            and source.is_writable >= target.is_writable
            and source.is_contiguous >= target.is_contiguous
            and source.has_constant_shape >= target.has_constant_shape
        )
    return source == target


def get_merged_type(value_type):
    """What is still known about a value after a merge with other values of its type."""
    if isinstance(value_type, Array):
        return replace(value_type, is_contiguous=False, has_constant_shape=False)
    return value_type


def can_merge(value_type):
    return not isinstance(value_type, Closure) and get_merged_type(value_type) == value_type
