"""The decorators of ``numba_cuda_mlir.extending``. They accept its registries, which Kernlet has no use for."""

import functools
from collections.abc import Callable
from typing import Any

from kernlet import extending as _extending

typing_registry = None


def _drop_registries(decorator: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(decorator)
    def call(*args: Any, typing_registry: object = None, lowering_registry: object = None, **options: Any) -> Any:
        return decorator(*args, **options)

    return call


overload = _drop_registries(_extending.overload)
overload_attribute = _drop_registries(_extending.overload_attribute)
overload_method = _drop_registries(_extending.overload_method)
register_jitable = _drop_registries(_extending.register_jitable)


def refresh_registries(**options: object) -> None:
    """Does nothing, since an overload is visible as soon as it is registered."""
