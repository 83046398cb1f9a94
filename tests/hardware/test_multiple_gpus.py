"""Device selection beside other libraries, and copies between GPUs, on the fake driver."""

import textwrap

import pytest

pytestmark = pytest.mark.nvrtc

PREAMBLE = """
import os, threading
import numpy as np, pytest
from kernlet import cuda, vectorize
from kernlet.errors import UnsupportedError
from support import fake_driver

def increment(a):
    a[0] += 1

def get_ordinal(array):
    return array.gpu_data.context.device.id

def run_in_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]
"""


@pytest.fixture
def run_program(run_on_fake_driver):
    return lambda source, **keywords: run_on_fake_driver(PREAMBLE + textwrap.dedent(source), **keywords)


def test_current_device_follows_another_library(run_program):
    run_program("""
        kernel, negate = cuda.jit(increment), vectorize("f8(f8)", target="cuda")(lambda x: -x)
        for ordinal, expected_counts in (0, [2, 0]), (1, [2, 2]), (0, [4, 2]):
            fake_driver.set_current_ordinal(ordinal)
            array = cuda.to_device(np.zeros(4))
            kernel[1, 1](array)
            kernel[1, 1, cuda.stream()](array)
            assert fake_driver.get_launch_counts() == expected_counts
            assert get_ordinal(array) == cuda.current_context().device.id == ordinal
        for query in cuda.get_current_device, lambda: cuda.gpus.current, lambda: cuda.current_context().device:
            cuda.select_device(0)
            assert fake_driver.get_current_ordinal() == 0
            fake_driver.set_current_ordinal(1)
            assert query().id == fake_driver.get_current_ordinal() == 1
        assert get_ordinal(negate(cuda.to_device(np.zeros(4)))) == 1
    """)


def test_default_device_yields_to_a_later_switch(run_program):
    run_program("""
        from kernlet import _core
        _core.set_default_device(1)

        def switch_device():
            initial = cuda.get_current_device().id, fake_driver.get_current_ordinal()
            fake_driver.set_current_ordinal(0)
            return *initial, cuda.get_current_device().id

        assert run_in_thread(switch_device) == (1, 1, 0)
    """)


def test_signatures_at_import_leave_the_choice_of_gpu_open(run_program):
    run_program("""
        kernels = [cuda.jit("void(f8[::1])", cache=cache)(increment) for cache in (None, True, False)]
        negate = vectorize("f8(f8)", target="cuda")(lambda x: -x)
        assert not fake_driver.is_initialised()  # So CUDA_VISIBLE_DEVICES can still be set, and the process can fork.
        fake_driver.set_current_ordinal(1)
        array = cuda.to_device(np.zeros(4))
        for kernel in kernels:
            kernel[1, 1](array)
        negate(array)
        assert fake_driver.get_launch_counts() == [0, 4] and fake_driver.list_ordinals_with_context() == [1]
    """)


def test_compiling_creates_no_context_and_fixes_no_device(run_program):
    source = """
        kernel = cuda.jit(increment)
        kernel.compile("void(f8[::1])")
        assert fake_driver.list_ordinals_with_context() == []
        fake_driver.set_current_ordinal(1)
        kernel[1, 1](np.zeros(4))
        assert fake_driver.get_launch_counts() == [0, 1] and fake_driver.list_ordinals_with_context() == [1]
    """
    run_program(source, capabilities=(80, 90))


def test_with_block_restores_the_previous_context(run_program):
    run_program(
        """
        def enter_and_exit(initial_ordinal):
            if initial_ordinal is not None:
                fake_driver.set_current_ordinal(initial_ordinal)
            with cuda.gpus[1]:
                assert get_ordinal(cuda.device_array(1)) == fake_driver.get_current_ordinal() == 1
                with cuda.gpus[0]:
                    assert cuda.get_current_device().id == fake_driver.get_current_ordinal() == 0
                    fake_driver.set_current_ordinal(2)
                assert cuda.get_current_device().id == fake_driver.get_current_ordinal() == 1
            return fake_driver.get_current_ordinal(), get_ordinal(cuda.device_array(1))

        assert enter_and_exit(None) == (None, 0)
        assert run_in_thread(lambda: enter_and_exit(None)) == (None, 0)
        assert run_in_thread(lambda: enter_and_exit(2)) == enter_and_exit(2) == (2, 2)
    """,
        capabilities=(90, 90, 90),
    )


