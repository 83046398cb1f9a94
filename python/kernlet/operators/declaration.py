"""An operator's declaration, and the launch plans that it gives for the shapes and scalars of one call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet import _core
from kernlet._jit import options
from kernlet.cuda.dispatcher import CUDADispatcher
from kernlet.cuda.gradients import BackwardDispatcher, grad
from kernlet.dispatcher import get_parameter_names
from kernlet.operators import shapes
from kernlet.operators.scalar_arguments import wrap_kernel
from kernlet.operators.shapes import ArraySpec, Formula, is_float_array

_MAX_BLOCK_SIZE = 1024


class PlannedCall(NamedTuple):
    """One launch, in terms of the *sources* that a framework has.

    The forward launch's sources are the call's arguments. The backward launch's are those, then the forward results if
    they are saved, then each forward result's gradient.
    """

    plan: _core.OperatorPlan
    operand_sources: tuple[int, ...]  # For each of the plan's operands, the index of its source.
    result_specs: tuple[ArraySpec, ...]  # The arrays to allocate.
    returned_indices: tuple[int, ...]  # In `result_specs`: the operator's results, or the requested gradients.


class _KernelArgument(NamedTuple):
    value: Any  # An ArraySpec if there is a `role`.
    role: int | None = None
    source_index: int | None = None


def make_value_key(value: Any) -> Any:
    """A cache key for an argument that is not an array. It distinguishes 1 from 1.0, and 0.0 from -0.0."""
    return repr(value) if type(value) in (float, int, bool) else (type(value), value, repr(value))


def _is_static_value(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_static_value, value))
    try:
        hash(value)
    except TypeError:
        return False
    return isinstance(value, (np.generic, type)) or not hasattr(value, "__dlpack__")


def _check_kernel(kernel: object, label: str) -> None:
    if not isinstance(kernel, CUDADispatcher) or kernel._is_device:
        raise TypeError(f"{label} must be a kernel from cuda.jit, got {kernel!r}")
    if isinstance(kernel, BackwardDispatcher):
        raise TypeError(f"{label} cannot come from cuda.grad: the operator calls that itself, with its `tape_size`")
    if kernel.extensions or kernel.py_func.__code__.co_flags & inspect.CO_VARARGS:
        raise TypeError(f"an operator cannot launch {kernel.__name__}, which has *args or extensions")


def _read_names(names: str | Iterable[str], label: str, available_names: Sequence[str]) -> tuple[str, ...]:
    result = (names,) if isinstance(names, str) else tuple(names)
    for name in result:
        if name not in available_names:
            raise ValueError(f"`{label}` has {name!r}, but can have only: {', '.join(available_names)}")
        if result.count(name) > 1:
            raise ValueError(f"`{label}` has {name!r} twice")
    return result


class Declaration:
    """Makes `kernel` a function that returns new arrays: its `outputs`, then its `updates`.

    The function takes the kernel's parameters other than `outputs`. In `outputs`, `threads` and `launch`, a value is a
    constant, the name of a parameter, or a function whose parameters are named after the kernel's. Such a function gets
    each array as an `ArraySpec`.

    outputs: the shape, or the `ArraySpec`, of each array that the operator allocates.
    updates: arguments that the kernel changes in place. It is given copies.
    threads: the minimum number of threads, along up to three axes, as for ``forall``. Or else:
    launch: ``(grid, block)`` or ``(grid, block, shared_bytes)``.
    inputs: the differentiable arguments. By default, all the arrays of real floating-point numbers.
    tape_size: as for ``cuda.grad``.
    backward: a kernel to use in place of ``cuda.grad``'s, with the same parameters.
    save_outputs: `backward` gets `outputs` as the forward launch left them, and not as zeros.
    zero_outputs: False skips filling `outputs` with zeros, for a kernel that assigns every element before reading it.
    defer_exceptions: a call on a GPU does not wait for a kernel that can raise. A later call reports the exception.
    """

    def __init__(
        self,
        kernel: CUDADispatcher,
        *,
        outputs: Mapping[str, Any] | None = None,
        updates: str | Iterable[str] = (),
        threads: Any = None,
        launch: Any = None,
        inputs: str | Iterable[str] | None = None,
        tape_size: int | None = None,
        backward: CUDADispatcher | None = None,
        save_outputs: bool = False,
        zero_outputs: bool = True,
        defer_exceptions: bool = False,
    ) -> None:
        _check_kernel(kernel, "`kernel`")
        if backward is not None:
            _check_kernel(backward, "`backward`")
            if tape_size is not None:
                raise ValueError("`tape_size` does not apply to a hand-written `backward` kernel")
        elif save_outputs:
            raise ValueError("`save_outputs` needs a hand-written `backward` kernel")
        if (threads is None) == (launch is None):
            raise TypeError("an operator needs exactly one of `threads` and `launch`")
        outputs = {} if outputs is None else outputs
        if not isinstance(outputs, Mapping):
            raise TypeError(f"`outputs` must map parameter names to shapes, got {outputs!r}")
        self.kernel, self.__name__ = kernel, kernel.__name__
        self._kernel_names = get_parameter_names(kernel.py_func)
        output_names = _read_names(outputs, "outputs", self._kernel_names)
        self._argument_names = tuple(name for name in self._kernel_names if name not in output_names)
        self._updates = _read_names(updates, "updates", self._argument_names)
        self._inputs = None if inputs is None else _read_names(inputs, "inputs", self._argument_names)
        self._result_names = output_names + self._updates
        if not self._result_names:
            raise ValueError("an operator needs at least one name in `outputs` or `updates`")
        self._outputs = {
            name: Formula(outputs[name], f"the shape of '{name}'", self._argument_names + output_names[:index])
            for index, name in enumerate(output_names)
        }
        self._has_thread_counts = launch is None
        source, label = (threads, "`threads`") if launch is None else (launch, "`launch`")
        self._configuration = Formula(source, label, self._kernel_names)
        parameters = inspect.signature(kernel.py_func, follow_wrapped=False).parameters.values()
        self._defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        self._backward = backward
        self._saved_count = len(output_names) if save_outputs else 0
        self._output_role = _core.ROLE_ZEROED if zero_outputs else _core.ROLE_UNINITIALISED
        self._defers_exceptions = defer_exceptions
        self._wrap_kernel = functools.cache(wrap_kernel)
        self._derive_backward = functools.cache(functools.partial(grad, tape_size=tape_size))
        self._init_framework_state()

    def _init_framework_state(self) -> None:
        """A subclass overrides this in place of `__init__`, and so keeps its signature."""

    def __repr__(self) -> str:
        signature = f"({', '.join(self._argument_names)}) -> {', '.join(self._result_names)}"
        return f"<{type(self).__module__}.{type(self).__name__} {self.__name__}{signature}>"

    def __deepcopy__(self, memo: object) -> Declaration:
        """An operator is immutable, like a function."""
        return self

    def _bind_arguments(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        """torch.compile traces this."""
        if len(args) > len(self._argument_names):
            names = ", ".join(self._argument_names)
            raise TypeError(f"the operator {self.__name__} takes the arguments ({names}), but got {len(args)}")
        remaining_names = self._argument_names[len(args) :]
        for name in keywords:
            if name not in remaining_names:
                raise TypeError(f"the operator {self.__name__} got an unexpected or repeated argument '{name}'")
        values = {**self._defaults, **keywords}
        for name in remaining_names:
            if name not in values:
                raise TypeError(f"the operator {self.__name__} is missing its argument '{name}'")
        return args + tuple([values[name] for name in remaining_names])

    def _check_static_values(self, values: Sequence[Any]) -> None:
        """`values` has None in place of each argument that is an array of the framework."""
        for name, value in zip(self._argument_names, values):
            if not _is_static_value(value):
                raise TypeError(
                    f"argument '{name}' of the operator {self.__name__} has the type {type(value).__name__}, but must "
                    "be one array of the framework, or an immutable value such as a number or a tuple of numbers"
                )

    # ---- In the methods below, `arguments` has an ArraySpec in place of each array. ----

    def _evaluate_values(self, arguments: Sequence[Any]) -> dict[str, Any]:
        """The value of each of the kernel's parameters."""
        values = dict(zip(self._argument_names, arguments))
        for name in self._updates:
            if not isinstance(values[name], ArraySpec):
                raise TypeError(f"argument '{name}' of {self.__name__} is in `updates`, so it must be an array")
        for name, formula in self._outputs.items():
            values[name] = shapes.evaluate_output_spec(formula, values)
        return values

    def _get_result_specs(self, arguments: Sequence[Any]) -> list[ArraySpec]:
        values = self._evaluate_values(arguments)
        return [values[name] for name in self._result_names]

    def _evaluate_concrete_values(self, arguments: Sequence[Any]) -> dict[str, Any]:
        values = self._evaluate_values(arguments)
        for name, formula in self._outputs.items():
            values[name] = values[name]._replace(shape=shapes.read_extents(values[name].shape, formula.label))
        return values

    def _list_scalar_indices(self, values: Mapping[str, Any]) -> tuple[int, ...]:
        """The indices of the kernel's parameters that take the element of a 0-d array."""
        return tuple(
            index
            for index, name in enumerate(self._kernel_names)
            if isinstance(values[name], ArraySpec) and not values[name].ndim and name not in self._result_names
        )

    def _describe_source(self, name: str, values: Mapping[str, Any], role: int) -> _KernelArgument:
        """An array in `updates` is always copied, because the caller may have passed it as another argument too."""
        if not isinstance(values[name], ArraySpec):
            return _KernelArgument(values[name])
        role = _core.ROLE_COPY if name in self._updates else role
        return _KernelArgument(values[name], role, self._argument_names.index(name))

    def _evaluate_configuration(self, values: Mapping[str, Any]) -> shapes.Configuration:
        value, label = self._configuration.evaluate(values), self._configuration.label
        if not self._has_thread_counts:
            return shapes.read_launch_configuration(value, label)
        max_block_size = options.read_launch_bounds(self.kernel.targetoptions.get("launch_bounds"))[0]
        return shapes.cover_threads(value, label, max_block_size or _MAX_BLOCK_SIZE)

    def _create_call(
        self,
        kernel: CUDADispatcher,
        configuration: shapes.Configuration,
        arguments: Sequence[_KernelArgument],
        returned_indices: Iterable[int],
    ) -> PlannedCall:
        """`returned_indices` are indices in `arguments`."""
        argument_values, roles, source_indices = zip(*arguments)
        plan = _core.OperatorPlan(kernel, configuration, argument_values, roles, self._defers_exceptions)
        operand_indices, result_indices = plan.list_arrays()
        return PlannedCall(
            plan,
            tuple(source_indices[index] for index in operand_indices),
            tuple(argument_values[index] for index in result_indices),
            tuple(map(result_indices.index, returned_indices)),
        )

    def _plan_forward(self, arguments: Sequence[Any]) -> PlannedCall:
        values = self._evaluate_concrete_values(arguments)
        kernel_arguments = [
            _KernelArgument(values[name], self._output_role)
            if name in self._outputs
            else self._describe_source(name, values, _core.ROLE_OPERAND)
            for name in self._kernel_names
        ]
        kernel = self._wrap_kernel(self.kernel, self._list_scalar_indices(values), ())
        returned_indices = map(self._kernel_names.index, self._result_names)
        return self._create_call(kernel, self._evaluate_configuration(values), kernel_arguments, returned_indices)

    def _check_differentiable(self, values: Mapping[str, Any], requested_names: Sequence[str]) -> None:
        for name in (*requested_names, *self._result_names):
            if values[name].dtype.kind == "c":
                raise TypeError(f"cannot differentiate {self.__name__}: '{name}' is complex. Pass its parts as floats.")
        for name in requested_names:
            if self._inputs is not None and name not in self._inputs:
                raise ValueError(
                    f"the gradient of argument '{name}' of {self.__name__} is needed, but `inputs` does not have that "
                    "name. Add it, or detach the argument."
                )

    def _get_backward_kernel(
        self, values: Mapping[str, Any], inputs: tuple[str, ...], outputs: tuple[str, ...]
    ) -> CUDADispatcher:
        scalar_indices = self._list_scalar_indices(values)
        if self._backward is None:
            return self._derive_backward(self._wrap_kernel(self.kernel, scalar_indices, ()), inputs, outputs)
        expected_names = (*self._kernel_names, *(f"{name}_grad" for name in inputs + outputs))
        parameter_count = len(get_parameter_names(self._backward.py_func))
        if parameter_count != len(expected_names):
            raise TypeError(
                f"the backward kernel {self._backward.__name__} has {parameter_count} parameters, but must have "
                f"{len(expected_names)}: {', '.join(expected_names)}"
            )
        gradient_indices = tuple(
            index
            for index, name in enumerate(inputs, len(self._kernel_names))
            if self._kernel_names.index(name) in scalar_indices
        )
        return self._wrap_kernel(self._backward, scalar_indices, gradient_indices)

    def _plan_backward(
        self, arguments: Sequence[Any], is_requested: Sequence[bool], has_gradient: Sequence[bool]
    ) -> PlannedCall:
        """`is_requested` says which arguments need a gradient, and `has_gradient` which results have a nonzero one."""
        values = self._evaluate_concrete_values(arguments)
        requested_names = tuple(name for name, flag in zip(self._argument_names, is_requested) if flag)
        self._check_differentiable(values, requested_names)
        inputs = requested_names
        if self._backward is not None:
            float_names = tuple(name for name in self._argument_names if is_float_array(values[name]))
            inputs = float_names if self._inputs is None else self._inputs
        outputs = tuple(name for name in self._result_names if is_float_array(values[name]))

        configuration = self._evaluate_configuration(values)

        def describe_output(name: str) -> _KernelArgument:
            if not self._saved_count:
                return _KernelArgument(values[name], _core.ROLE_ZEROED_IF_USED)
            return _KernelArgument(
                values[name], _core.ROLE_COPY_IF_WRITTEN, len(arguments) + self._result_names.index(name)
            )

        def describe_result_gradient(name: str, role: int, role_if_zero: int) -> _KernelArgument:
            index = self._result_names.index(name)
            source_index = len(arguments) + self._saved_count + index
            return _KernelArgument(values[name], role if has_gradient[index] else role_if_zero, source_index)

        def describe_input_gradient(name: str) -> _KernelArgument:
            if name in self._updates and 0 in configuration[0]:  # With no launch, the result is the argument.
                return describe_result_gradient(name, _core.ROLE_COPY, _core.ROLE_ZEROED)
            spec = values[name] if isinstance(values[name], ArraySpec) else ArraySpec((1,), np.dtype(np.float64))
            return _KernelArgument(spec, _core.ROLE_ZEROED)

        kernel_arguments = [
            describe_output(name)
            if name in self._outputs
            else self._describe_source(name, values, _core.ROLE_COPY_IF_WRITTEN)
            for name in self._kernel_names
        ]
        kernel_arguments += map(describe_input_gradient, inputs)
        for name in outputs:
            kernel_arguments.append(
                describe_result_gradient(name, _core.ROLE_COPY_IF_WRITTEN, _core.ROLE_ZEROED_IF_USED)
            )
        returned_indices = [len(self._kernel_names) + inputs.index(name) for name in requested_names]
        kernel = self._get_backward_kernel(values, inputs, outputs)
        return self._create_call(kernel, configuration, kernel_arguments, returned_indices)
