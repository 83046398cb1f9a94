"""Compiling to PTX, linking external code, inspection, and the errors for a missing or incompatible toolchain."""

import ctypes
import io

import numpy as np
import pytest

from kernlet import config, cuda, errors, float32, int32

TWICE_SOURCE = 'extern "C" __device__ int twice(int *out, int x) { *out = 2 * x; return 0; }'


def scale(a, factor):
    a[cuda.grid(1)] *= factor


def call_in_kernel(function, **options):
    @cuda.jit("void(int32[::1])", **options)
    def kernel(a):
        a[0] = function(a[0])

    a = np.array([21], np.int32)
    kernel[1, 1](a)
    return a[0]


@pytest.mark.nvrtc
def test_compiling_to_ptx_needs_no_device(run_python):
    source = """
        from kernlet import cuda

        def function(x, y):
            return x * y + 1

        ptx, result = cuda.compile(function, "(float32, int16)", cc=(8, 6))
        print(result, ".target sm_86" in ptx, "function(" in ptx, "/dev/nvidia" in open("/proc/self/maps").read())
    """
    assert run_python(source, KERNLET_DEVICE="cuda").stdout.split() == ["float64", "True", "True", "False"]


@pytest.mark.nvrtc
def test_compile_options_affect_the_ptx():
    signature = (float32[::1], float32)
    ptx = cuda.compile_ptx(scale, signature, cc=(9, 0, "a"), fastmath=True, lineinfo=True, launch_bounds=(64, 2))[0]
    assert all(text in ptx for text in ("sm_90a", "mul.ftz.f32", "test_toolchain.py", ".maxntid 64", ".minnctapersm 2"))
    with pytest.raises(errors.CCSupportError, match="too new for compute capability 3.5"):
        cuda.compile_ptx(scale, signature, cc=(3, 5))
    with pytest.raises(errors.CCSupportError, match="too old for compute capability 99.0"):
        cuda.compile_ptx(scale, signature, cc=(99, 0, "a"))
    with pytest.raises(ValueError, match="C identifier"):
        cuda.compile(lambda: 1, (), abi_info={"abi_name": "f(){}"})


@pytest.mark.nvrtc
def test_cluster_launch_bound_applies_only_to_gpus_with_clusters():
    for cc in (8, 0), (9, 0):
        ptx = cuda.compile_ptx(scale, (float32[::1], float32), cc=cc, launch_bounds=(64, 2, 4))[0]
        assert ".minnctapersm 2" in ptx and (".maxclusterrank 4" in ptx) == (cc == (9, 0))


@pytest.mark.nvrtc
def test_register_limit_is_in_the_ptx_unless_there_are_launch_bounds():
    kernel, signature = cuda.jit(scale, max_registers=40), (float32[::1], float32)
    assert ")\n.maxnreg 40\n{" in cuda.compile_ptx(kernel, signature)[0]
    assert ".maxnreg" not in cuda.compile_ptx(kernel, signature, launch_bounds=64)[0]


@pytest.mark.gpu
def test_kernels_run_on_a_gpu_that_is_newer_than_nvrtc(monkeypatch):
    # No NVRTC has this capability, so the images are PTX, or a cubin for the major version if the kernel links.
    monkeypatch.setattr(config, "FORCE_CUDA_CC", (cuda.get_current_device().compute_capability[0], 4))
    assert call_in_kernel(cuda.declare_device("twice", "int32(int32)", link=cuda.CUSource(TWICE_SOURCE))) == 42

    @cuda.jit(max_registers=32)
    def reverse(a):
        values = cuda.local.array(64, float32)
        for i in range(64):
            values[i] = a[i]
        cuda.syncthreads()
        for i in range(64):
            a[i] = values[63 - i]

    a = np.arange(64, dtype=np.float32)
    reverse[1, 1](a)
    assert a.tolist() == list(range(64))[::-1] and max(reverse.get_regs_per_thread().values()) <= 32


@pytest.mark.gpu
def test_ptx_can_be_launched_through_the_driver_api():
    ptx = cuda.compile_ptx_for_current_device(scale, (float32[::1], float32))[0]
    name = ptx.partition(".entry ")[2].partition("(")[0]
    array, driver = cuda.to_device(np.ones(4, np.float32)), ctypes.CDLL("libcuda.so.1")
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuModuleLoadData(ctypes.byref(module), ptx.encode()) == 0
    assert driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()) == 0
    words = [0, 0, 4, 4, array.__cuda_array_interface__["data"][0], 4, 4]
    values = [*map(ctypes.c_uint64, words), ctypes.c_float(3)]
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    assert driver.cuLaunchKernel(function, 1, 1, 1, 4, 1, 1, 0, None, pointers, None) == 0
    assert array.copy_to_host().tolist() == [3] * 4