def test_using_an_array_of_another_gpu_keeps_the_current_device(run_program):
    run_program("""
        with cuda.gpus[1]:
            array, stream = cuda.to_device(np.arange(4)), cuda.stream()

        def use_other_gpu():
            stream.synchronize()
            cuda.gpus[1].primary_context.get_memory_info()
            assert array.copy_to_host().tolist() == [0, 1, 2, 3]
            return cuda.get_current_device().id, fake_driver.get_current_ordinal() or 0

        assert run_in_thread(use_other_gpu) == use_other_gpu() == (0, 0)
    """)


def test_require_context_compares_with_the_device_of_another_library(run_program):
    run_program("""
        cuda.select_device(0)
        fake_driver.set_current_ordinal(1)
        cuda.require_context(cuda.select_device)(1)
        with pytest.raises(RuntimeError, match="Cannot switch"):
            cuda.require_context(cuda.select_device)(0)
    """)


@pytest.mark.parametrize("current_ordinal", [0, 1, 2])
def test_expandable_memory_is_copied_between_gpus(run_program, current_ordinal):
    source = f"""
        cuda.select_device({current_ordinal})
        expected = np.arange(100.0)
        source, target = fake_driver.ExpandableArray(0, expected), fake_driver.ExpandableArray(1, 0 * expected)
        cuda.as_cuda_array(target).copy_to_device(cuda.as_cuda_array(source))
        assert np.array_equal(target.values, expected)
        assert np.array_equal(cuda.as_cuda_array(target).copy_to_host(), expected)
        local = cuda.device_array(100)
        local.copy_to_device(cuda.as_cuda_array(target), stream=cuda.stream())
        assert np.array_equal(local.copy_to_host(), expected)
        assert fake_driver.get_current_ordinal() == {current_ordinal}
    """
    run_program(source, capabilities=(90, 90, 90))


def test_close_undoes_only_the_selections_of_kernlet(run_program):
    run_program("""
        cuda.select_device(1)
        cuda.close()
        assert cuda.gpus.current is None and cuda.get_current_device().id == 0
        fake_driver.set_current_ordinal(1)
        cuda.current_context()
        cuda.close()
        assert cuda.get_current_device().id == fake_driver.get_current_ordinal() == 1
    """)


def test_deferred_kernels_compile_at_the_first_use_of_a_device_and_fail_separately(run_program):
    run_program("""
        def look_up(a, table):
            a[0] = table[a[0]]

        too_large = cuda.jit("void(int64[::1], UniTuple(int64, 5000))")(look_up)
        (overload,) = cuda.jit("void(f8[::1])", cache=False)(increment).overloads.values()
        assert overload._was_cache_hit() is None
        array = cuda.device_array(1, np.int64)
        assert overload._was_cache_hit() is False
        with pytest.raises(UnsupportedError, match="Pass them in an array"):
            too_large[1, 1](array, (0,) * 5000)
    """)


def test_module_with_callbacks_is_loaded_as_a_library_on_each_gpu(run_on_fake_driver):
    source = """
        import ctypes, sys, types
        from kernlet import cuda

        class ObjectCode:
            def __init__(self, image):
                self.handle = image

            from_cubin = classmethod(lambda cls, image: cls(image))

        def get_library_module(image):
            module = ctypes.c_void_p()
            result = ctypes.CDLL("libcuda.so.1").cuModuleLoadDataEx(ctypes.byref(module), image, 0, None, None)
            return result, module.value

        sys.modules["cuda.core"] = types.SimpleNamespace(ObjectCode=ObjectCode)
        sys.modules["cuda.bindings"] = types.SimpleNamespace(
            driver=types.SimpleNamespace(cuLibraryGetModule=get_library_module)
        )

        def report(event):
            return lambda module: print(event, type(module).__name__, cuda.get_current_device().id)

        code = cuda.CUSource("", setup_callback=report("setup"), teardown_callback=report("teardown"))
        kernel = cuda.jit(link=[code])(lambda: None)
        with cuda.gpus[1]:
            stream = cuda.stream()
        for _ in range(2):
            kernel[1, 1]()
            kernel[1, 1, stream]()
        cuda.gpus[1].reset()
    """
    expected = ["setup ObjectCode 0", "setup ObjectCode 1", "teardown ObjectCode 1", "teardown ObjectCode 0"]
    assert run_on_fake_driver(source).stdout.splitlines() == expected


def test_current_gpu_is_the_one_that_another_library_uses(run_on_fake_driver):
    source = """
        from kernlet import cuda
        from support import fake_driver

        print(cuda.gpus.current)
        fake_driver.set_current_ordinal(1)
        print(cuda.gpus.current.id)
    """
    assert run_on_fake_driver(source).stdout == "None\n1\n"
