"""The launches of operators on a GPU, on the fake driver. tests/frameworks/ runs them through torch and JAX."""

import pytest

pytestmark = pytest.mark.nvrtc


def test_plan_uses_the_given_gpu_and_waits_only_if_the_kernel_can_raise(run_on_fake_driver):
    run_on_fake_driver("""
        import numpy as np
        from kernlet import cuda
        from kernlet.operators import ArraySpec, Declaration
        from support import fake_driver
        from support.operator_kernels import DENSE_LAYER, GATHER, dense_layer, gather

        with cuda.gpus[1]:
            stream, buffers = cuda.stream(), [cuda.to_device(np.ones(16)) for _ in range(3)]
        addresses = [buffer.__cuda_array_interface__["data"][0] for buffer in buffers]
        matrix, values = ArraySpec((4, 4), np.dtype(float)), ArraySpec((16,), np.dtype(float))
        indices = ArraySpec((16,), np.dtype(int))
        fake_driver.set_current_ordinal(0)
        for launch_count, (declaration, arguments, should_wait) in enumerate([
            (Declaration(dense_layer, **DENSE_LAYER), (matrix, matrix, 1.0), False),
            (Declaration(gather, **GATHER), (values, indices), True),
            (Declaration(gather, **GATHER, defer_exceptions=True), (values, indices), False),
        ], 1):
            plan = declaration._plan_forward(arguments).plan
            fake_driver.set_busy(1)
            plan.run(1, stream.__cuda_stream__()[1], *addresses)
            assert stream.query() == should_wait
            assert fake_driver.get_launch_counts() == [0, launch_count]
            assert fake_driver.get_current_ordinal() == 0
        with cuda.gpus[1]:
            assert [buffer.copy_to_host().sum() for buffer in buffers] == [16, 16, 0]
    """)
