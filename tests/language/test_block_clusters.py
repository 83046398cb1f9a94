"""Thread-block clusters: their indices, their barrier, and each other's shared memory."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet
from kernlet import cuda, errors
from support.language import get_compile_error

BLOCK_SIZE = 64


@pytest.fixture(autouse=True)
def require_clusters():
    if not cuda.get_current_device().CLUSTER_LAUNCH:
        pytest.skip("needs compute capability 9.0")


@cuda.jit
def describe_cluster(out):
    cluster = cuda.cg.this_cluster()
    row = out[cuda.blockIdx.x, cuda.blockIdx.y, cuda.blockIdx.z]
    if cuda.threadIdx.x == 3:
        row[:] = (cluster.block_rank(), cluster.num_blocks()) + cluster.block_index() + cluster.dim_blocks()


@pytest.mark.parametrize("cluster", [None, 1, 4, (2, 3), (1, 3, 2), (2, 1, 4)], ids=str)
def test_indices_follow_the_cluster_shape(cluster):
    grid, shape = (4, 6, 4), (*np.atleast_1d(cluster or 1), 1, 1)[:3]
    launcher, out = describe_cluster[grid, 5, 0, 0, cluster], np.zeros((*grid, 8), int)
    assert launcher.cluster == (cluster and shape)
    launcher(out)
    for index in np.ndindex(grid):
        position = np.mod(index, shape)
        rank = np.ravel_multi_index(position, shape, order="F")
        assert out[index].tolist() == [rank, math.prod(shape), *position, *shape]


LOAD, STORE, ADD = range(3)


@cuda.jit
def run_steps(steps, values):
    """In each step, every thread accesses one element of another block, or of its own."""
    cluster, i = cuda.cg.this_cluster(), cuda.threadIdx.x
    source, target = cuda.shared.array(BLOCK_SIZE, np.int32), cuda.shared.array(0, np.int32)[1:]
    source[i] = target[i] = values[cuda.blockIdx.x, i]
    for kind, rank_shift, rank_stride, index_shift in steps:
        cluster.sync()
        rank = (cluster.block_rank() + rank_shift + rank_stride * i) % cluster.num_blocks()
        index = (i + index_shift) % BLOCK_SIZE
        if kind == LOAD:
            target[i] = cluster.map_shared_rank(source, rank)[index]
        elif kind == STORE:
            cluster.map_shared_rank(target, rank)[index] = source[i]
        else:
            cuda.atomic.add(cluster.map_shared_rank(target, rank), index // 4, source[i])
        cluster.sync()
        source[i] = (target[i] * 3 + 1) % 1009
    values[cuda.blockIdx.x, i] = source[i]


def run_steps_in_numpy(steps, values, cluster_size):
    source = values.reshape(-1, cluster_size, BLOCK_SIZE).copy()
    target, (ranks, threads) = source.copy(), np.indices((cluster_size, BLOCK_SIZE))
    for kind, rank_shift, rank_stride, index_shift in steps:
        rank, index = (ranks + rank_shift + rank_stride * threads) % cluster_size, (threads + index_shift) % BLOCK_SIZE
        if kind == LOAD:
            target = source[:, rank, index]
        elif kind == STORE:
            target[:, rank, index] = source
        else:
            np.add.at(target, (slice(None), rank, index // 4), source)
        source = (target * 3 + 1) % 1009
    return source.reshape(values.shape)


def assert_seeded_steps_match_numpy(kernel, seed_count):
    for seed in range(seed_count):
        random, cluster_size = np.random.default_rng(seed), seed % 8 + 1
        steps = random.integers(0, (3, 8, 3, BLOCK_SIZE), (10, 4))
        values = random.integers(0, 1000, (cluster_size * random.integers(1, 40), BLOCK_SIZE), np.int32)
        expected = run_steps_in_numpy(steps, values, cluster_size)
        kernel[len(values), BLOCK_SIZE, 0, 4 * BLOCK_SIZE + 4, cluster_size](steps, values)
        assert_array_equal(values, expected, f"seed {seed}")


def test_seeded_accesses_to_other_blocks_match_numpy():
    assert_seeded_steps_match_numpy(run_steps, 32)


@pytest.mark.cpu
@pytest.mark.parametrize("checks", ["races", "gpu-passes,variants"])
def test_seeded_accesses_pass_the_checks(monkeypatch, checks):
    monkeypatch.setenv("KERNLET_CHECK", checks)
    assert_seeded_steps_match_numpy(cuda.jit(run_steps.py_func), 8)


def test_graphs_and_pickles_keep_the_cluster():
    out = cuda.to_device(np.zeros((4, 1, 1, 8), int))
    launcher = pickle.loads(pickle.dumps(describe_cluster[4, 5, None, None, 2]))
    with cuda.graph() as graph:
        launcher(out)
    graph.launch()
    assert out.copy_to_host()[:, 0, 0, :2].tolist() == [[0, 2], [1, 2]] * 2


def test_a_launch_with_clusters_never_runs_a_variant(monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "gpu-passes,variants")

    @cuda.jit
    def increment(values):
        values[cuda.grid(1)] += 1

    values = cuda.to_device(np.zeros(96 * 8))
    for cluster in None, 3, 3:
        increment[96, 8, 0, 0, cluster](values)
    (overload,) = increment.overloads.values()
    assert [info["launches"] for info in overload._describe_kernels()] == [2, 1]
    assert (values.copy_to_host() == 3).all()


@pytest.mark.parametrize(
    ("grid", "cluster", "error", "message"),
    [
        (6, 4, errors.CudaAPIError, "x size is 6, which is not a multiple of the cluster's, 4"),
        ((4, 4), (4, 4), errors.CudaAPIError, "a cluster has 16 blocks, but .* allows 8"),
        (4, 2**40, errors.CudaAPIError, "must be from 1 to 8"),
        (4, (2, 0), ValueError, "positive sizes"),
        (4, 2.0, TypeError, "cluster must be a sequence of integers"),
    ],
)
def test_invalid_clusters_are_rejected(grid, cluster, error, message):
    with pytest.raises(error, match=message):
        describe_cluster[grid, 5, 0, 0, cluster](np.zeros((4, 6, 4, 8), int))


def test_conflicting_features_are_rejected():
    def use_grid():
        cuda.cg.this_grid().sync()

    def use_both():
        cuda.cg.this_grid().sync()
        cuda.cg.this_cluster()

    assert "cannot use both" in get_compile_error(use_both)
    with pytest.raises(errors.CudaAPIError, match="cooperative grid cannot have clusters"):
        cuda.jit(use_grid)[2, 1, 0, 0, 2]()
    with pytest.raises(ValueError, match="launch_bounds allows 2"):
        cuda.jit(launch_bounds=(32, 1, 2))(lambda: None)[4, 1, 0, 0, 4]()
    with pytest.raises(errors.NumbaError, match="has no cluster"):
        kernlet.njit(lambda: cuda.cg.this_cluster().block_rank())()


@pytest.mark.cpu
@pytest.mark.parametrize("has_barrier", [False, True])
def test_race_checks_cover_other_blocks(monkeypatch, has_barrier):
    monkeypatch.setenv("KERNLET_CHECK", "races")

    @cuda.jit
    def exchange(out):
        cluster, tile = cuda.cg.this_cluster(), cuda.shared.array(4, np.int32)
        tile[2] = cuda.blockIdx.x
        if has_barrier:
            cluster.sync()
        else:
            cuda.syncthreads()
        out[cuda.blockIdx.x] = cluster.map_shared_rank(tile, 1 - cluster.block_rank())[2]
        cluster.sync()
        out[cuda.blockIdx.x + 4] = out[(cuda.blockIdx.x + 2) % 4]  # Another cluster wrote that.

    element = "out" if has_barrier else r"tile\[2\], which line \d+ wrote in tid=\[0, 0, 0\] ctaid=\[1, 0, 0\]"
    with pytest.raises(RuntimeError, match=f"data race: this line \\w+ {element}"):
        exchange[4, 1, 0, 0, 2](np.full(8, -1))


# ---- Threads and blocks that end early ----


@cuda.jit
def gather_from_finished_blocks(out, ranks, maps_argument):
    cluster, i = cuda.cg.this_cluster(), cuda.threadIdx.x
    tile = cuda.shared.array(BLOCK_SIZE, np.int64)
    tile[i] = cuda.grid(1)
    cluster.sync()
    rank = ranks[cluster.block_rank()]
    remote = cluster.map_shared_rank(out[0] if maps_argument else tile, rank)
    if cluster.block_rank() > 0 or i >= 40:
        return
    for _ in range(3):
        cuda.nanosleep(20_000)
        cluster.sync()
    out[cuda.blockIdx.x // 4, i] = remote[i]


def test_shared_memory_outlives_its_block():
    out = np.zeros((3, 40), np.int64)
    gather_from_finished_blocks[12, BLOCK_SIZE, 0, 0, 4](out, np.array([3, 0, 0, 0]), False)
    assert_array_equal(out, (4 * np.arange(3)[:, None] + 3) * BLOCK_SIZE + np.arange(40))


def test_a_block_that_raises_does_not_block_its_cluster():
    launcher, out = gather_from_finished_blocks[4, BLOCK_SIZE, 0, 0, 4], np.zeros((3, 40), np.int64)
    for rank in 4, -1:
        with pytest.raises(IndexError, match=f"rank {rank} is out of bounds for a cluster of 4 blocks"):
            launcher(out, np.array([3, 0, 0, rank]), False)
    with pytest.raises(ValueError, match="needs an array in this block's shared memory"):
        launcher(out, np.zeros(4, int), True)


def test_a_block_can_spin_on_a_flag_that_a_later_block_sets():
    @cuda.jit
    def count_down(order):
        cluster, turn = cuda.cg.this_cluster(), cuda.shared.array(1, np.int32)
        turn[0] = 3
        cluster.sync()
        first_turn = cluster.map_shared_rank(turn, 0)
        while cuda.atomic.add(first_turn, 0, 0) != cluster.block_rank():
            pass
        order[cuda.blockIdx.x] = cuda.atomic.add(first_turn, 0, -1)

    order = np.zeros(12, int)
    count_down[12, 1, 0, 0, 4](order)
    assert order.tolist() == [0, 1, 2, 3] * 3
