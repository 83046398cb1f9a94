"""``cuda.autotune`` and ``cuda.Config``. The extension chooses and launches, and calls this only for new sizes."""

from __future__ import annotations

import functools
import math
import warnings
from collections.abc import Callable, Iterable, Mapping
from types import MethodType
from typing import Any, NoReturn

import numpy as np

from kernlet import _core, errors
from kernlet.cuda.dispatcher import CUDADispatcher
from kernlet.dispatcher import get_parameter_names, make_overload_key

_MAX_KEY_PARAMETERS = 63
_ArrayDescription = tuple[int, tuple[int, ...], np.dtype[Any]]  # The index of its argument, its shape and its dtype.


class Config:
    """One candidate of `autotune`: values for some of the kernel's parameters, and a launch configuration."""

    def __init__(
        self, values: Mapping[str, Any] | None = None, *, block: Any, sharedmem: int = 0, cluster: Any = None
    ) -> None:
        self.values = dict(values or {})
        self.block, self.sharedmem, self.cluster = block, sharedmem, cluster

    def __repr__(self) -> str:
        values = ", ".join(f"{name!r}: {_describe_value(value)}" for name, value in self.values.items())
        return f"Config({{{values}}}, block={self.block}, sharedmem={self.sharedmem}, cluster={self.cluster})"


class ArrayInfo:
    """What a grid function gets for an array. It has no elements, since the grid is cached by shapes."""

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)

    def __len__(self) -> int:
        return self.shape[0]


def _describe_value(value: Any) -> str:
    """Unlike the repr of a function, it is the same in every process."""
    return getattr(value, "__qualname__", None) or repr(value)


def _round_sizes(value: Any) -> Any:
    """Replaces each integer with the exponent of the power of two that its magnitude rounds up to."""
    if isinstance(value, tuple):
        return tuple(map(_round_sizes, value))
    if isinstance(value, int | np.integer):
        return max(abs(int(value)) - 1, 0).bit_length()
    return _describe_value(value)