def test_linked_cuda_source_is_callable():
    assert (
        call_in_kernel(cuda.declare_device("twice", "int32(int32)", link=cuda.CUSource(io.StringIO(TWICE_SOURCE))))
        == 42
    )


@pytest.mark.gpu
@pytest.mark.parametrize("lto", [False, True])
def test_linked_ptx_and_lto_ir_are_callable(lto):
    for kind, output in [(cuda.PTXSource, "ptx"), (cuda.LTOIR, "ltoir")]:
        code, _ = cuda.compile_for_current_device(
            lambda x: 2 * x, int32(int32), abi_info={"abi_name": "twice"}, output=output
        )
        assert call_in_kernel(cuda.declare_device("twice", "int32(int32)", abi="c"), link=[kind(code)], lto=lto) == 42


def test_invalid_linked_code_raises():
    with pytest.raises(errors.LinkerError, match="twice"):
        call_in_kernel(cuda.declare_device("twice", "int32(int32)"))
    with pytest.raises(errors.NvrtcCompilationError, match="misspelt"):
        call_in_kernel(
            cuda.declare_device("twice", "int32(int32)", link=cuda.CUSource(TWICE_SOURCE.replace("2 *", "misspelt *")))
        )
    with pytest.raises(errors.LinkerError):
        call_in_kernel(cuda.declare_device("twice", "int32(int32)", link=cuda.Cubin(b"not a cubin")))
    with pytest.raises(errors.LinkerError, match="absent.cu not found"):
        call_in_kernel(abs, link=["absent.cu"])


def test_inspection_reports_types_source_and_attributes():
    kernel = cuda.jit("void(float32[::1], float32)")(scale)
    types = io.StringIO()
    kernel.inspect_types(types)
    assert "# factor: float32" in types.getvalue() and "*= factor" in types.getvalue()
    assert "factor" in kernel.inspect_source((float32[::1], float32))
    assert kernel.get_shared_mem_per_block() == 0 and kernel.get_max_threads_per_block() == 1024


@pytest.mark.cpu
def test_missing_c_compiler_is_a_recoverable_error(monkeypatch, tmp_path):
    kernel = cuda.jit(scale, cache=False)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        with pytest.raises(errors.CudaSupportError, match="no `cc` on the PATH. Install one"):
            kernel[1, 1](np.ones(1), 2)
    a = np.ones(1)
    kernel[1, 1](a, 2)
    assert a[0] == 2


@pytest.mark.cpu
def test_c_compiler_output_goes_to_the_report_and_not_the_message(monkeypatch, tmp_path):
    (tmp_path / "cc").write_text("#!/bin/sh\necho 'a baffling message'; exit 1\n")
    (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with pytest.raises(errors.InternalError, match="report.txt") as caught:
        cuda.jit(scale)[1, 1](np.ones(1), 2)
    assert "baffling" not in str(caught.value) and "baffling" in next(tmp_path.glob("*/report.txt")).read_text()


@pytest.mark.cpu
def test_c_compiler_that_rejects_a_flag_is_reported_as_unsupported(monkeypatch, tmp_path):
    (tmp_path / "cc").write_text("#!/bin/sh\necho \"cc: error: unrecognized command line option '$1'\"; exit 1\n")
    (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(errors.CudaSupportError, match="does not support -march=native.* gcc 8"):
        cuda.jit(scale)[1, 1](np.ones(1), 2)


def test_unloadable_nvrtc_error_suggests_installation(run_python, tmp_path):
    for path in "cu13/lib/libnvrtc.so.13", "cuda_nvrtc/lib/libnvrtc.so.12":
        (tmp_path / "nvidia" / path).parent.mkdir(parents=True)
        (tmp_path / "nvidia" / path).touch()
    source = f"""
        import sys
        from kernlet import cuda, errors

        sys.path.insert(0, "{tmp_path}")
        try:
            cuda.compile_ptx(lambda: None, ())
        except errors.NvrtcSupportError as error:
            print(error)
    """
    assert 'pip install "kernlet[cu13]"' in run_python(source).stdout


@pytest.mark.nvrtc
def test_compile_ptx_keeps_the_options_of_a_jitted_function():
    def scale_value(x):
        x[0] = x[0] * 0.1 / x[1]

    def compile_to_ptx(function, **options):
        return cuda.compile_ptx(function, "void(float32[::1])", cc=(9, 0), **options)[0]

    assert "f64" in compile_to_ptx(scale_value)
    kernel = cuda.jit(scale_value, promotion="numpy", fastmath=True, launch_bounds=64, lineinfo=True)
    ptx = compile_to_ptx(kernel)
    assert "f64" not in ptx and ".ftz" in ptx and ".maxntid 64" in ptx and ".loc" in ptx
    ptx = compile_to_ptx(kernel, fastmath=False, launch_bounds=32)
    assert "f64" not in ptx and ".ftz" not in ptx and ".maxntid 32" in ptx
