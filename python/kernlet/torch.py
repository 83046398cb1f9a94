"""Kernels as torch operators, with autograd, ``torch.compile`` and CUDA graphs. See docs/frameworks.md.

A call goes through an operator in ``torch.ops.kernlet`` if anything might observe it: a compiler, a mode, a tensor
subclass or the profiler. Any other call launches directly, which saves two transitions between C++ and Python.
"""

from __future__ import annotations

import itertools
import re
import threading
import weakref
import zlib
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import _C, Tensor
from torch.autograd import forward_ad

from kernlet import _core
from kernlet.operators.declaration import Declaration, PlannedCall, make_value_key
from kernlet.operators.shapes import ML_DTYPES, ArraySpec

__all__ = ["ArraySpec", "Operator"]

_MAX_CACHED_CALLS = 256  # For each operator.
_PLAIN_TENSOR_TYPES = (Tensor, torch.nn.Parameter)
_TORCH_DTYPES: dict[Any, Any] = {
    np.dtype(code): getattr(torch, np.dtype(code).name) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()
} | {dtype: getattr(torch, name) for name, dtype in ML_DTYPES.items()}
_NUMPY_DTYPES = {value: key for key, value in _TORCH_DTYPES.items()}

_library = torch.library.Library("kernlet", "FRAGMENT")
_registration_lock = threading.Lock()
_registered_names: set[str] = set()
_operators: weakref.WeakValueDictionary[str, Operator] = weakref.WeakValueDictionary()  # By their `_token`.


# ---- Launching ----

_Launch = Callable[[Sequence[Any]], Any]  # From the sources of a PlannedCall to a tensor, or to a tuple of several.


def _get_torch_dtype(spec: ArraySpec) -> Any:
    if spec.dtype not in _TORCH_DTYPES:
        raise TypeError(f"an output has the dtype {spec.dtype}, which torch does not support")
    return _TORCH_DTYPES[spec.dtype]


def _choose_allocator(spec: ArraySpec, operands: Sequence[Tensor], device: Any) -> Callable[[list[Tensor]], Tensor]:
    """Returns a function of the contiguous operands of any call with the shapes of `operands`."""
    shape, dtype = spec.shape, _get_torch_dtype(spec)
    operand_types = [(operand.shape, operand.dtype) for operand in operands]
    # empty_like takes half the time. For an extent below 2, it could copy a stride that tracing did not infer.
    if (shape, dtype) in operand_types and all(extent > 1 for extent in shape):
        index = operand_types.index((shape, dtype))
        return lambda tensors: torch.empty_like(tensors[index])
    return lambda _: torch.empty(shape, dtype=dtype, device=device)


def _create_launch(call: PlannedCall, sources: Sequence[Any], device: Any) -> _Launch:
    operands = [sources[index] for index in call.operand_sources]
    allocators = [_choose_allocator(spec, operands, device) for spec in call.result_specs]
    run_plan, operand_sources = call.plan.run, call.operand_sources
    select_results = itemgetter(*(len(operand_sources) + index for index in call.returned_indices))
    gpu_ordinal = device.index if device.type == "cuda" else -1
    get_stream_handle = _C._cuda_getCurrentRawStream if gpu_ordinal >= 0 else lambda _: 0

    def launch(sources: Sequence[Any]) -> Any:
        tensors = [sources[index].contiguous() for index in operand_sources]
        for allocate in allocators:
            tensors.append(allocate(tensors))
        run_plan(gpu_ordinal, get_stream_handle(gpu_ordinal), *map(Tensor.data_ptr, tensors))
        return select_results(tensors)

    return launch


