"""Errors after which a GPU's context is unusable, on the fake driver."""

import pytest

KERNEL_FAULTS = [700, 721]
# ECC, NVLink, a contained fault, a destroyed context, MPS, an external device, and a code of some future driver.
OTHER_FAULTS = [214, 220, 226, 709, 810, 911, 999, 1234]

PROGRAM = """
    import faulthandler, sys
    import numpy as np, pytest
    from kernlet import cuda, errors
    from support import fake_driver

    @cuda.jit
    def increment(a):
        a[0] += 1

    for ordinal, result in enumerate(map(int, sys.argv[1:])):
        faulthandler.dump_traceback_later(20, exit=True)
        cuda.select_device(ordinal)
        stream, host = cuda.stream(), np.zeros(1 << 10)
        fake_driver.set_busy(ordinal)
        increment[1, 1, stream](cuda.device_array(4, stream=stream))
        reused = cuda.device_array(4, stream=stream)  # Exporting it polls until the kernel is done with its block.
        fake_driver.set_sticky_error(ordinal, result)
        reused.device_ctypes_pointer
        for wait in stream.synchronize, cuda.synchronize, reused.copy_to_host:
            with pytest.raises(errors.CudaAPIError, match=f"cannot use GPU {ordinal} again") as caught:
                wait()
            assert caught.value.code == result
        print("increment" in str(caught.value))
        cuda.gpus[ordinal].reset()
    cuda.select_device(-1)
    assert cuda.to_device([7])[0] == 7
"""


@pytest.mark.nvrtc
def test_sticky_error_is_reported_and_ends_every_wait(run_on_fake_driver):
    results = KERNEL_FAULTS + OTHER_FAULTS
    process = run_on_fake_driver(PROGRAM, *map(str, results), capabilities=[90] * (len(results) + 1))
    assert process.stdout.split() == [str(result in KERNEL_FAULTS) for result in results]
    assert process.stderr == ""
