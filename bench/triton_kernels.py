"""Triton's versions of the examples of tiles. A function that takes a `config` is tuned over its list of them."""

import math

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

# The tile's height, width and depth in bytes, the warps, the stages, and whether it uses TMA.
MATMUL_CONFIGS = [(128, 256, 128, 8, 3, False), (128, 256, 128, 8, 4, True)]
SMALL_MATMUL_CONFIG = (64, 64, 128, 4, 3, False)
ATTENTION_CONFIGS = [(128, 64, 8, 3), (128, 128, 8, 2)]  # The tile's height and width, the warps and the stages.


@triton.jit
def matmul_kernel(
    a, b, bias, out, m, n, k, b_k_stride, b_n_stride,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr, USES_TMA: tl.constexpr, IS_B_T: tl.constexpr,
):  # fmt: skip
    group_size = 8 * tl.cdiv(n, WIDTH)
    index = tl.program_id(0) % group_size
    row, column = (tl.program_id(0) // group_size * 8 + index % 8) * HEIGHT, index // 8 * WIDTH
    if row >= m:
        return
    rows, columns, steps = row + tl.arange(0, HEIGHT), column + tl.arange(0, WIDTH), tl.arange(0, DEPTH)
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for start in range(0, k, DEPTH):
        if USES_TMA:
            left = a.load([row, start])
            if IS_B_T:
                right = b.load([column, start]).T
            else:
                right = b.load([start, column])
        else:
            depths = start + steps
            left = tl.load(a + (rows % m)[:, None] * k + depths[None, :], depths[None, :] < k, 0.0)
            right_addresses = b + depths[:, None] * b_k_stride + (columns % n)[None, :] * b_n_stride
            right = tl.load(right_addresses, depths[:, None] < k, 0.0)
        total = tl.dot(left, right, total)
    total = tl.maximum(total + tl.load(bias + columns, columns < n)[None, :], 0.0)
    tl.store(out + rows[:, None] * n + columns[None, :], total, (rows[:, None] < m) & (columns[None, :] < n))


def matmul(a, b, bias, out, config, kernel=matmul_kernel):
    height, width, depth_size, warp_count, stage_count, uses_tma = config
    (m, k), n, depth, b_strides = a.shape, b.shape[1], depth_size // a.element_size(), b.stride()
    is_b_transposed = b_strides[0] == 1
    if uses_tma:
        a = TensorDescriptor.from_tensor(a, [height, depth])
        b = TensorDescriptor.from_tensor(*((b.T, [width, depth]) if is_b_transposed else (b, [depth, width])))
    kernel[(-(-m // (8 * height)) * 8 * -(-n // width),)](
        a, b, bias, out, m, n, k, *b_strides, height, width, depth, uses_tma, is_b_transposed,
        num_warps=warp_count, num_stages=stage_count,
    )  # fmt: skip


@triton.jit
def attend_columns(
    state, queries, k, v, row, start, stop, scale,
    HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr, IS_MASKED: tl.constexpr,
):  # fmt: skip
    maximum, total, result = state
    offsets = tl.arange(0, WIDTH)[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    for column in range(start, stop, WIDTH):
        scores = tl.dot(queries, tl.load(k + column * DEPTH + offsets).T)
        if IS_MASKED:
            is_visible = column + tl.arange(0, WIDTH)[None, :] <= row + tl.arange(0, HEIGHT)[:, None]
            scores = tl.where(is_visible, scores, -float("inf"))
        new_maximum = tl.maximum(maximum, tl.max(scores, 1) * scale)
        weights, decay = tl.exp2(scores * scale - new_maximum[:, None]), tl.exp2(maximum - new_maximum)
        total, maximum = total * decay + tl.sum(weights, 1), new_maximum
        values = tl.load(v + column * DEPTH + offsets)
        result = tl.dot(weights.to(values.dtype), values, result * decay[:, None])
    return maximum, total, result


@triton.jit
def attention_kernel(q, k, v, out, length, scale, HEIGHT: tl.constexpr, WIDTH: tl.constexpr, DEPTH: tl.constexpr):
    row, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * HEIGHT, tl.program_id(1) * length * DEPTH
    offsets = head + (row + tl.arange(0, HEIGHT))[:, None] * DEPTH + tl.arange(0, DEPTH)[None, :]
    queries, zeros = tl.load(q + offsets), tl.zeros((HEIGHT,), tl.float32)
    state = zeros - float("inf"), zeros, tl.zeros((HEIGHT, DEPTH), tl.float32)
    k, v = k + head, v + head
    state = attend_columns(state, queries, k, v, row, 0, row, scale, HEIGHT, WIDTH, DEPTH, False)
    state = attend_columns(state, queries, k, v, row, row, row + HEIGHT, scale, HEIGHT, WIDTH, DEPTH, True)
    tl.store(out + offsets, state[2] / state[1][:, None])


def attention(q, k, v, out, config):
    """The length must be a multiple of the tile's height."""
    (batch_count, head_count, length, depth), (height, width, warp_count, stage_count) = q.shape, config
    attention_kernel[length // height, batch_count * head_count](
        q, k, v, out, length, math.log2(math.e) / math.sqrt(depth), height, width, depth,
        num_warps=warp_count, num_stages=stage_count,
    )  # fmt: skip


@triton.jit
def softmax_kernel(x, out, width, SIZE: tl.constexpr):
    columns = tl.arange(0, SIZE)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, columns < width, -float("inf")).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(out + offsets, weights * (1 / tl.sum(weights, 0)), columns < width)


@triton.jit
def normalise_row(x, is_inside, width):
    row = tl.load(x, is_inside, 0.0).to(tl.float32)
    centred = tl.where(is_inside, row - tl.sum(row, 0) / width, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / width + 1e-5)
    return centred * scale, scale


@triton.jit
def layer_norm_kernel(x, weight, bias, out, width, SIZE: tl.constexpr):
    columns = tl.arange(0, SIZE)
    offsets, is_inside = tl.program_id(0) * width + columns, columns < width
    normalised, _ = normalise_row(x + offsets, is_inside, width)
    result = normalised * tl.load(weight + columns, is_inside) + tl.load(bias + columns, is_inside)
    tl.store(out + offsets, result, is_inside)


@triton.jit
def backward_kernel(x, weight, out_grad, x_grad, weight_grad, bias_grad, height, width, SIZE: tl.constexpr):
    columns = tl.arange(0, SIZE)
    is_inside = columns < width
    weight_total, bias_total = tl.zeros((SIZE,), tl.float32), tl.zeros((SIZE,), tl.float32)
    for row in range(tl.program_id(0), height, tl.num_programs(0)):
        offsets = row * width + columns
        incoming = tl.load(out_grad + offsets, is_inside, 0.0).to(tl.float32)
        normalised, scale = normalise_row(x + offsets, is_inside, width)
        weighted = incoming * tl.load(weight + columns, is_inside, 0.0)
        correction = (normalised * tl.sum(weighted * normalised, 0) + tl.sum(weighted, 0)) / width
        tl.store(x_grad + offsets, (weighted - correction) * scale, is_inside)
        weight_total += incoming * normalised
        bias_total += incoming
    tl.atomic_add(weight_grad + columns, weight_total, is_inside, sem="relaxed")
    tl.atomic_add(bias_grad + columns, bias_total, is_inside, sem="relaxed")


def launch_rows(kernel, block_count, width, elements_per_warp, *arguments):
    size = 1 << (width - 1).bit_length()
    kernel[(block_count,)](*arguments, width, size, num_warps=min(max(size // elements_per_warp, 1), 32))


def softmax(x, out):
    launch_rows(softmax_kernel, *x.shape, 1024, x, out)


def layer_norm(x, weight, bias, out):
    launch_rows(layer_norm_kernel, *x.shape, 1024, x, weight, bias, out)


def layer_norm_backward(x, weight, out_grad, gradients):
    launch_rows(backward_kernel, min(x.shape[0], 1024), x.shape[1], 256, x, weight, out_grad, *gradients, x.shape[0])
