"""Causal attention on tiles, with an online softmax as in FlashAttention: python examples/attention.py"""

import math
from typing import Any

import numpy as np

from kernlet import cuda, float32


@cuda.jit(fastmath=True)
def attention_kernel(q: Any, k: Any, v: Any, out: Any, shape: cuda.Constant) -> None:
    height, width, depth = shape
    row = (cuda.gridDim.x - 1 - cuda.blockIdx.x) * height  # The rows with the most work start first.
    head, batch = cuda.blockIdx.y, cuda.blockIdx.z
    scale = math.log2(math.e) / math.sqrt(depth)
    queries = cuda.tile.load(q, (batch, head, row, 0), (height, depth))
    maximum = cuda.tile.full((height, 1), -math.inf, float32)
    total = cuda.tile.zeros((height, 1), float32)
    result = cuda.tile.zeros((height, depth), float32)
    for column in range(0, row + height, width):
        keys = cuda.tile.load(k, (batch, head, column, 0), (width, depth))
        scores = cuda.tile.mma(queries, keys.T, cuda.tile.zeros((height, width), float32))
        if column + width > row:
            distances = cuda.tile.arange(width) - cuda.tile.arange(height)[:, None]
            scores = np.where(distances <= np.int32(row - column), scores, -math.inf)
        previous, maximum = maximum, np.maximum(maximum, scores.max(axis=1, keepdims=True) * scale)
        weights, decay = np.exp2(scores * scale - maximum), np.exp2(previous - maximum)
        total = total * decay + weights.sum(axis=1, keepdims=True)
        values = cuda.tile.load(v, (batch, head, column, 0), (width, depth))
        result = cuda.tile.mma(weights.astype(v.dtype), values, result * decay)
    cuda.tile.store(out, (batch, head, row, 0), result * (1 / total))


def attention(q: Any, k: Any, v: Any, out: Any, height: int = 128, width: int = 0, threads: int = 256) -> None:
    """Each array has the axes (batch, head, position, feature)."""
    batch_count, head_count, length, depth = q.shape
    width = width or (64 if depth > 64 else 128)  # Two blocks then fit in a multiprocessor.
    attention_kernel[(-(-length // height), head_count, batch_count), threads](q, k, v, out, (height, width, depth))


def main() -> None:
    q, k, v = np.random.default_rng(0).standard_normal((3, 1, 2, 150, 32)).astype(np.float16)
    out = np.empty_like(q)
    attention(q, k, v, out, height=64, width=32, threads=128)
    weights = np.tril(np.exp(q.astype(float) @ k.astype(float).swapaxes(2, 3) / math.sqrt(32)))
    expected = weights / weights.sum(axis=3, keepdims=True) @ v
    np.testing.assert_allclose(out, expected, atol=3e-3)
    print(f"The largest error is {np.abs(out - expected).max():.4f}")


if __name__ == "__main__":
    main()
