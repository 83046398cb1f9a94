"""What Kernlet shares with an installed Numba under the import hook: settings, error classes and overloads."""

from types import ModuleType

from numba.core import config as numba_config
from numba.core import errors as numba_errors

from kernlet import _core, config, errors, overloads


class _NumbaConfigProxy(ModuleType):
    def __getattr__(self, name: str) -> object:
        return getattr(numba_config, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(numba_config, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(numba_config, name)


def _share_settings() -> None:
    for name, initial in config.initial_values.items():
        value = vars(config).pop(name)
        if value != initial or not hasattr(numba_config, name):
            setattr(numba_config, name, value)
    config.__class__ = _NumbaConfigProxy
    _core.read_settings_from(numba_config)


def _share_errors() -> None:
    for name, error_class in list(vars(errors).items()):
        if isinstance(error_class, type) and hasattr(numba_errors, name):
            setattr(errors, name, getattr(numba_errors, name))


def share_with_numba() -> None:
    if not isinstance(config, _NumbaConfigProxy):
        _share_settings()
        _share_errors()
        overloads.enable_numba_sharing()
