"""The options of ``cuda.jit`` and the other decorators: defaults and validation."""

import warnings
from typing import Any

from kernlet import config, errors

_CARVEOUTS = {"default": -1, "maxl1": 0, "maxshared": 100}
# Options that tune Numba's own compiler, and have no effect in Kernlet.
_IGNORED = {"nopython", "nogil", "target", "target_backend", "_nrt", "nrt", "no_cpython_wrapper", "no_cfunc_wrapper"}
_EXTRA_OPTIONS = {"fastmath", "boundscheck", "max_registers", "extensions", "promotion", "unfused"}
_FLAGS = set("boundscheck cache debug device fastmath forceinline lineinfo lto opt parallel unfused".split())
_FASTMATH_FLAGS = {"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"}
_CHOICES = {"promotion": ("numba", "numpy"), "error_model": ("python", "numpy"), "inline": ("never", "always")}
# The options that a jitted function keeps when another decorator compiles its Python function again.
_INHERITED = ("promotion", "boundscheck")


def read_carveout(carveout: object) -> int | None:
    if isinstance(carveout, str):
        if carveout.lower() not in _CARVEOUTS:
            raise ValueError(f"Invalid carveout value: {carveout}. Give -1 to 100, or one of {list(_CARVEOUTS)}")
        return _CARVEOUTS[carveout.lower()]
    if carveout is not None and not isinstance(carveout, int):
        raise TypeError(f"shared_memory_carveout must be str or int, got {type(carveout).__name__}")
    if carveout is not None and not -1 <= carveout <= 100:
        raise ValueError(f"Carveout must be between -1 and 100, got {carveout}")
    return carveout


def read_launch_bounds(bounds: Any) -> tuple[int, ...]:
    """Returns (max threads per block, min blocks per multiprocessor, max blocks per cluster), with 0 if not given."""
    values = () if bounds is None else tuple(bounds) if isinstance(bounds, (tuple, list)) else (bounds,)
    if len(values) > 3:
        raise ValueError(f"Got {len(values)} launch bounds: {bounds}. There are at most three.")
    if not all(hasattr(bound, "__index__") and bound > 0 for bound in values) or (values and values[0] > 1024):
        raise ValueError(f"launch bounds are positive integers, and the first is at most 1024; got {bounds!r}")
    return values + (0,) * (3 - len(values))


def check_option_values(options: dict[str, Any]) -> None:
    """Raises for a value that would otherwise be misinterpreted, such as a misspelt choice or the string "False"."""
    for name, value in options.items():
        if not isinstance(value, str):
            continue
        if name in _FLAGS:
            raise TypeError(f"{name} must be True or False, got {value!r}")
        if name in _CHOICES and value not in _CHOICES[name]:
            raise ValueError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, got {value!r}")
    for name in "promotion", "error_model":
        if not isinstance(options.get(name) or "", str):
            raise TypeError(f"{name} must be {' or '.join(map(repr, _CHOICES[name]))}, got {options[name]!r}")
    fastmath = options.get("fastmath")
    if isinstance(fastmath, (set, dict)) and (unknown := set(fastmath) - _FASTMATH_FLAGS):
        raise ValueError(f"fastmath has the unknown flags {sorted(unknown)}; the flags are {sorted(_FASTMATH_FLAGS)}")


def get_inherited_options(function: object, names: tuple[str, ...] = _INHERITED) -> dict[str, Any]:
    """The options among `names` that `function` was given, if it is jitted."""
    targetoptions = getattr(function, "targetoptions", {})
    return {name: targetoptions[name] for name in names if targetoptions.get(name) is not None}


def add_inherited_options(function: object, settings: dict[str, Any]) -> dict[str, Any]:
    """Returns ``targetoptions`` for compiling `function`: `settings`, and what it inherits that they do not set."""
    merged = dict(settings)
    for name, value in get_inherited_options(function).items():
        if merged.get(name) is None:
            merged[name] = value
    merged["numpy_promotion"] = merged.get("promotion") == "numpy"
    return merged


def _check_extra_options(options: dict[str, Any]) -> None:
    for name in options:
        if name in ("argtypes", "restype", "bind"):
            raise errors.DeprecationError(
                f"Deprecated keyword argument `{name}`. Give the signature first, by position."
            )
        if name not in _EXTRA_OPTIONS and name not in _IGNORED:
            raise TypeError(f"jit() got an unexpected keyword argument {name!r}")
    registers = options.get("max_registers") or 1
    if not hasattr(registers, "__index__") or not 1 <= registers <= 255:
        raise ValueError(f"max_registers must be an integer from 1 to 255, got {registers!r}")


def make_target_options(extra_options: dict[str, Any], **options: Any) -> dict[str, Any]:
    """A dispatcher's ``targetoptions``, from a decorator's named options and its `extra_options`."""
    _check_extra_options(extra_options)
    check_option_values(extra_options | options)
    read_carveout(options.get("shared_memory_carveout"))
    read_launch_bounds(options.get("launch_bounds"))
    if options.get("debug") is None:
        options["debug"] = bool(config.CUDA_DEBUGINFO_DEFAULT)
    if options.get("opt") is None:
        options["opt"] = config.OPT != 0
    if isinstance(options.get("inline"), bool):
        options["inline"] = "always" if options["inline"] else "never"
    if options["debug"] and options["opt"]:
        message = "debug=True with opt=True is not supported by CUDA's debuggers. To step through it, add opt=False."
        warnings.warn(message, errors.NumbaInvalidConfigWarning, stacklevel=3)
    if options["debug"] and options.get("lineinfo"):
        message = "debug and lineinfo are mutually exclusive: debug already gives line information."
        warnings.warn(message, errors.NumbaInvalidConfigWarning, stacklevel=3)
    return {"fastmath": False, **extra_options, **options}
