"""The examples of tiles, and each path of products. The CPU device emulates the instructions of the GPU's paths."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from kernlet import cuda, float32
from support.tiles import PATHS, assert_same_elements, select_path

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_uses_path(kernel, path, device):
    capability = cuda.get_current_device().compute_capability if device == "cuda" else (9, 0)
    if capability != (9, 0):
        path = "plain" if capability < (8, 0) or path == "plain" else "mma"
    methods = {"plain": ["plain loops"], "mma": ["mma.sync", "cp.async"], "wgmma": ["wgmma", "cp.async"]}
    for method in methods.get(path, ["wgmma", "TMA"]):
        assert method in kernel.explain()


@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_example_passes_its_self_check(name):
    runpy.run_path(EXAMPLES / f"{name}.py")["main"]()


@pytest.mark.parametrize("path", [pytest.param(path, marks=pytest.mark.gpu) for path in PATHS[:-1]] + PATHS[-1:])
def test_attention_example_passes_its_self_check(path, monkeypatch, device):
    select_path(monkeypatch, path)
    example = runpy.run_path(EXAMPLES / "attention.py")
    example["main"]()
    assert_uses_path(example["attention_kernel"], path, device)


@pytest.mark.parametrize("path", PATHS)
def test_matmul_example_is_exact_and_has_no_race(path, monkeypatch, device):
    select_path(monkeypatch, path, "races")
    example = runpy.run_path(EXAMPLES / "matmul.py")
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(70, 200), (200, 24), 24])
    out = np.zeros((70, 24), np.float16)
    for depth in (200, 8):  # More iterations than stages, and fewer.
        left, right = np.ascontiguousarray(a[:, :depth]), b[:depth]
        example["matmul"](left, right, bias, out, shape=(64, 32, 32), threads=128)
        assert_same_elements(out, np.maximum(left.astype(float) @ right + bias, 0), f"{path}, depth {depth}")
    assert_uses_path(example["matmul_kernel"], path, device)


@pytest.mark.parametrize("neighbours", ["rows", "columns"])
def test_neighbouring_blocks_that_share_an_operand_are_exact(neighbours, monkeypatch, device):
    """On a GPU they run in pairs, in which one block may return early, or neither operand may be shared."""
    select_path(monkeypatch, "tma")
    are_rows_adjacent = neighbours == "rows"

    @cuda.jit
    def kernel(a, b, out):
        outer, inner = divmod(cuda.blockIdx.x, 3)
        row, column = (inner * 64, outer * 128) if are_rows_adjacent else (outer * 64, inner * 128)
        if row >= out.shape[0] or column >= out.shape[1]:
            return
        total = cuda.tile.zeros((64, 128), float32)
        for k in range(0, a.shape[1], 16):
            total = cuda.tile.mma(
                cuda.tile.load(a, (row, k), (64, 16)), cuda.tile.load(b, (k, column), (16, 128)), total
            )
        cuda.tile.store(out, (row, column), total)

    rng = np.random.default_rng(0)
    for height, width, depth, block_count in [(150, 264, 136, 10), (70, 136, 120, 6), (150, 264, 8, 9)]:
        a, b = (rng.integers(-3, 4, shape).astype(np.float16) for shape in [(height, depth), (depth, width)])
        out = np.zeros((height, width), np.float32)
        kernel[block_count, 128](a, b, out)
        assert_same_elements(out, a.astype(float) @ b, f"{height} x {width} x {depth}")
    assert_uses_path(kernel, "tma", device)
    assert ("pairs of blocks" in kernel.explain()) == (device == "cuda" and "TMA" in kernel.explain())


def test_wide_fp8_product_adds_each_group_of_columns(monkeypatch, device):
    select_path(monkeypatch, "tma")
    example = runpy.run_path(EXAMPLES / "matmul.py")
    rng = np.random.default_rng(0)
    dtype = pytest.importorskip("ml_dtypes").float8_e4m3fn
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(60, 96), (250, 96)])
    bias, out = np.full(250, 1000, np.float32), np.zeros((60, 250), np.float32)
    example["matmul"](a, b.T, bias, out, shape=(64, 256, 32), threads=128)
    assert_same_elements(out, a.astype(float) @ b.T.astype(float) + bias, "fp8")
    assert_uses_path(example["matmul_kernel"], "tma", device)


def test_raise_ends_a_block_that_has_transfers_in_progress(monkeypatch, device):
    select_path(monkeypatch, "tma")

    @cuda.jit
    def kernel(a, out, failing_thread, indices):
        if cuda.threadIdx.x == failing_thread:
            raise ValueError("one thread")
        total = cuda.tile.zeros((64, 16), float32)
        for k in range(0, a.shape[1], 16):
            total += a[0, indices[k // 16]]
            total = cuda.tile.mma(cuda.tile.load(a, (0, k), (64, 16)), cuda.tile.load(a, (0, k), (16, 16)).T, total)
        cuda.tile.store(out, (0, 0), total)

    a, out = np.ones((64, 128), np.float16), np.zeros((64, 16), np.float32)
    with pytest.raises(ValueError, match="one thread"):
        kernel[1, 128](a, out, 0, np.arange(8))
    with pytest.raises(IndexError, match="index 200 is out of bounds"):
        kernel[1, 128](a, out, 128, np.arange(8) * 100)
    kernel[1, 128](a, out, 128, np.arange(8))
    assert (out == 136).all()
    assert_uses_path(kernel, "tma", device)
