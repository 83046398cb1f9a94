"""Functions that the compiler recognises by name, as it does Numba's of the same names, and ``cuda.Constant``."""

import sys
from types import FunctionType, GenericAlias
from typing import TYPE_CHECKING, Annotated, Any, NoReturn, TypeVar

_Value = TypeVar("_Value")
_MASK_BIT_COUNT = 63

if TYPE_CHECKING:
    from typing_extensions import TypeVar as DefaultedTypeVar

    _ConstantValue = DefaultedTypeVar("_ConstantValue", default=Any)
    Constant = Annotated[_ConstantValue, "constant"]
else:

    class Constant:
        """As a parameter's annotation, makes its argument a compile-time constant: each value is compiled separately.

        ``Constant[int]`` also tells type checkers the argument's type.
        """

        __class_getitem__ = classmethod(GenericAlias)


def _is_constant_annotation(annotation: object, function_globals: dict[str, Any]) -> bool:
    if isinstance(annotation, str):
        root, *attributes = names = annotation.partition("[")[0].strip("'\" ").split(".")
        if root not in function_globals:  # It is a local name, or pickling has dropped it.
            return names[-1] == "Constant"
        annotation = function_globals[root]
        for attribute in attributes:
            annotation = getattr(annotation, attribute, None)
    return (annotation.__origin__ if isinstance(annotation, GenericAlias) else annotation) is Constant


def read_annotations(function: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14) and function.__annotate__:
        import annotationlib

        # An annotation may use a name that is imported only for type checkers.
        return annotationlib.get_annotations(function, format=annotationlib.Format.FORWARDREF)
    annotations: dict[str, Any] = function.__annotations__
    return annotations


def read_constant_mask(function: FunctionType) -> int:
    """A bit for each parameter of `function` that is annotated ``cuda.Constant``."""
    annotations = read_annotations(function)
    code, mask = function.__code__, 0
    for index, name in enumerate(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if annotations else ()):
        if _is_constant_annotation(annotations.get(name), function.__globals__):
            if index >= _MASK_BIT_COUNT:
                raise ValueError(f"cuda.Constant parameter '{name}' must be among the first {_MASK_BIT_COUNT}")
            mask |= 1 << index
    return mask


def prange(*args: int) -> range:
    """A ``range`` whose iterations are independent. Under ``njit(parallel=True)``, they run on all cores."""
    return range(*args)


def literal_unroll(container: _Value) -> _Value:
    """In a kernel, ``for x in literal_unroll(t)`` compiles the body once for each item, so their types may differ."""
    return container


def literally(obj: _Value) -> _Value:
    """In compiled code, makes the arguments that `obj` derives from compile-time constants, as ``Constant`` does."""
    return obj


def carray(ptr: Any, shape: Any, dtype: Any = None) -> NoReturn:
    """In a kernel, a C-ordered array over the memory at a pointer."""
    raise NotImplementedError("carray cannot be called from host code: use numpy.ctypeslib.as_array")


def farray(ptr: Any, shape: Any, dtype: Any = None) -> NoReturn:
    """In a kernel, a Fortran-ordered array over the memory at a pointer."""
    raise NotImplementedError("farray cannot be called from host code: use numpy.ctypeslib.as_array")
