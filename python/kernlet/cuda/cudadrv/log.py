"""Logging of calls to the driver."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from kernlet import config

DEBUG = 10


@functools.cache
def _get_logger(uses_import_hook: bool, level: str) -> Any:
    import logging

    logger = logging.getLogger(f"{'numba' if uses_import_hook else 'kernlet'}.cuda.cudadrv.driver")
    if level and not logger.hasHandlers():
        logger.setLevel(logging.getLevelNamesMapping().get(str(level).upper(), logging.CRITICAL))
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("== CUDA [%(relativeCreated)d] %(levelname)5s -- %(message)s"))
        logger.addHandler(handler)
    return logger


def get_log_function() -> Callable[..., None] | None:
    """The function that logs a call, or None if logging is off. Called at first use, and when a device is selected."""
    if "logging" not in sys.modules and not config.CUDA_LOG_LEVEL:
        return None
    logger = _get_logger(sys.modules.get("numba.cuda") is sys.modules["kernlet.cuda"], config.CUDA_LOG_LEVEL)
    return logger.debug if logger.isEnabledFor(DEBUG) else None
