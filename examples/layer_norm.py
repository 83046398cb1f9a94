"""Layer normalisation of each row, and its gradients, on tiles: python examples/layer_norm.py"""

from typing import Any

import numpy as np

from kernlet import cuda, float32

EPSILON = 1e-5
ELEMENTS_PER_THREAD = 32
MAX_BACKWARD_BLOCKS = 6 * 132  # Whole waves on an H100. Each block adds its share of the parameters' gradients once.


@cuda.jit(device=True)
def load_row(array: Any, offset: Any, width: cuda.Constant) -> Any:
    return cuda.tile.load(array, offset, width).astype(float32)


@cuda.jit(device=True)
def normalise_row(row: Any) -> Any:
    centred = row - row.sum() / row.size
    scale = 1 / np.sqrt((centred * centred).sum() / row.size + EPSILON)
    return centred * scale, scale


@cuda.jit(promotion="numpy")
def forward_kernel(x: Any, weight: Any, bias: Any, out: Any, width: cuda.Constant) -> None:
    offset = cuda.blockIdx.x, 0
    normalised, _ = normalise_row(load_row(x, offset, width))
    cuda.tile.store(out, offset, normalised * load_row(weight, 0, width) + load_row(bias, 0, width))


@cuda.jit(promotion="numpy")
def backward_kernel(x: Any, weight: Any, out_grad: Any, gradients: Any, width: cuda.Constant) -> None:
    x_grad, weight_grad, bias_grad = gradients
    weight_total = bias_total = cuda.tile.zeros(width, float32)
    for row in range(cuda.blockIdx.x, x.shape[0], cuda.gridDim.x):
        incoming = load_row(out_grad, (row, 0), width)
        normalised, scale = normalise_row(load_row(x, (row, 0), width))
        weighted = incoming * load_row(weight, 0, width)
        correction = (normalised * (weighted * normalised).sum() + weighted.sum()) * (1 / width)
        cuda.tile.store(x_grad, (row, 0), (weighted - correction) * scale)
        weight_total += incoming * normalised
        bias_total += incoming
    cuda.tile.atomic_add(weight_grad, 0, weight_total)
    cuda.tile.atomic_add(bias_grad, 0, bias_total)


def count_threads(width: int) -> int:
    return min(max((1 << (width - 1).bit_length()) // ELEMENTS_PER_THREAD, 32), 1024)


def layer_norm(x: Any, weight: Any, bias: Any, out: Any) -> None:
    forward_kernel[x.shape[0], count_threads(x.shape[1])](x, weight, bias, out, x.shape[1])


def layer_norm_backward(x: Any, weight: Any, out_grad: Any, gradients: tuple[Any, Any, Any]) -> None:
    """Sets the gradient of `x`, and adds to those of the weight and the bias."""
    block_count, thread_count = min(x.shape[0], MAX_BACKWARD_BLOCKS), count_threads(x.shape[1])
    backward_kernel[block_count, thread_count](x, weight, out_grad, gradients, x.shape[1])


def main() -> None:
    random = np.random.default_rng(0)
    x, out_grad = random.standard_normal((2, 50, 200), np.float32)
    weight, bias = random.standard_normal((2, 200), np.float32)
    out, x_grad, weight_grad, bias_grad = (np.zeros_like(array) for array in (x, x, weight, bias))
    layer_norm(x, weight, bias, out)
    layer_norm_backward(x, weight, out_grad, (x_grad, weight_grad, bias_grad))

    def normalise(rows: Any) -> Any:
        return (rows - rows.mean(axis=1, keepdims=True)) / np.sqrt(rows.var(axis=1, keepdims=True) + EPSILON)

    np.testing.assert_allclose(out, normalise(x) * weight + bias, atol=1e-5)
    np.testing.assert_allclose(weight_grad, (out_grad * normalise(x)).sum(axis=0), atol=1e-4)
    np.testing.assert_allclose(bias_grad, out_grad.sum(axis=0), atol=1e-4)
    step = random.standard_normal(x.shape) * 1e-6
    change = ((normalise(x + step) - normalise(x - step)) / 2 * weight * out_grad).sum(axis=1)
    np.testing.assert_allclose((x_grad * step).sum(axis=1), change, atol=1e-10)
    print("The gradients match finite differences")


if __name__ == "__main__":
    main()