def _make_direct_key(sources: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """The key of a launch; or None if torch's dispatcher would do more than call the operator's implementation."""
    if (
        torch.compiler.is_compiling()
        or _C._len_torch_dispatch_stack()
        or _C._is_torch_function_mode_enabled()
        or _C._are_functorch_transforms_active()
        or _C._autograd._profiler_enabled()
        or _C._is_tracing()
        or forward_ad._current_level >= 0
    ):
        return None
    return _core.make_tensor_key(sources, _PLAIN_TENSOR_TYPES, make_value_key)


def _make_dispatched_key(sources: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        (value.shape, value.dtype, value.device, value.layout) if isinstance(value, Tensor) else make_value_key(value)
        for value in sources
    )


# ---- Registering with the dispatcher ----

_SCHEMA_TYPES = (
    (Tensor, "Tensor"),
    ((bool, torch.SymBool), "bool"),
    ((int, torch.SymInt), "SymInt"),
    ((float, torch.SymFloat), "float"),
)


def _get_argument_kind(value: Any) -> str | tuple[Any]:
    """The type of `value` in a schema; or a tuple of `value` alone, if the overload must have it as a constant."""
    for classes, schema_type in _SCHEMA_TYPES:
        if isinstance(value, classes) and (classes is Tensor or type(value).__module__ in ("builtins", "torch")):
            return schema_type
    return (value,)


def _drop_constants(kinds: Sequence[Any], values: Sequence[Any]) -> list[Any]:
    return [value for kind, value in zip(kinds, values) if isinstance(kind, str)]


def _reject_second_derivative(ctx: Any, *gradients: Any) -> None:
    raise NotImplementedError("Kernlet's operators have no second derivative")


class _Overloads:
    """The forward and backward overloads in ``torch.ops.kernlet`` for one operator and one kind of each argument.

    Both are defined at once, because a graph from torch.compile's cache calls the backward one without tracing it.
    """

    def __init__(self, operator: Operator, kinds: tuple[Any, ...]) -> None:
        self._operator, self._kinds = operator, kinds
        schema_types = _drop_constants(kinds, kinds)
        if "Tensor" not in schema_types:
            operator._get_device(())  # It raises TypeError.
        self.name = self._reserve_name()
        result_count = len(operator._result_names)
        forward = self._define(
            operator._operator_name,
            schema_types,
            "Tensor" if result_count == 1 else f"({', '.join(['Tensor'] * result_count)})",
            self._launch_forward,
            self._infer_results,
        )
        backward = self._define(
            f"{operator._operator_name}_backward",
            [*schema_types, *["Tensor"] * operator._saved_count, *["Tensor?"] * result_count, "bool[]"],
            "Tensor[]",
            self._launch_backward,
            self._infer_gradients,
        )
        torch.library.register_autograd(forward, self._differentiate, setup_context=self._save, lib=_library)
        torch.library.register_autograd(backward, _reject_second_derivative, lib=_library)

    def _reserve_name(self) -> str:
        """torch.compile's cache identifies an overload by its name, so that depends on what tracing observes."""
        operator = self._operator
        formulas = [formula.describe() for formula in operator._outputs.values()]
        description = (operator._operator_name, self._kinds, operator._result_names, operator._saved_count, formulas)
        checksum = zlib.crc32(repr(description).encode())
        name = next(each for index in itertools.count() if (each := f"v{checksum:x}_{index}") not in _registered_names)
        _registered_names.add(name)
        return name

    def _define(self, name: str, types: Sequence[str], result_type: str, launch: Any, infer: Any) -> Any:
        parameters = ", ".join(f"{schema_type} arg{index}" for index, schema_type in enumerate(types))
        _library.define(f"{name}.{self.name}({parameters}) -> {result_type}", tags=torch.Tag.pt2_compliant_tag)
        _library.impl(f"{name}.{self.name}", launch, "CompositeExplicitAutograd")
        overload = getattr(getattr(torch.ops.kernlet, name), self.name)
        torch.library.register_fake(overload, infer, lib=_library)
        return overload

    def _insert_constants(self, values: Sequence[Any]) -> list[Any]:
        """Converts the arguments of either overload to sources."""
        remaining = iter(values)
        return [*(next(remaining) if isinstance(kind, str) else kind[0] for kind in self._kinds), *remaining]

    def _launch_forward(self, *values: Any) -> Any:
        args = self._insert_constants(values)
        return self._operator._get_launch(_make_dispatched_key(args), args)(args)

    def _launch_backward(self, *values: Any) -> Any:
        sources = self._insert_constants(values[:-1])
        gradients = self._operator._get_launch(_make_dispatched_key(sources), sources, tuple(values[-1]))(sources)
        return [gradients] if isinstance(gradients, Tensor) else list(gradients)

    def _infer_results(self, *values: Any) -> Any:
        args = self._insert_constants(values)
        device = self._operator._get_device(args)
        specs = self._operator._get_result_specs(self._operator._describe_arguments(args))
        results = tuple(torch.empty(spec.shape, dtype=_get_torch_dtype(spec), device=device) for spec in specs)
        return results[0] if len(results) == 1 else results

    def _infer_gradients(self, *values: Any) -> list[Tensor]:
        return [value.new_empty(value.shape) for value, flag in zip(self._insert_constants(values), values[-1]) if flag]

    def _save(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        self._operator._save_sources(ctx, self._insert_constants(inputs), output)

    def _differentiate(self, ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        flags = iter(ctx.needs_input_grad)
        is_requested = tuple(isinstance(kind, str) and next(flags) for kind in self._kinds)
        return tuple(_drop_constants(self._kinds, self._operator._differentiate(ctx, gradients, is_requested)))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _get_overload_name(token: str, kinds: tuple[Any, ...]) -> str:
    """torch.compile runs this function while it traces, in place of tracing it."""
    return _operators[token]._get_overloads(kinds).name


# ---- The operator ----


def _create_autograd_function(operator: Operator) -> Callable[..., Any]:
    """Returns a function of a launch and its arguments. The class gives its name to the results' ``grad_fn``."""

    def forward(ctx: Any, launch: _Launch, *args: Any) -> Any:
        results = launch(args)
        operator._save_sources(ctx, args, results)
        return results

    def backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
        return None, *operator._differentiate(ctx, gradients, ctx.needs_input_grad[1:])

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function_class: Any = type(operator._operator_name, (torch.autograd.Function,), methods)
    # Function.apply adds only the support for torch.func, under which no launch is direct.
    return super(torch.autograd.Function, function_class).apply  # type: ignore[no-any-return]


class Operator(Declaration):
    __doc__ = Declaration.__doc__

    def _init_framework_state(self) -> None:
        self._operator_name = re.sub(r"\W", "_", self.__name__, flags=re.ASCII).strip("_") or "kernel"
        self._launches: dict[tuple[Any, ...], _Launch] = {}
        self._overloads: dict[tuple[Any, ...], _Overloads] = {}
        self._apply = _create_autograd_function(self)
        self._token = str(id(self))
        _operators[self._token] = self

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if keywords or len(args) != len(self._argument_names):
            args = self._bind_arguments(args, keywords)
        key = _make_direct_key(args)
        if key is None:
            return self._call_overload(args)
        launch = self._get_launch(key, args)
        return self._apply(launch, *args) if _C.is_grad_enabled() and _C._any_requires_grad(*args) else launch(args)

    def get_overload(self, *args: Any, **keywords: Any) -> tuple[Any, tuple[Any, ...]]:
        """Returns the overload in ``torch.ops.kernlet`` for a call, and its arguments, as ``opcheck`` takes them."""
        return self._resolve_overload(self._operator_name, self._bind_arguments(args, keywords))

    def _resolve_overload(self, name: str, args: Sequence[Any]) -> tuple[Any, tuple[Any, ...]]:
        kinds = tuple([_get_argument_kind(value) for value in args])
        overload_name = _get_overload_name(self._token, kinds)  # This defines `name` too.
        return getattr(getattr(torch.ops.kernlet, name), overload_name), tuple(_drop_constants(kinds, args))

    def _call_overload(self, args: tuple[Any, ...]) -> Any:
        if forward_ad._current_level >= 0:  # torch would drop the tangents without an error.
            raise NotImplementedError(f"the operator {self.__name__} does not support forward-mode differentiation")
        overload, values = self._resolve_overload(self._operator_name, args)
        return overload(*values)

    def _get_overloads(self, kinds: tuple[Any, ...]) -> _Overloads:
        self._check_static_values([None if isinstance(kind, str) else kind[0] for kind in kinds])
        key = make_value_key(kinds)
        with _registration_lock:
            if key not in self._overloads:
                self._overloads[key] = _Overloads(self, kinds)
            return self._overloads[key]

    def _get_device(self, args: Sequence[Any]) -> Any:
        devices = {name: value.device for name, value in zip(self._argument_names, args) if isinstance(value, Tensor)}
        if not devices:
            raise TypeError(f"the operator {self.__name__} needs at least one tensor argument, which gives the device")
        if len(set(devices.values())) > 1:
            locations = ", ".join(f"'{name}' is on {device}" for name, device in devices.items())
            raise ValueError(f"the tensors of the operator {self.__name__} must be on one device, but {locations}")
        return next(iter(devices.values()))

    def _describe_arguments(self, sources: Sequence[Any]) -> list[Any]:
        arguments = []
        for name, value in zip(self._argument_names, sources):
            if isinstance(value, Tensor):
                if value.dtype not in _NUMPY_DTYPES or value.layout != torch.strided:
                    raise TypeError(
                        f"argument '{name}' of the operator {self.__name__} has the dtype {value.dtype} and the layout "
                        f"{value.layout}, but must be a dense tensor with a dtype that kernels support"
                    )
                value = ArraySpec(tuple(value.shape), _NUMPY_DTYPES[value.dtype])
            arguments.append(value)
        return arguments

    def _plan_launch(self, sources: Sequence[Any], is_requested: tuple[bool, ...] | None) -> _Launch:
        self._check_static_values([None if isinstance(value, Tensor) else value for value in sources])
        arguments, device = self._describe_arguments(sources), self._get_device(sources)
        if device.type not in ("cpu", "cuda"):
            raise ValueError(f"the operator {self.__name__} runs on CPU and CUDA tensors, but got one on {device}")
        if is_requested is None:
            return _create_launch(self._plan_forward(arguments), sources, device)
        has_gradient = [gradient is not None for gradient in sources[-len(self._result_names) :]]
        return _create_launch(self._plan_backward(arguments, is_requested, has_gradient), sources, device)

    def _get_launch(
        self, key: tuple[Any, ...], sources: Sequence[Any], is_requested: tuple[bool, ...] | None = None
    ) -> _Launch:
        """The launch of the forward kernel or, given which arguments need a gradient, of the backward kernel."""
        if is_requested is not None:
            key += (is_requested,)
        try:
            launch = self._launches.get(key)
        except TypeError:  # An argument is not hashable, which _plan_launch reports.
            launch = None
        if launch is None:
            if len(self._launches) >= _MAX_CACHED_CALLS:
                self._launches.clear()
            launch = self._launches[key] = self._plan_launch(sources, is_requested)
        return launch

    def _save_sources(self, ctx: Any, args: Sequence[Any], results: Any) -> None:
        tensors, ctx.static_values = list(args), {}
        for index, value in enumerate(args):
            if not isinstance(value, _C.TensorBase):
                tensors[index], ctx.static_values[index] = None, value
        if self._saved_count:
            tensors += results[: self._saved_count] if isinstance(results, tuple) else (results,)
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)

    def _differentiate(self, ctx: Any, gradients: Sequence[Any], is_requested: tuple[bool, ...]) -> tuple[Any, ...]:
        """Returns a gradient or None for each argument."""
        sources = [*ctx.saved_tensors, *gradients]
        for index, value in ctx.static_values.items():
            sources[index] = value
        # With create_graph=True, the overload records that the gradients have no derivative.
        key = None if _C.is_grad_enabled() else _make_direct_key(tuple(sources))
        if key is None:
            overload, values = self._resolve_overload(f"{self._operator_name}_backward", sources[: len(is_requested)])
            results = overload(*values, *sources[len(is_requested) :], is_requested)
        else:
            results = self._get_launch(key, sources, is_requested)(sources)
        remaining = iter((results,) if isinstance(results, Tensor) else results)
        return tuple([next(remaining) if flag else None for flag in is_requested])
