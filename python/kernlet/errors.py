"""Kernlet's exceptions and warnings, under Numba's names.

Under the import hook, with Numba installed, each name that Numba also defines is rebound to Numba's class, so that
existing ``except`` clauses and warning filters apply. So look a class up when raising it (``errors.TypingError``), not
at import.
"""


class NumbaWarning(Warning):
    """The base of Kernlet's warnings."""


class NumbaPerformanceWarning(NumbaWarning):
    """The code is correct, but slow."""


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    """A feature is deprecated."""


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    """A feature is going to be deprecated."""


class NumbaTypeSafetyWarning(NumbaWarning):
    """A conversion may lose information."""


class NumbaExperimentalFeatureWarning(NumbaWarning):
    """A feature may still change."""


class NumbaInvalidConfigWarning(NumbaWarning):
    """Options or settings conflict."""


class NumbaDebugInfoWarning(NumbaWarning):
    """Debugging information could not be generated."""


class NumbaError(Exception):
    """The base of the errors that compiling a function raises."""


class TypingError(NumbaError):
    """A function is not well typed."""


class UnsupportedError(NumbaError):
    """A function uses something that cannot be compiled."""


class UnsupportedBytecodeError(Exception):
    """A function uses a Python statement that cannot be compiled."""


class DeprecationError(NumbaError):
    """A feature has been removed."""


class LoweringError(NumbaError):
    """A well-typed function could not be lowered."""


class InternalError(NumbaError):
    """A bug in Kernlet itself."""


class RequireLiteralValue(TypingError):
    """A value must be known at compile time."""


class NumbaValueError(TypingError):
    """An overload rejects an argument's value."""


class NumbaTypeError(TypingError):
    """An overload rejects an argument's type."""


class NumbaNotImplementedError(TypingError):
    """An overload is not implemented for its arguments."""


class NumbaAttributeError(TypingError):
    """An overload rejects an attribute."""


class NumbaIndexError(TypingError):
    """An overload rejects an index."""


class NumbaKeyError(TypingError):
    """An overload rejects a key."""


class NumbaAssertionError(TypingError):
    """An overload's assertion failed."""


class LiteralTypingError(TypingError):
    """A value has no literal type."""


class NumbaRuntimeError(NumbaError):
    """An overload failed."""


class KernelRuntimeError(RuntimeError):
    """For ``except`` clauses. Kernlet raises a kernel's exception with its own class, as Numba does."""


class CudaSupportError(ImportError):
    """There is no usable driver or device."""


class CudaDriverError(Exception):
    """The base of the errors that a device reports."""


class CudaRuntimeError(Exception):
    """A device was used in a state that does not allow it."""


class CudaAPIError(CudaDriverError):
    """A driver call failed. ``code`` is its CUresult."""

    def __init__(self, code: int, msg: str) -> None:
        super().__init__(code, msg)
        self.code = code
        self.msg = msg

    def __str__(self) -> str:
        return f"[{self.code}] {self.msg}"


class LinkerError(RuntimeError):
    """Code could not be linked with the kernel."""


class NvrtcError(Exception):
    """NVRTC failed."""


class NvrtcCompilationError(NvrtcError):
    """CUDA C did not compile."""


class HostCompilationError(NvrtcCompilationError):
    """``cc`` rejected the user's C for the CPU. It is a subclass, so that one handler serves both devices."""


class NvrtcSupportError(ImportError):
    """NVRTC is missing, or is incompatible with the driver or the GPU."""


class NvrtcBuiltinOperationFailure(NvrtcError):
    """For ``except`` clauses. Kernlet raises NvrtcSupportError if NVRTC's builtins library is missing."""


# NVRTC does for Kernlet what NVVM does for Numba, so a handler for NVVM's errors catches NVRTC's.
NvvmError = NvrtcError
NvvmSupportError = NvrtcSupportError


class NvvmWarning(Warning):
    """For warning filters. Kernlet reports NVRTC's messages as UserWarning."""


class CCSupportError(RuntimeError):
    """The toolkit cannot compile for a compute capability."""
