"""A test program and its launches, as source text that the reference, the worker and the reducer all share."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Case:
    """One call of a program's `entry` function."""

    buffers: dict  # Variable name to the expression of a 1-D array that owns its memory.
    arguments: tuple  # Expressions, in which every array is a view of a buffer.
    device_buffers: frozenset = frozenset()  # The buffers that are copied to the device before the launch.
    launch: tuple | None = None  # (grid, block), each a pair of extents. None for an njit function.


@dataclass(frozen=True)
class Program:
    source: str  # Defines `entry`. Other functions have a decorator from script.render_definition.
    is_kernel: bool
    cases: tuple = ()
    options: dict = field(default_factory=dict)  # For cuda.jit or njit, in every specialisation.
    environment: dict = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """What a call did."""

    buffers: dict | None = None  # Variable name to array. None where the contents are unspecified.
    result: object = None
    exceptions: frozenset = frozenset()  # Type names. The reference lists each one that may be raised first.
    message: str = ""
    is_rejection: bool = False  # The exception is a compile error.
    specified_elements: dict | None = None  # Variable name to a mask over its buffer. None if all are specified.


def convert_result(value):
    """Converts a return value to built-in types that compare by value."""
    if isinstance(value, tuple):
        return tuple(map(convert_result, value))
    return value.tolist() if hasattr(value, "tolist") else value
