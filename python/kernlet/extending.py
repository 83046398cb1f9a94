"""Adding to what kernels can call: overloads written in Python, and device functions written in CUDA C."""

import functools
import typing
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

from kernlet import _core, errors, overloads
from kernlet._jit.options import check_option_values

_Function = TypeVar("_Function", bound=Callable[..., Any])


# The options of the implementation. They are given directly, or in ``jit_options``.
_JIT_OPTIONS = {"fastmath", "boundscheck", "promotion"}
# These tune Numba's own compiler.
_IGNORED_OPTIONS = set(
    "strict inline forceinline cache debug error_model locals parallel nopython nogil _nrt no_cpython_wrapper "
    "no_cfunc_wrapper no_rewrites lineinfo opt device".split()
)
_TARGETS = ("generic", "cuda", "gpu", "cpu", "npyufunc")


def _make_overload_decorator(key: object, owner: Any, options: dict[str, Any]) -> Callable[[_Function], _Function]:
    options = options | (options.get("jit_options") or {})
    if unknown := options.keys() - _JIT_OPTIONS - _IGNORED_OPTIONS - {"target", "prefer_literal", "jit_options"}:
        raise TypeError(f"an overload got the unexpected options {sorted(unknown)}")
    check_option_values(options)
    target, prefer_literal = str(options.get("target", "generic")).lower(), options.get("prefer_literal", False)
    if target not in _TARGETS:
        raise ValueError(f"target must be one of {_TARGETS}, got {options['target']!r}")
    jit_options = {name: value for name, value in options.items() if name in _JIT_OPTIONS}

    def register(typer: _Function) -> _Function:
        overloads.register(key, overloads.Overload(typer, target, prefer_literal, owner, jit_options=jit_options))
        return typer

    return register


def overload(func: object, *unused: object, **options: Any) -> Callable[[_Function], _Function]:
    """Lets kernels call `func`.

    The decorated function is given the types of a call's arguments, and returns the Python function to compile for
    that call, or None to decline. With ``prefer_literal=True`` it is first given constants as ``types.Literal``.
    """
    return _make_overload_decorator(func, None, options)


def overload_method(typ: Any, attr: str, **options: Any) -> Callable[[_Function], _Function]:
    """Like `overload`, for the method `attr` of a type or a class of types. The first argument is the value."""
    return _make_overload_decorator(f".{attr}()", typ, options)


def overload_attribute(typ: Any, attr: str, **options: Any) -> Callable[[_Function], _Function]:
    """Like `overload`, for the attribute `attr` of a type or a class of types. The only argument is the value."""
    return _make_overload_decorator(f".{attr}", typ, options)


def _choose_function(function: object, /, *args: object, **keywords: object) -> object:
    """The typer of ``register_jitable``. Pickles refer to it by name."""
    return function


@typing.overload
def register_jitable(func: None = ..., **options: Any) -> Callable[[_Function], _Function]: ...
@typing.overload
def register_jitable(func: _Function, **options: Any) -> _Function: ...
def register_jitable(func: Any = None, **options: Any) -> Any:
    """Lets kernels call a function that remains an ordinary Python function for other callers."""
    if func is None:
        return lambda function: register_jitable(function, **options)
    overload(func, **options)(functools.partial(_choose_function, func))
    return func


def is_jitted(function: object) -> bool:
    """Whether a decorator such as ``cuda.jit`` or ``njit`` made this."""
    return hasattr(function, "py_func") and hasattr(function, "targetoptions")


class ExternalFunction:
    """A device function that is not written in Python. ``cuda.declare_device`` and `cuda_c` create these."""

    body: str | None = None
    parameter_names: tuple[str, ...] = ()

    def __init__(
        self, name: str, sig: object, link: Iterable[Any] = (), abi: str = "numba", use_cooperative: bool = False
    ) -> None:
        if abi not in ("numba", "c"):
            raise NotImplementedError(f"Unsupported ABI: {abi}")
        self.name = self.__name__ = name
        self.sig = _core.as_signature(sig)
        if self.sig.return_type is None:
            raise TypeError("Return type must be provided for device declarations")
        self.link = tuple(link)
        self.abi = abi
        self.use_cooperative = use_cooperative

    def __call__(self, *args: object) -> NoReturn:
        raise NotImplementedError(f"{self.name} cannot be called from host code: it exists only in kernels")

    def __repr__(self) -> str:
        return f"<device function {self.name}{self.sig}>"


def cuda_c(sig: object, body: str) -> Callable[[Callable[..., Any]], ExternalFunction]:
    """Makes a device function whose body is CUDA C, which may hold inline PTX.

    The decorated function gives the name, the parameters' names and the docstring; its own body is not used::

        @cuda_c("float32(float32, float32)", "return __fadd_rd(a, b);")
        def add_down(a, b): ...
    """

    def declare(stub: Callable[..., Any]) -> ExternalFunction:
        function = ExternalFunction(stub.__name__, sig, abi="c")
        function.body, function.__doc__ = body, stub.__doc__
        function.parameter_names = stub.__code__.co_varnames[: stub.__code__.co_argcount]
        if len(function.parameter_names) != len(function.sig.args):
            raise TypeError(f"{stub.__name__}() needs a parameter for each type of its signature {function.sig}")
        return function

    return declare


# Numba's hooks into LLVM, and into its own type system.
_LLVM_HOOKS = (
    "intrinsic lower_builtin lower_cast lower_getattr lower_getattr_generic lower_setattr lower_setattr_generic "
    "lower_constant register_model make_attribute_wrapper type_callable box unbox reflect"
).split()


def __getattr__(name: str) -> Callable[..., NoReturn]:
    """The hooks can be imported, so that a module that only names them still loads. Using one is an error."""
    if name not in _LLVM_HOOKS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def raise_unsupported_error(*args: object, **keywords: object) -> NoReturn:
        raise errors.UnsupportedError(
            f"{name} extends Numba's LLVM code generator, and Kernlet generates CUDA C instead.\n"
            "Write the function with @kernlet.extending.cuda_c, which takes CUDA C or inline PTX, or with @overload. "
            "For a new type, use a named tuple or a record."
        )

    vars(raise_unsupported_error)["_is_llvm_hook"] = True  # The import hook prefers NVIDIA's own, if it is installed.
    return raise_unsupported_error
