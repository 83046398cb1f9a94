"""Kernels as JAX functions, which work under ``jit``, ``grad`` and ``vmap``. See docs/frameworks.md.

Tracing makes a launch plan and registers it under a key. XLA then passes that key to a handler in C.
"""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero

from kernlet import _core
from kernlet.operators.declaration import Declaration, PlannedCall, make_value_key
from kernlet.operators.shapes import ArraySpec

__all__ = ["ArraySpec", "Operator"]

_TARGET_NAME = "kernlet_launch"

for _platform, _handler in _core.get_xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET_NAME, _handler, platform=_platform)


def _describe_array(array: Any) -> ArraySpec:
    return ArraySpec(tuple(array.shape), np.dtype(array.dtype))


def _get_varying_axes(arrays: Sequence[Any]) -> frozenset[Any]:
    """The mesh axes of a ``shard_map`` along which any of `arrays` differs between devices."""
    return frozenset().union(*(jax.typeof(array).manual_axis_type.varying for array in arrays if array is not None))


def _make_varying(array: Any, axes: frozenset[Any]) -> Any:
    """JAX sums the gradient of a replicated array over the devices only if the array is cast in this way."""
    missing_axes = () if array is None else tuple(axes - _get_varying_axes([array]))
    return jax.lax.pcast(array, missing_axes, to="varying") if missing_axes else array


def _match_sharding(gradient: Any, array: Any) -> Any:
    """Results are replicated, but with explicit mesh axes a gradient must have the sharding of its `array`."""
    sharding = jax.typeof(array).sharding
    return jax.sharding.reshard(gradient, sharding) if any(sharding.spec) else gradient


class _BoundOperator:
    """An operator with values for the arguments that are not arrays. Its `function` takes None in place of those."""

    def __init__(self, operator: Operator, static_values: Sequence[Any]) -> None:
        self._operator, self._static_values = operator, static_values
        self._register_call = functools.cache(self._plan_and_register)

        def call_kernel(*arrays: Any) -> tuple[Any, ...]:
            return self._emit_call(arrays, arrays)

        def call_operator(*arrays: Any) -> Any:
            axes = _get_varying_axes(arrays)
            return differentiable(*(_make_varying(array, axes) for array in arrays))

        differentiable = jax.custom_vjp(call_kernel)
        differentiable.defvjp(self._emit_forward, self._emit_backward, symbolic_zeros=True)
        call_operator.__name__ = operator.__name__
        self.function: Callable[..., tuple[Any, ...]] = jax.jit(call_operator)

    def _plan_and_register(
        self, specs: tuple[ArraySpec | None, ...], flags: tuple[Any, ...]
    ) -> tuple[PlannedCall, int]:
        operator = self._operator
        arguments = [value if spec is None else spec for spec, value in zip(specs, self._static_values)]
        call = operator._plan_backward(arguments, *flags) if flags else operator._plan_forward(arguments)
        if jax.default_backend() != "cpu":
            _core.current_device()  # Starts the runtime, whose exit handler reports deferred exceptions.
        # The key is the same in each run of a program, so JAX's persistent compilation cache finds the computation.
        identity = (operator.kernel.py_func.__module__, operator.kernel.__qualname__, arguments, flags, call[1:])
        key = int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:7])
        return call, call.plan.register_with_xla(key)

    def _emit_call(self, arrays: Sequence[Any], sources: Sequence[Any], *flags: tuple[bool, ...]) -> tuple[Any, ...]:
        """`flags` are empty for the forward launch, and are the last two arguments of `_plan_backward` otherwise."""
        specs = tuple(None if array is None else _describe_array(array) for array in arrays)
        call, key = self._register_call(specs, flags)
        result_types = [jax.ShapeDtypeStruct(*spec) for spec in call.result_specs]
        launch = jax.ffi.ffi_call(_TARGET_NAME, result_types, vmap_method="expand_dims")
        results = launch(*(sources[index] for index in call.operand_sources), plan=np.int64(key))
        axes = _get_varying_axes(arrays)
        return tuple(_make_varying(results[index], axes) for index in call.returned_indices)

    def _emit_forward(self, *primals: Any) -> tuple[tuple[Any, ...], Any]:
        arrays = [None if primal is None else primal.value for primal in primals]
        results = self._emit_call(arrays, arrays)
        # Residuals must be arrays, so each flag is kept in the structure of the tree.
        flags = [() if primal is not None and primal.perturbed else None for primal in primals]
        return results, (arrays, results[: self._operator._saved_count], flags)

    def _emit_backward(self, residuals: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
        arrays, saved_results, flags = residuals
        is_requested = tuple(
            flag is not None and jax.numpy.issubdtype(array.dtype, np.inexact) for array, flag in zip(arrays, flags)
        )
        if not any(is_requested):
            return (None,) * len(arrays)
        has_gradient = tuple(not isinstance(gradient, SymbolicZero) for gradient in gradients)
        results = iter(self._emit_call(arrays, [*arrays, *saved_results, *gradients], is_requested, has_gradient))
        return tuple(
            _match_sharding(next(results), array) if flag else None for array, flag in zip(arrays, is_requested)
        )


class Operator(Declaration):
    __doc__ = Declaration.__doc__

    def _init_framework_state(self) -> None:
        self._bound_operators: dict[tuple[Any, ...], _BoundOperator] = {}

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        if keywords or len(args) != len(self._argument_names):
            args = self._bind_arguments(args, keywords)
        arrays = [value if isinstance(value, (jax.Array, np.ndarray)) else None for value in args]
        static_values = [value if array is None else None for array, value in zip(arrays, args)]
        key = tuple(map(make_value_key, static_values))
        try:
            bound = self._bound_operators.get(key)
        except TypeError:  # An argument is not hashable, which _check_static_values reports.
            bound = None
        if bound is None:
            self._check_static_values(static_values)
            bound = self._bound_operators.setdefault(key, _BoundOperator(self, static_values))
        results = bound.function(*arrays)
        return results[0] if len(results) == 1 else results
