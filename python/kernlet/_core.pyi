"""The types of the C extension."""

from types import ModuleType

def read_settings_from(module: ModuleType, /) -> None: ...
