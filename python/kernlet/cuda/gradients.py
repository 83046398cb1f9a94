"""``cuda.grad`` and ``cuda.derivative``. The compiler derives the backward kernel, in transforms/autodiff."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypeVar

from kernlet import _core, types
from kernlet._jit.compiled import CompiledOverload
from kernlet.cuda.dispatcher import CUDADispatcher, jit
from kernlet.dispatcher import get_parameter_names, make_overload_key
from kernlet.extending import ExternalFunction, is_jitted

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CO_VARARGS = 4
MAX_TAPE_SIZE = 1 << 32


def _make_binding_function(name: str, parameter_names: tuple[str, ...]) -> FunctionType:
    """A function that is never called. A launch binds its keyword arguments to these parameters."""
    count = len(parameter_names)
    code = (lambda: None).__code__.replace(
        co_name=name, co_qualname=name, co_varnames=parameter_names, co_argcount=count, co_nlocals=count
    )
    return FunctionType(code, {})


def _name_gradients(taken_names: Iterable[str], inputs: tuple[str, ...], outputs: tuple[str, ...]) -> tuple[str, ...]:
    names = dict.fromkeys(taken_names)
    for name in [f"{name}_grad" for name in inputs] + [f"{name}{'_out' * (name in inputs)}_grad" for name in outputs]:
        while name in names:
            name += "_"
        names[name] = None
    return tuple(names)[-len(inputs) - len(outputs) :]


class BackwardDispatcher(CUDADispatcher):
    """The backward kernel of `forward`. Its arguments are those of `forward`, and then the gradient arrays."""

    def __init__(
        self, forward: CUDADispatcher, inputs: tuple[str, ...], outputs: tuple[str, ...], tape_size: int | None
    ) -> None:
        super().__init__(forward.py_func, forward.targetoptions | {"extensions": forward.extensions}, forward._cache)
        self.forward, self.inputs, self.outputs, self.tape_size = forward, inputs, outputs, tape_size
        names = get_parameter_names(forward.py_func)
        gradient_names = _name_gradients(names, inputs, outputs)
        self.__name__, self.__qualname__ = f"{self.__name__}_backward", f"{self.__qualname__}_backward"
        self._function = _make_binding_function(self.__name__, names + gradient_names)
        self._max_positional_count = self._min_argument_count = self._get_min_argument_count()
        self._constant_mask = forward._constant_mask
        self._marks_numpy_scalars = forward._marks_numpy_scalars
        # The extension reads this when it types an overload.
        self._gradient = (len(inputs), tuple(map(names.index, inputs + outputs)), gradient_names, tape_size or 0)

    def __repr__(self) -> str:
        return f"grad({self.forward!r}, inputs={self.inputs}, outputs={self.outputs})"

    def __reduce__(self) -> tuple[Any, ...]:
        return grad, (self.forward, self.inputs, self.outputs, self.tape_size)

    def _get_min_argument_count(self) -> int:
        return len(get_parameter_names(self._function))

    def _copy_uncompiled(self) -> CUDADispatcher:
        return BackwardDispatcher(self.forward, self.inputs, self.outputs, self.tape_size)

    def _find_candidates(
        self, argtypes: tuple[Any, ...], constants: tuple[Any, ...] | None
    ) -> tuple[CompiledOverload, ...]:
        """If `forward` has declared signatures, the arguments are converted to those."""
        if self.forward._can_compile or not self._can_compile:
            return super()._find_candidates(argtypes, constants)
        count = len(argtypes) - len(self.inputs) - len(self.outputs)
        candidates = []
        for declared in self.forward._find_candidates(argtypes[:count], constants and constants[:count]):
            signature, values = declared._request
            all_types = signature.args + argtypes[len(signature.args) :]
            values += (None,) * (len(all_types) - len(values)) if values else ()
            if _has_gradient_types(all_types, self._gradient[1]):
                existing = self.overloads.get(make_overload_key(all_types, values))
                candidates.append(existing or self._add_overload(types.Signature(None, all_types), values))
        return tuple(candidates) or super()._find_candidates(argtypes, constants)


def _has_gradient_types(argtypes: tuple[Any, ...], indices: tuple[int, ...]) -> bool:
    """Whether the last of `argtypes` are arrays like those at `indices`."""
    return all(
        not isinstance(argtypes[index], types.Array)
        or (
            isinstance(gradient, types.Array)
            and (gradient.dtype, gradient.ndim) == (argtypes[index].dtype, argtypes[index].ndim)
        )
        for index, gradient in zip(indices, argtypes[-len(indices) :])
    )


def _read_names(kernel: CUDADispatcher, role: str, names: str | Iterable[str]) -> tuple[str, ...]:
    result = (names,) if isinstance(names, str) else tuple(names)
    parameter_names = get_parameter_names(kernel.py_func)
    for name in result:
        if name not in parameter_names:
            raise ValueError(f"{role} has {name!r}, but the parameters of {kernel.__name__} are {parameter_names}")
    if not result or len(set(result)) < len(result):
        raise ValueError(f"{role} must name at least one parameter, and none twice; got {result}")
    return result


def grad(
    kernel: Any, inputs: str | Iterable[str], outputs: str | Iterable[str], tape_size: int | None = None
) -> BackwardDispatcher:
    """The backward kernel of `kernel`, which is launched with the same configuration.

    It takes the kernel's arguments as they were before the forward launch, then a gradient array for each name in
    `inputs`, and then one for each name in `outputs`. It adds to the inputs' gradients, and changes nothing else.

    tape_size: the bytes that each thread may use to save values in loops. By default the loops' bounds decide.
    """
    if not isinstance(kernel, CUDADispatcher) or kernel._is_device:
        raise TypeError(f"kernel must be a kernel that cuda.jit made, not {kernel!r}")
    if isinstance(kernel, BackwardDispatcher):
        raise NotImplementedError(f"{kernel.__name__} is a backward kernel: second derivatives are not supported")
    if kernel.py_func.__code__.co_flags & _CO_VARARGS:
        raise TypeError(f"{kernel.__name__} has *arguments, so the gradient arrays cannot follow its arguments")
    if tape_size is not None and (type(tape_size) is not int or not 0 < tape_size <= MAX_TAPE_SIZE):
        raise ValueError(f"tape_size must be None or an int from 1 to {MAX_TAPE_SIZE}, not {tape_size!r}")
    input_names, output_names = _read_names(kernel, "inputs", inputs), _read_names(kernel, "outputs", outputs)
    return BackwardDispatcher(kernel, input_names, output_names, tape_size)


def derivative(function: Any) -> Callable[[_Function], _Function]:
    """Gives the derivative of a device function, or of one written in CUDA C, for ``cuda.grad`` to use.

    The decorated function takes the same arguments, and returns a tuple with the partial derivative by each, or None
    for one that has none. For one parameter it returns the derivative itself. If `function` returns a tuple, it returns
    a tuple with one such result for each item.
    """
    if not isinstance(function, (_core.Dispatcher, ExternalFunction)):
        raise TypeError(f"function must come from cuda.jit, cuda_c or cuda.declare_device, not be {function!r}")

    def register(partials: _Function) -> _Function:
        vars(function)["_derivative"] = partials if is_jitted(partials) else jit(device=True)(partials)
        return partials

    return register
