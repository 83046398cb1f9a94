"""Wrappers that set the directions in which a kernel's host array argument is copied."""

from kernlet._core import ArgHint as ArgHint


class In(ArgHint):
    """A host array that is copied to the device, and not back."""

    def __init__(self, value: object) -> None:
        super().__init__(value, True, False)


class Out(ArgHint):
    """A host array that is only copied back. Elements that the kernel does not set are undefined afterwards."""

    def __init__(self, value: object) -> None:
        super().__init__(value, False, True)


class InOut(ArgHint):
    """A host array that is copied in, and back if the kernel can write it. That is the default."""

    def __init__(self, value: object) -> None:
        super().__init__(value, True, True)


def wrap_arg(value: object, default: type[In | Out | InOut] = InOut) -> ArgHint:
    """Wraps `value` in `default`, unless it already has a wrapper."""
    return value if isinstance(value, ArgHint) else default(value)
