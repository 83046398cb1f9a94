"""A user's program, which `mypy --strict` and pyright's strict mode must accept, and which also runs.

Both checkers report an unused `type: ignore`, so each one below asserts that its line is rejected.
"""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import kernlet
from kernlet import cuda, errors, extending, float32, int32, njit, void
from kernlet.cuda import libdevice
from kernlet.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

Floats = NDArray[np.float32]


@cuda.jit(device=True)
def square(x: float) -> float:
    return x * x


@cuda.jit(float32(float32), device=True)
def square_plus_one(x: float) -> float:
    return square(x) + 1


@extending.register_jitable
def halve(x: float) -> float:
    return x / 2


@cuda.jit
def sum_blocks(values: Floats, total: Floats, size: cuda.Constant, step: cuda.Constant[int] = 1) -> None:
    tile = cuda.shared.array(size, dtype=float32)
    i = cuda.grid(1)
    tile[cuda.threadIdx.x] = square_plus_one(values[i * step])
    cuda.syncthreads()
    cuda.atomic.add(total, 0, halve(cuda.block.sum(tile[cuda.threadIdx.x])))


@cuda.jit(void(float32[:, ::1], int32), fastmath=True)
def fill_matrix(matrix: Floats, offset: int) -> None:
    i, j = cuda.grid(2)
    if i < matrix.shape[0] and j < matrix.shape[1]:
        matrix[i, j] = libdevice.sqrt(cuda.float2(i, j).x + offset) + cuda.fp16.habs(cuda.float16(0))


@cuda.jit("void(float32[:])", device=True)
def wait_for_grid(values: Floats) -> None:
    cuda.cg.this_grid().sync()


@cuda.jit
def draw(states: Any, out: Floats) -> None:
    out[cuda.grid(1)] = xoroshiro128p_uniform_float32(states, cuda.grid(1))


@njit
def add(a: int, b: int) -> int:
    return a + b


@njit(cache=False)
def add_twice(a: int, b: int) -> int:
    return add(add(a, b), b)


@kernlet.vectorize(["float32(float32)"], target="cuda")
def negate(x: float) -> float:
    return -x


@cuda.vectorize([float32(float32)])
def double(x: float) -> float:
    return 2 * x


@cuda.vectorize
def maximum(a: float, b: float) -> float:
    return max(a, b)


@cuda.guvectorize(["void(float32[:], float32[:])"], "(n)->()")
def sum_rows(row: Floats, out: Floats) -> None:
    out[0] = row.sum()


def check_types(step: cuda.Constant[int]) -> None:
    assert_type(step, int)
    assert_type(cuda.grid(1), int)
    assert_type(cuda.threadIdx.x, int)
    assert_type(square(1.0), float)


def make_mistakes(values: Floats) -> None:
    cuda.synchthreads()  # type: ignore
    cuda.atomic.add(values, 1)  # type: ignore
    cuda.atomic.multiply(values, 0, 1)  # type: ignore
    print(cuda.threadIdx.w)  # type: ignore
    square("text")  # type: ignore
    _, _, _ = cuda.grid(2)  # type: ignore


def main() -> None:
    stream = cuda.stream()
    values, total = cuda.to_device(np.ones(8, np.float32), stream), np.zeros(1, np.float32)
    sum_blocks[2, 4](values, total, size=4)
    assert total[0] == 32
    matrix = cuda.device_array((3, 2), np.float32)
    fill_matrix.forall(matrix.shape)(matrix, 7)
    assert sum_rows(negate(double(matrix))).copy_to_host()[2] == -12
    assert maximum.reduce(values) == 1
    draw[1, 8, stream](create_xoroshiro128p_states(8, seed=1), values)
    try:
        stream.synchronize()
    except errors.CudaAPIError as error:
        print(error.code)
    assert assert_type(add_twice(1, 2), int) == 5


if __name__ == "__main__":
    main()
