"""The tuner's choice at a first launch, on the fake driver, where a long kernel takes no time."""

PROGRAM = """
    import numpy as np
    from kernlet import cuda

    def sum_products(x, y, out):
        i, j = cuda.grid(2)
        total = np.float32(0)
        for k in range(x.shape[1]):
            total += x[i, k] * y[k, j]
        out[i, j] = total

    for size in 256, 16384:
        kernel, arrays = cuda.jit(sum_products), [cuda.device_array((size, size), np.float32) for _ in range(3)]
        kernel[(size // 16, size // 16), (16, 16)](*arrays)
        print([info["launches"] for info in kernel.overloads[kernel.signatures[0]]._describe_kernels()])
"""


def test_only_a_long_first_launch_runs_a_variant(run_on_fake_driver):
    assert run_on_fake_driver(PROGRAM).stdout.splitlines() == ["[1]", "[0, 1]"]
