"""The softmax of each row, on tiles: python examples/softmax.py"""

import math
from typing import Any

import numpy as np

from kernlet import cuda, float32


@cuda.jit(fastmath=True)
def softmax_kernel(x: Any, out: Any, width: cuda.Constant) -> None:
    row = cuda.tile.load(x, (cuda.blockIdx.x, 0), width, fill=-math.inf).astype(float32)
    weights = np.exp(row - row.max())
    cuda.tile.store(out, (cuda.blockIdx.x, 0), weights * (float32(1) / weights.sum()))


def softmax(x: Any, out: Any) -> None:
    width = 1 << (x.shape[1] - 1).bit_length()  # Rounded up, so that similar widths share one compilation.
    softmax_kernel[x.shape[0], min(max(width // 32, 32), 1024)](x, out, width)


def main() -> None:
    x = np.random.default_rng(0).standard_normal((100, 1000), np.float32)
    out = np.empty_like(x)
    softmax(x, out)
    weights = np.exp(x.astype(float))
    expected = weights / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(out, expected, rtol=1e-5)
    print(f"The largest error is {np.abs(out - expected).max():.1e}")


if __name__ == "__main__":
    main()
