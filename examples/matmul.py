"""A matrix product on tiles, with a fused bias and ReLU: python examples/matmul.py"""

from typing import Any

import numpy as np

from kernlet import cuda, float32

GROUP_ROWS = 8  # Blocks that run together cover this many rows of tiles, so that they share operands in the cache.


@cuda.jit
def matmul_kernel(a: Any, b: Any, bias: Any, out: Any, shape: cuda.Constant) -> None:
    height, width, depth = shape
    group, index = divmod(cuda.blockIdx.x, GROUP_ROWS * ((out.shape[1] + width - 1) // width))
    row, column = (group * GROUP_ROWS + index % GROUP_ROWS) * height, index // GROUP_ROWS * width
    if row >= out.shape[0]:
        return
    total = cuda.tile.zeros((height, width), float32)
    for k in range(0, a.shape[1], depth):
        left = cuda.tile.load(a, (row, k), (height, depth))
        right = cuda.tile.load(b, (k, column), (depth, width))
        total = cuda.tile.mma(left, right, total)
    cuda.tile.store(out, (row, column), np.maximum(total + cuda.tile.load(bias, column, width), 0))


def matmul(a: Any, b: Any, bias: Any, out: Any, shape: tuple[int, ...] = (128, 256, 64), threads: int = 256) -> None:
    """out = max(a @ b + bias, 0)"""
    group_count, column_count = -(-out.shape[0] // (GROUP_ROWS * shape[0])), -(-out.shape[1] // shape[1])
    matmul_kernel[group_count * GROUP_ROWS * column_count, threads](a, b, bias, out, shape)


def main() -> None:
    random = np.random.default_rng(0)
    a, b, bias = (random.standard_normal(shape).astype(np.float16) for shape in [(200, 304), (304, 136), 136])
    out = np.empty((200, 136), np.float16)
    matmul(a, b, bias, out, shape=(64, 64, 32), threads=128)
    expected = np.maximum(a.astype(float) @ b.astype(float) + bias, 0)
    np.testing.assert_allclose(out, expected, rtol=1e-3, atol=1e-3)
    print(f"The largest error is {np.abs(out - expected).max():.4f}")


if __name__ == "__main__":
    main()
