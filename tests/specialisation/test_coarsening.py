"""What thread coarsening must preserve, and when it must not apply. Its results are tested in fuzz/."""

import numpy as np
import pytest

from kernlet import cuda, errors
from support.checks import enable_checks


@pytest.fixture(autouse=True)
def force_variants(monkeypatch):
    enable_checks(monkeypatch, "gpu-passes", "variants")


def multiply(a, b, c):
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def test_a_staged_product_has_the_bits_of_the_unoptimised_kernel():
    random = np.random.default_rng(0)
    a, b = random.random((260, 150), np.float32), random.random((150, 520), np.float32)
    expected, actual = np.zeros((2, 260, 520), np.float32)
    cuda.jit(multiply, opt=False)[(17, 33), (16, 16)](a, b, expected)
    kernel = cuda.jit(multiply)
    kernel[(17, 33), (16, 16)](a, b, actual)
    assert "in shared memory" in kernel.explain()
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_allclose(actual, a @ b, 1e-5)


@pytest.mark.parametrize("candidate", [0, 1, 4001])
def test_patches_of_a_volume_match_numpy(candidate, monkeypatch):
    monkeypatch.setenv("KERNLET_CANDIDATE", str(candidate))

    @cuda.jit
    def add_neighbours(u, out):
        i, j, k = cuda.grid(3)
        if 1 <= i < u.shape[0] - 1 and 1 <= j < u.shape[1] - 1 and k < u.shape[2]:
            out[i, j, k] = u[i - 1, j, k] + 2 * u[i + 1, j, k] + 3 * u[i, j - 1, k] + u[i, j + 1, k]

    u = np.random.default_rng(0).integers(0, 100, (91, 70, 132), np.int32)
    out, expected = np.zeros_like(u), np.zeros_like(u)
    expected[1:-1, 1:-1] = u[:-2, 1:-1] + 2 * u[2:, 1:-1] + 3 * u[1:-1, :-2] + u[1:-1, 2:]
    add_neighbours[(12, 9, 17), (8, 8, 8)](u, out)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.gpu
def test_a_coarsened_thread_reports_its_own_indices():
    @cuda.jit
    def gather(values, indices, out):
        i, j = cuda.grid(2)
        out[i, j] = values[indices[i, j]]

    indices = np.zeros((256, 480), np.int32)
    indices[37, 21] = 5
    with pytest.raises(IndexError, match=r"tid=\[5, 5, 0\] ctaid=\[2, 1, 0\]"):
        gather[(16, 30), (16, 16)](np.zeros(5), indices, np.zeros((256, 480)))
    assert "logical threads" in gather.explain()


def test_dependent_iterations_of_a_grid_stride_loop_stay_in_one_thread():
    @cuda.jit
    def accumulate(values):
        for i in range(cuda.grid(1), values.size - 64, cuda.gridsize(1)):
            values[i + 64] += values[i]

    values = np.ones(64 * 50, np.int32)
    accumulate[2, 32](values)
    assert "grid-stride" not in accumulate.explain()
    np.testing.assert_array_equal(values, np.arange(1, 51).repeat(64))


def test_other_threads_complete_after_a_raise():
    @cuda.jit
    def double_positive(values):
        i = cuda.grid(1)
        if values[i] < 0:
            raise ValueError("negative")
        values[i] *= 2

    host = np.arange(4096)
    host[8] = -1
    values = cuda.to_device(host)
    with pytest.raises(ValueError, match="negative"):
        double_positive[64, 64](values)
        cuda.synchronize()
    assert "not coarsened, because the kernel has a raise" in double_positive.explain()
    np.testing.assert_array_equal(values.copy_to_host(), np.where(host < 0, host, 2 * host))


def make_increment():
    @cuda.jit
    def increment(values):
        values[cuda.grid(1)] += 1

    return increment


def test_an_invalid_launch_is_rejected_although_a_variant_matches_it():
    increment, values = make_increment(), cuda.to_device(np.zeros(4096))
    increment[128, 32](values)
    with pytest.raises(errors.CudaAPIError):
        increment[(128, 0), 32](values)
    assert (values.copy_to_host() == 1).all()


def test_a_graph_replays_a_variant_with_its_geometry():
    increment, values = make_increment(), cuda.to_device(np.zeros(4096))
    increment[4096, 1](values)
    with cuda.graph() as graph:
        increment[4096, 1](values)
    graph.launch()
    graph.launch()
    assert "logical threads" in increment.explain() and (values.copy_to_host() == 3).all()