class TunedKernel(_core.TunedKernel):
    """A kernel that chooses its own launch configuration. Call it with the arguments that the configs do not set."""

    def __init__(
        self, kernel: CUDADispatcher, configs: Iterable[Config], grid: Callable[..., Any], key: Iterable[str] = ()
    ) -> None:
        import inspect

        if not isinstance(kernel, CUDADispatcher) or kernel._is_device or kernel.extensions:
            raise TypeError(f"autotune() needs a kernel without extensions: put it above @cuda.jit, got {kernel!r}")
        self.kernel, self.configs, self._grid = kernel, tuple(configs), grid
        self._key = (key,) if isinstance(key, str) else tuple(key)
        functools.update_wrapper(self, kernel.py_func, updated=())
        self._parameters = get_parameter_names(kernel.py_func)
        self._defaults = {name: each.default for name, each in inspect.signature(kernel.py_func).parameters.items()}
        self._grid_names = tuple(inspect.signature(grid).parameters)
        self._tuned_names = self._get_tuned_names()
        grid_parameters = [name for name in self._grid_names if name != "block" or name in self._parameters]
        self._check_names("grid", grid_parameters)
        self._check_names("key", self._key)
        self._key_names = [
            name for name in dict.fromkeys([*grid_parameters, *self._key]) if name not in self._tuned_names
        ]
        self._tuners: dict[Any, object] = {}
        for config in self.configs:
            kernel[128, config.block, 0, config.sharedmem, config.cluster]  # Rejects a value of the wrong type.
        values = tuple(tuple(config.values[name] for name in self._tuned_names) for config in self.configs)
        key_mask = sum(1 << self._parameters.index(name) for name in self._key_names)
        super().__init__(kernel, self._tuned_names, values, key_mask)

    def _check_names(self, source: str, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._parameters[:_MAX_KEY_PARAMETERS]:
                raise TypeError(
                    f"{source} names {name!r}, which is not among the first {_MAX_KEY_PARAMETERS} parameters of "
                    f"{self.kernel.__name__}()"
                )

    def _get_tuned_names(self) -> tuple[str, ...]:
        for config in self.configs:
            if not isinstance(config, Config):
                raise TypeError(f"each item of configs must be a cuda.Config, got {config!r}")
            if config.values.keys() != self.configs[0].values.keys():
                raise ValueError(f"all configs must set the same parameters, got {self.configs[0]} and {config}")
        names = tuple(self.configs[0].values) if self.configs else ()
        self._check_names("a config", names)
        return names

    def __reduce__(self) -> tuple[Any, ...]:
        return TunedKernel, (self.kernel, self.configs, self._grid, self._key)

    def __getitem__(self, configuration: object) -> NoReturn:
        name = self.kernel.__name__
        raise TypeError(
            f"{name} chooses its own launch configuration: call {name}(arguments), or "
            f"{name}.configure(stream=stream)(arguments)"
        )

    def configure(self, *, stream: Any) -> Callable[..., None]:
        """A function that launches on `stream`."""
        return MethodType(self._launch_on_stream, stream or 0)

    @property
    def best_config(self) -> Config | None:
        """The config of the last launch, or None if tuning has not finished for its arguments."""
        index = self._final_index
        return None if index is None else self.configs[index]

    def _describe_arguments(self, arguments: tuple[Any, ...], arrays: list[_ArrayDescription]) -> dict[str, Any]:
        values = self._defaults | dict(zip(self._parameters, arguments, strict=False))
        for index, shape, dtype in arrays:
            name = self._parameters[index] if index < len(self._parameters) else None
            if name in self._key_names:
                if isinstance(arguments[index], tuple) or hasattr(arguments[index], "__dataclass_fields__"):
                    raise TypeError(f"grid and key cannot name {name!r}, because it has an array as a member")
                values[name] = ArrayInfo(shape, dtype)
        return values

    def _get_tuner(
        self, device: int, arguments: tuple[Any, ...], arrays: list[_ArrayDescription], values: dict[str, Any]
    ) -> object:
        """Arguments share a tuner if their types and constants are equal, and their sizes are similar."""
        scalars = tuple(values[name] for name in self._key_names if not isinstance(values[name], ArrayInfo))
        sizes = _round_sizes((tuple(shape for _, shape, _ in arrays), scalars))
        tuned_indices = [self._parameters.index(name) for name in self._tuned_names]
        overload_key = make_overload_key(*self.kernel._get_argument_types(*arguments))
        key = (device, sizes, *(each for index, each in enumerate(overload_key) if index not in tuned_indices))
        return self._tuners.get(key) or self._tuners.setdefault(
            key, self._create_tuner(device, repr((self.configs, sizes)))
        )

    def _create_plan(
        self, config_index: int, device: int, arguments: tuple[Any, ...], arrays: list[_ArrayDescription]
    ) -> tuple[object, _core.Launcher]:
        config, values = self.configs[config_index], self._describe_arguments(arguments, arrays)
        grid = self._grid(**{name: values.get(name, config.block) for name in self._grid_names})
        launcher = self.kernel[grid, config.block, 0, config.sharedmem, config.cluster]
        return self._get_tuner(device, arguments, arrays, values), launcher

    def _warn_rejected(self, config_index: int, error: Exception) -> None:
        message = f"{self.kernel.__name__} cannot run with {self.configs[config_index]}, so it used another: {error}"
        warnings.warn(errors.NumbaWarning(message), stacklevel=2)


def autotune(
    configs: Iterable[Config], grid: Callable[..., Any], key: Iterable[str] = ()
) -> Callable[[CUDADispatcher], TunedKernel]:
    """Decorates a kernel, so that it times `configs` in its first launches and then uses the fastest.

    `grid` returns the grid. It takes any of the kernel's parameters by name, and `block`. `key` names further scalar
    parameters whose values may change which config is the fastest.
    """
    return functools.partial(TunedKernel, configs=tuple(configs), grid=grid, key=key)
