"""Device selection, attributes and reset, and the settings that are read at initialisation."""

import pytest

from kernlet import cuda


def test_device_attributes_and_identity_are_consistent(capsys):
    device = cuda.get_current_device()
    assert device is cuda.gpus[0] is cuda.gpus.current is cuda.current_context().device
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK) == (32, 1024)
    assert (device.COMPUTE_CAPABILITY_MAJOR, device.COMPUTE_CAPABILITY_MINOR) == device.compute_capability
    assert not hasattr(device, "NO_SUCH_THING")
    assert cuda.is_available() and cuda.cuda_error() is None
    assert cuda.detect() and device.uuid in capsys.readouterr().out
    with pytest.raises(IndexError, match="no device 99"):
        cuda.select_device(99)


def test_arrays_belong_to_one_device_and_copy_between_devices(run_python):
    source = """
        import threading
        import numpy as np, pytest
        from kernlet import cuda

        @cuda.jit
        def increment(a):
            a[0] += 1

        first = cuda.to_device(np.arange(6))
        with cuda.gpus[1]:
            second = cuda.device_array_like(first)
            second.copy_to_device(first[::-1])
            increment[1, 1](second)
            with pytest.raises(ValueError, match="(?s)0.*1"):
                increment[1, 1](first)
            thread = threading.Thread(target=lambda: print(cuda.gpus.current, cuda.get_current_device().id))
            thread.start()
            thread.join()
            with pytest.raises(RuntimeError, match="Cannot switch"):
                cuda.require_context(cuda.select_device)(0)
        print(cuda.gpus.current.id, second.copy_to_host(), second.gpu_data.context.device.id)
    """
    result = run_python(source, KERNLET_DEVICE="cpu", KERNLET_CPU_DEVICES="2")
    assert result.stdout == "None 0\n0 [6 4 3 2 1 0] 1\n"


def test_after_a_reset_old_kernels_work_and_old_arrays_raise(run_python):
    source = """
        import numpy as np, pytest
        from kernlet import cuda, errors

        @cuda.jit
        def increment(a):
            a[0] += 1

        for reset in cuda.close, cuda.get_current_device().reset:
            old, pinned = cuda.to_device(np.arange(3)), cuda.pinned_array(3, int)
            increment[1, 1](old)
            reset()
            uses = old.copy_to_host, old.__dlpack__, lambda: increment[1, 1](old[:]), lambda: cuda.is_cuda_array(old)
            for use in uses:
                with pytest.raises(errors.CudaDriverError, match="reset"):
                    use()
            pinned[:] = 4
            increment[1, 1](pinned)
            print(pinned)
    """
    assert run_python(source).stdout == "[5 4 4]\n" * 2


def test_fork_works_before_initialisation_and_raises_after(run_python):
    source = """
        import os
        from kernlet import cuda, errors

        def run_in_child():
            if os.fork() == 0:
                try:
                    print(cuda.to_device([7])[0], flush=True)
                except errors.CudaDriverError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()

        run_in_child()
        cuda.to_device([1])
        run_in_child()
    """
    before, after = run_python(source).stdout.split("\n", 1)
    assert before == "7" and "CUDA initialized before forking" in after


def test_without_a_gpu_cpu_fallback_warns_once_and_is_available_is_false(run_python):
    source = """
        from kernlet import cuda
        print(cuda.is_available(), cuda.to_device([1])[0], cuda.to_device([2])[0])
    """
    result = run_python(source, KERNLET_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert result.stdout == "False 1 2\n" and result.stderr.count("running on the CPU") == 1


def test_invalid_device_name_raises_in_is_available(run_python):
    result = run_python("from kernlet import cuda; cuda.is_available()", KERNLET_DEVICE="gpu", status=1)
    assert "ValueError: KERNLET_DEVICE is 'gpu'" in result.stderr


@pytest.mark.parametrize(
    "setting, expected",
    [
        ("FALL_BACK_TO_CPU = 0", "False unsupported"),
        ("DISABLE_CUDA = 1", "False unsupported"),
        ("ENABLE_CUDASIM = 1", "True cpu"),
    ],
)
def test_settings_changed_after_import_select_the_device(run_python, setting, expected):
    source = f"""
        from kernlet import config, cuda, errors
        config.{setting}
        try:
            print(cuda.is_available(), cuda.get_current_device().kind)
        except errors.CudaSupportError:
            print(cuda.is_available(), "unsupported")
    """
    result = run_python(source, KERNLET_DEVICE=None, CUDA_VISIBLE_DEVICES="")
    assert (result.stdout.strip(), result.stderr) == (expected, "")


@pytest.mark.gpu
def test_driver_log_names_the_resolved_entry_points(run_python):
    source = "from kernlet import cuda; cuda.to_device([1.0]).copy_to_host()"
    assert run_python(source).stderr == ""
    log = run_python(source, NUMBA_CUDA_LOG_LEVEL="debug", NUMBA_CUDA_PER_THREAD_DEFAULT_STREAM="1").stderr
    assert "call driver api: cuMemcpyHtoD_v2_ptds\n" in log and "cuMemcpyHtoD_v2\n" not in log
