"""The setup and teardown callbacks of linked code. Numba's own test_module_callbacks counts their calls."""

import pytest

from kernlet import cuda

PROGRAM = """
    import ctypes
    import numpy as np
    from kernlet import cuda

    def write_global(module, name, value):
        if cuda.get_current_device().kind == "cpu":
            ctypes.c_int.in_dll(ctypes.CDLL(None, handle=module.handle), name).value = value
            return
        from cuda.bindings import driver
        _, address, size = driver.cuLibraryGetGlobal(module.handle, name.encode())
        driver.cuMemcpyHtoD(address, np.array([value], np.int32), size)

    failures = ["first attempt"]

    def set_up(module):
        if failures:
            raise ValueError(failures.pop())
        print("setup")
        write_global(module, "offset", 42)

    code = cuda.CUSource(
        '__device__ int offset = 0; extern "C" __device__ int get_offset() { return offset; }',
        setup_callback=set_up,
        teardown_callback=lambda module: print("teardown"),
    )
    get_offset = cuda.declare_device("get_offset", "int32()", link=code, abi="c")

    @cuda.jit(link=[code])
    def kernel(out, index):
        out[index] = get_offset()

    out = np.zeros(3, np.int32)
    try:
        kernel[1, 1](out, 0)
    except ValueError as error:
        print(error)
    kernel[1, 1](out, 0)
    kernel[1, 1](out, 1)
    print(out)
    cuda.current_context().reset()
    kernel[1, 1](out, 2)
    print(out)
"""


def test_setup_initialises_a_global_and_teardown_runs_at_reset_and_exit(run_python, device):
    if device == "cuda":
        pytest.importorskip("cuda.core")
    expected = ["first attempt", "setup", "[42 42  0]", "teardown", "setup", "[42 42 42]", "teardown"]
    assert run_python(PROGRAM).stdout.splitlines() == expected


def test_callback_must_be_callable():
    with pytest.raises(TypeError, match="teardown_callback must be callable"):
        cuda.CUSource("", teardown_callback="close")


def test_kernel_with_callbacks_is_not_exported(run_python, tmp_path):
    source = """
        import sys
        from kernlet import cli, cuda

        kernel = cuda.jit("void()", link=[cuda.CUSource("", setup_callback=print)])(lambda: None)
        sys.argv[1:] = ["export", "__main__:kernel", "--arch", "sm_90", "-o", sys.argv[1]]
        sys.exit(cli.main())
    """
    assert "cannot be exported" in run_python(source, tmp_path / "output", status=1).stderr
