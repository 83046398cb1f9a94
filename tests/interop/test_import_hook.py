"""The import hook that redirects numba.cuda: with Numba installed, with numba-cuda too, and with neither."""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path

import pytest

KERNLET_RUN = ("-m", "kernlet", "run")
needs_numba = pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs Numba")

# A prefix that makes a program run as if Numba were not installed.
HIDE_NUMBA = """
        import importlib.machinery, sys
        class WithoutNumba(importlib.machinery.PathFinder):
            @classmethod
            def find_spec(cls, name, path=None, target=None):
                return None if name == "numba" else super().find_spec(name, path, target)
        sys.meta_path[sys.meta_path.index(importlib.machinery.PathFinder)] = WithoutNumba
"""


def test_numba_is_not_imported_without_the_import_hook(run_python):
    assert run_python("import sys, kernlet.cuda; print('numba' in sys.modules)").stdout == "False\n"


@pytest.mark.parametrize("prologue", [HIDE_NUMBA, pytest.param("", marks=needs_numba)], ids=["absent", "installed"])
def test_every_redirected_module_imports(run_python, prologue):
    result = run_python(
        prologue
        + """
        import importlib, kernlet
        from kernlet.import_hook.paths import ALIASES, VIEWS
        kernlet.install()
        kernlet.install()
        import numba.cuda, kernlet.cuda
        for name in [*ALIASES, *VIEWS]:
            if name.startswith(("numba.cuda", "numba_cuda_mlir")) or not hasattr(numba, "__file__"):
                exec(f"from {name} import *" if name in VIEWS else f"import {name}", {})
        from numba.cuda.core import config, errors
        print(numba.cuda is kernlet.cuda, numba.cuda.__name__, config is kernlet.config, errors is kernlet.errors)
        print(importlib.util.find_spec("numba.cuda.nothing"), numba.__version__)
        """
    )
    assert result.stdout == "True kernlet.cuda True True\nNone 0.68.0\n"


@needs_numba
def test_settings_and_error_classes_are_shared_with_numba(run_python):
    result = run_python(
        """
        import kernlet, numba
        from kernlet import config, errors
        config.CUDA_WARN_ON_IMPLICIT_COPY = 0
        numba.config.CUDA_LOW_OCCUPANCY_WARNINGS = 0
        kernlet.install()
        from numba import cuda
        print(numba.config.CUDA_WARN_ON_IMPLICIT_COPY, config.CUDA_LOW_OCCUPANCY_WARNINGS)
        numba.config.BOUNDSCHECK, config.CUDA_DEALLOCS_COUNT = 1, 3
        print(config.BOUNDSCHECK, numba.config.CUDA_DEALLOCS_COUNT)
        print(errors.TypingError is numba.TypingError, numba.njit(lambda x: x + 1)(1))
        """
    )
    assert result.stdout == "0 0\n1 3\nTrue 2\n"


@needs_numba
def test_import_hook_takes_precedence_over_numba_cuda(run_python):
    search_path = [str(Path(__file__).parents[2] / "build/numba-cuda"), *sys.path]
    redirector = importlib.machinery.PathFinder.find_spec("_numba_cuda_redirector", search_path)
    if not redirector:
        pytest.skip("needs numba-cuda")
    result = run_python(
        """
        import importlib.util, site, sys, kernlet
        site.addsitedir(sys.argv[1])
        kernlet.install()
        from numba import cuda
        print(cuda.__name__, cuda.cudadrv.driver.__name__, importlib.import_module("numba.cuda.dispatcher").__name__)
        """,
        os.path.dirname(redirector.origin),
    )
    assert result.stdout == "kernlet.cuda kernlet.cuda.cudadrv.driver kernlet.cuda.dispatcher\n"


@needs_numba
def test_install_after_importing_numba_cuda_raises(run_python):
    source = "import sys, kernlet; sys.modules['numba.cuda'] = sys; kernlet.install()"
    assert "Call it before that import" in run_python(source, status=1).stderr


def test_child_processes_inherit_the_import_hook(run_python):
    result = run_python(
        """
        import multiprocessing, subprocess, sys

        def get_module_name():
            from numba import cuda
            return cuda.__name__

        if __name__ == "__main__":
            import kernlet
            kernlet.install()
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                print(pool.apply(get_module_name), flush=True)
            subprocess.run([sys.executable, "-c", "import numba.cuda; print(numba.cuda.__name__)"])
        """
    )
    assert result.stdout == "kernlet.cuda\nkernlet.cuda\n"


