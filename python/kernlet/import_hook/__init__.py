"""The import hook that redirects ``numba.cuda`` to Kernlet, in this process and in child processes."""

import os
import sys

# Python runs the sitecustomize in this directory in each child that inherits PYTHONPATH.
_BOOT_DIRECTORY = os.path.join(os.path.dirname(os.path.abspath(__file__)), "boot")


def enable_in_child_processes() -> None:
    """Enables the import hook in the Python processes that this one starts from now on."""
    directories = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    if _BOOT_DIRECTORY not in directories:
        os.environ["PYTHONPATH"] = os.pathsep.join([_BOOT_DIRECTORY, *directories])


def install() -> None:
    """Redirects ``numba.cuda`` and ``numba_cuda_mlir`` to Kernlet, in this process and in those that it starts.

    Call it before anything imports either of them. The rest of Numba is unchanged; where Numba is not installed,
    ``numba`` provides Kernlet's names. Kernels no longer fall back to the CPU: select it with KERNLET_DEVICE=cpu.
    """
    from kernlet import config
    from kernlet.import_hook import originals
    from kernlet.import_hook.finder import Finder

    originals.find_directories()  # In a child process, this may itself install the hook.
    if any(isinstance(finder, Finder) for finder in sys.meta_path):
        return
    for package in "numba.cuda", "numba_cuda_mlir":
        if package in sys.modules:
            raise RuntimeError(
                f"kernlet.install() came after {package} was imported, so the program would use two CUDA libraries. "
                "Call it before that import, or start the program with `kernlet run`."
            )
    # numba-cuda's own hook would resolve the modules that Kernlet lacks to numba-cuda's.
    other_finders = [finder for finder in sys.meta_path if type(finder).__module__ != "_numba_cuda_redirector"]
    sys.meta_path = [Finder(), *other_finders]
    config.FALL_BACK_TO_CPU = 0
    enable_in_child_processes()
