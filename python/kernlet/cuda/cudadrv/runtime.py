"""The version of the CUDA toolkit. Kernlet does not use the CUDA runtime library, so this is NVRTC's version."""

from kernlet._jit import toolkit

SUPPORTED_TOOLKIT_MAJOR_VERSIONS = (12, 13)


class Runtime:
    """The toolkit that compiles kernels, under the name that Numba gives the CUDA runtime."""

    def get_version(self) -> tuple[int, int]:
        """The toolkit's major and minor version."""
        return toolkit.describe_nvrtc()[0]

    def is_supported_version(self) -> bool:
        """Whether Kernlet supports the toolkit's version."""
        return self.get_version()[0] in SUPPORTED_TOOLKIT_MAJOR_VERSIONS


runtime = Runtime()
get_version = runtime.get_version
