"""CUDA C's names for the vector types: ``float4`` is ``float32x4``."""

_ELEMENTS = {
    "char": "int8",
    "short": "int16",
    "int": "int32",
    "long": "int64",
    "longlong": "int64",
    "uchar": "uint8",
    "ushort": "uint16",
    "uint": "uint32",
    "ulong": "uint64",
    "ulonglong": "uint64",
    "float": "float32",
    "double": "float64",
}

VECTOR_ALIASES = {f"{alias}{n}": f"{element}x{n}" for alias, element in _ELEMENTS.items() for n in (1, 2, 3, 4)}