def test_run_command_behaves_like_python_with_the_import_hook(run_python, tmp_path):
    site = tmp_path / "my sité"
    site.mkdir()
    (site / "sitecustomize.py").write_text("marker = 'ran'")
    result = run_python(
        """
        import sys, sitecustomize
        print(__name__, sys.argv[1:], sitecustomize.marker, "numpy" in sys.modules)
        from numba import cuda
        sys.exit(7 if cuda.__name__ == "kernlet.cuda" else 0)
        """,
        "--help",
        "a b",
        python_options=KERNLET_RUN,
        status=7,
        PYTHONPATH=os.pathsep.join([str(site), *sys.path]),
    )
    assert result.stdout == "__main__ ['--help', 'a b'] ran False\n"


@needs_numba
@pytest.mark.nvrtc
def test_names_that_libraries_probe_at_import(run_python):
    source = """
        import contextlib, ctypes, io
        from numba import cuda
        from numba.cuda import simulator, testing
        from numba.cuda.cudadrv import enums, libs
        from numba.cuda.cudadrv.error import NvvmSupportError
        from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray
        from numba.misc import numba_sysinfo

        major, minor = ctypes.c_int(), ctypes.c_int()
        libs.open_cudalib("nvrtc").nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        assert cuda.runtime.get_version() == cuda.cudadrv.runtime.get_version() == (major.value, minor.value)
        assert cuda.runtime.is_supported_version() and cuda.nvvm.is_available()
        assert libs.get_cudalib("missing") == "libmissing.so"
        libs.check_cuda_include_dir(libs.get_cuda_include_dir())
        assert cuda.gpus[0]._device.name == cuda.get_current_device().name
        assert (enums.CUDA_ERROR_OUT_OF_MEMORY, enums.CU_DEVICE_ATTRIBUTE_WARP_SIZE) == (2, 10)
        assert issubclass(NvvmSupportError, ImportError) and testing.cc_X_or_above(7, 0)
        assert isinstance(simulator.to_device([1]), FakeCUDAArray)
        assert cuda.bf16.bfloat162uint_rn is cuda.bf16.bfloat16_to_uint32_rn
        with contextlib.redirect_stdout(io.StringIO()):
            information = numba_sysinfo.get_sysinfo()
        assert information["CUDA Runtime Version"] == f"{major.value}.{minor.value}"
        print([warning for warning in information["Warnings"] if "(cuda)" in warning])
    """
    assert run_python(source, python_options=KERNLET_RUN).stdout == "[]\n"


def test_stumpy_gpu_functions_match_its_cpu_functions(run_python):
    if not importlib.util.find_spec("stumpy"):
        pytest.skip("needs stumpy")
    source = """
        import numpy as np
        import stumpy

        a, b, c = np.random.default_rng(0).random((3, 70))
        a[20:23], b[40:52] = np.nan, 0.5  # Missing values, and a constant subsequence.

        def compute_pan_profile(constructor):
            exact = {} if constructor is stumpy.gpu_stimp else {"percentage": 1.0}
            profile = constructor(c, min_m=5, max_m=9, normalize=normalize, **exact)
            for _ in range(5):
                profile.update()
            return profile.PAN_

        for normalize in True, False:  # The second runs the `aamp` family.
            for name, call in [
                ("stump", lambda f: f(a, 8, normalize=normalize)),
                ("stump", lambda f: f(a, 8, c, ignore_trivial=False, k=3, normalize=normalize)),
                ("stump", lambda f: f(b, 8, normalize=normalize)[:, 0]),
                ("mpdist", lambda f: f(a, b, 8, normalize=normalize)),
                ("ostinato", lambda f: f([a, b, c], 8, normalize=normalize)),
                ("stimp", compute_pan_profile),
            ]:
                actual, expected = (np.array(call(getattr(stumpy, prefix + name)), float) for prefix in ("gpu_", ""))
                np.testing.assert_allclose(actual, expected, atol=1e-6, err_msg=name)
                print(name)
    """
    # Numba would take minutes to compile the CPU functions.
    assert len(run_python(source, python_options=["-m", "kernlet", "run"], NUMBA_DISABLE_JIT="1").stdout.split()) == 12
