"""The names by which programs test for a compiler. NVRTC takes the role of NVVM."""

from kernlet import errors
from kernlet._jit import toolkit
from kernlet.cuda.cudadrv.nvrtc import find_closest_arch as find_closest_arch
from kernlet.cuda.cudadrv.nvrtc import get_arch_option as get_arch_option
from kernlet.cuda.cudadrv.nvrtc import get_supported_ccs as get_supported_ccs
from kernlet.errors import NvvmError as NvvmError
from kernlet.errors import NvvmSupportError as NvvmSupportError
from kernlet.errors import NvvmWarning as NvvmWarning


def is_available() -> bool:
    """Whether kernels can be compiled for a GPU."""
    try:
        toolkit.describe_nvrtc()
    except errors.NvrtcSupportError:
        return False
    return True
