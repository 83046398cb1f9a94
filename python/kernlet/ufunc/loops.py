"""A user's function at one set of types, and the kernels that apply it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernlet import types
from kernlet.cuda.dispatcher import jit
from kernlet.ufunc import kernels, reductions
from kernlet.ufunc.plan import compile_template, make_plan


def _convert_element(element: Any, index: int) -> Any:
    return element


def _finish_total(total: Any, divisor: int, out: Any) -> Any:
    return total


def _get_storage_dtype(type_: types.Type) -> np.dtype[Any]:
    while isinstance(type_, types.Array | types.EnumMember):
        type_ = type_.dtype
    return types.as_dtype(type_)


def _get_passing_code(parameter: types.Type) -> str:
    """Returns "v" for a scalar, "C" for a C-contiguous array, and "A" for an array with any strides."""
    if not isinstance(parameter, types.Array):
        return "v"
    return "C" if parameter.layout == "C" else "A"


class Loop:
    """``result`` is None to have it inferred, and ``void`` for a gufunc, whose outputs are among its parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        options: dict[str, Any],
        parameters: Sequence[types.Type],
        result: types.Type | None,
    ) -> None:
        self.function, self.options, self.parameters = function, options, tuple(parameters)
        if result is None:
            result = self._make_device_function(function).compile_device(self.parameters).signature.return_type
        assert result
        self.result = result
        self.core = self._make_device_function(function, types.signature(result, *parameters))

    def _make_device_function(self, function: Callable[..., Any], signature: types.Signature | None = None) -> Any:
        return jit(signature, device=True, **self.options)(function)

    @property
    def outputs(self) -> tuple[types.Type, ...]:
        if isinstance(self.result, types.BaseTuple):
            return self.result.types
        return () if self.result is types.void else (self.result,)

    def describe(self) -> tuple[tuple[np.dtype[Any], ...], str]:
        """For the extension: the dtype and the passing code of each input and output."""
        all_types = self.parameters + self.outputs
        return tuple(map(_get_storage_dtype, all_types)), "".join(map(_get_passing_code, all_types))

    def make_reduction_functions(self) -> dict[str, Any]:
        """The ``convert`` and ``finish`` of the templates in reductions.py."""
        signature = types.signature(self.result, self.result, types.int64)
        return {
            "convert": self._make_device_function(_convert_element, signature),
            "finish": self._make_device_function(_finish_total),
        }

    def make_kernel(
        self, template: str, ndim: int, width: int, block_size: int, group_size: int, operands: Sequence[Any]
    ) -> Any:
        plan = make_plan(ndim, width, block_size, group_size, operands, len(self.parameters))
        names = {"core": self.core}
        if generator := getattr(reductions, f"emit_{template}", None):
            names |= {"accumulator_type": self.result, **self.make_reduction_functions()}
        kernel = compile_template(
            generator or getattr(kernels, f"emit_{template}"), plan, self.function.__name__, names
        )
        dispatcher = jit(launch_bounds=block_size, **self.options)(kernel)
        # Every kernel of this loop uses the globals and closures that were read when the loop was made.
        (dispatcher._parent_overload,) = self.core.overloads.values()
        return dispatcher
