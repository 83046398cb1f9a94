"""The errors that the CPU device detects in kernels, and the correct kernels that it must not report."""

import inspect

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source

pytestmark = pytest.mark.cpu


def get_launch_error(error, function, configuration, *arguments):
    with pytest.raises(error) as caught:
        cuda.jit(function)[configuration](*arguments)
        cuda.synchronize()
    return str(caught.value)


def find_line_number(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if text in line)


@pytest.fixture(params=["0", "256", "512"])
def each_simd_width(request, monkeypatch):
    monkeypatch.setenv("KERNLET_CPU_VECTOR_BITS", request.param)


def test_out_of_bounds_error_names_the_array_index_line_and_thread(each_simd_width):
    def copy(source, target):
        x, y = cuda.grid(2)
        target[x, y] = source[x + (x == 21 and y == 13) * 1000, y]

    source = np.ones((32, 32))
    message = get_launch_error(IndexError, copy, ((2, 2), (16, 16)), source, np.zeros_like(source))
    for part in "1021", "source", "(32, 32)", str(find_line_number(copy, "1000")), "tid=[5, 13, 0] ctaid=[1, 0, 0]":
        assert part in message


def test_raise_terminates_only_its_own_thread(each_simd_width):
    def mark(out):
        t = cuda.threadIdx.x
        for step in range(3):
            if t % 5 == step + 1:
                raise ValueError("unlucky")
            out[t] += 1
            cuda.syncthreads()

    out = cuda.to_device(np.zeros(40, np.int32))
    assert "tid=[1, 0, 0]" in get_launch_error(ValueError, mark, (1, 40), out)
    assert out.copy_to_host().tolist() == [3, 0, 1, 2, 3] * 8


def test_barrier_deadlock_is_reported():
    def mix_warp_and_block_barriers():
        if cuda.threadIdx.x == 37:
            cuda.syncthreads()
        cuda.syncwarp()

    def mix_block_and_grid_barriers():
        if cuda.threadIdx.x < 5:
            cuda.syncthreads()
        else:
            cuda.cg.this_grid().sync()

    message = get_launch_error(RuntimeError, mix_warp_and_block_barriers, (2, 64))
    assert "warp operation can never complete: thread 37" in message and "tid=[32, 0, 0]" in message
    assert str(find_line_number(mix_warp_and_block_barriers, "syncwarp")) in message
    assert "barrier can never complete: thread 5" in get_launch_error(
        RuntimeError, mix_block_and_grid_barriers, (2, 64)
    )


def test_sigint_interrupts_every_kind_of_loop(run_python):
    program = """
        import os, signal, threading
        import numpy as np
        from kernlet import cuda

        @cuda.jit
        def loop_forever(cells, loop_kind, count):
            i = cuda.grid(1)
            if loop_kind == 0:
                for k in range(count):
                    cells[i] += k
            while loop_kind == 1:
                cuda.syncthreads()
            while loop_kind == 2 and cuda.atomic.add(cells, 0, 0) >= 0:
                pass
            while loop_kind == 3:
                cuda.cg.this_grid().sync()

        @cuda.jit
        def empty(forever):
            while forever:
                pass

        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts with SIGINT ignored.

        def interrupt():
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                cuda.synchronize()
            except KeyboardInterrupt:
                print("stopped")

        cells = cuda.to_device(np.zeros(64))
        for loop_kind in range(4):
            loop_forever[2, 32](cells, loop_kind, 1 << 60)
            interrupt()
        empty[1 << 30, 64](True)
        interrupt()
        cells[:] = 0
        loop_forever[2, 32](cells, 0, 5)
        print(cells.copy_to_host().sum())
    """
    assert run_python(program).stdout.split() == ["stopped"] * 5 + ["640.0"]


# ---- KERNLET_CHECK=races ----


@pytest.fixture
def race_detection(monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "races")


def test_missing_barrier_is_reported_as_a_race(race_detection):
    def reverse(values):
        tile = cuda.shared.array(64, np.float64)
        t = cuda.threadIdx.x
        tile[t] = values[t]
        cuda.syncthreads()
        other = tile[63 - t]
        tile[t] = other + 1

    message = get_launch_error(RuntimeError, reverse, (1, 64), np.arange(64.0) * 3)
    write_line, read_line = find_line_number(reverse, "other + 1"), find_line_number(reverse, "63 - t")
    assert f"reads tile[31], which line {write_line} wrote in tid=[31, 0, 0] ctaid=[0, 0, 0]" in message
    assert str(read_line) in message and "tid=[32, 0, 0]" in message


def test_races_between_blocks_and_between_warps_are_reported(race_detection):
    def accumulate(values, out):
        out[0] += values[cuda.grid(1)]

    def use_warp_barrier_across_warps(cells):
        t = cuda.threadIdx.x
        cells[t] = t + 1
        cuda.syncwarp()
        cells[64 + t] = cells[t ^ 32]

    def read_during_atomics(counts, out):
        cuda.atomic.add(counts, cuda.threadIdx.x % 4, 1)
        out[cuda.threadIdx.x] = counts[0]

    assert "ctaid=[1, 0, 0]" in get_launch_error(RuntimeError, accumulate, (2, 1), np.ones(2), np.zeros(1))
    assert "data race" in get_launch_error(RuntimeError, use_warp_barrier_across_warps, (1, 64), np.zeros(128, np.int8))
    assert "data race" in get_launch_error(
        RuntimeError, read_during_atomics, (1, 8), np.zeros(4, np.int32), np.zeros(8)
    )


def test_uninitialised_reads_are_reported(run_python):
    program = """
        import numpy as np
        from kernlet import cuda

        @cuda.jit
        def read(case, array, out):
            shared, local = cuda.shared.array(16, array.dtype), cuda.local.array(16, array.dtype)
            shared[0] = local[0] = array[0] = 1
            index = 8 * (case % 2)
            out[0] = shared[index] if case < 2 else local[index] if case < 4 else array[index]

        for dtype in np.uint8, np.float32, np.float64:
            for case in range(6):
                try:
                    read[1, 1](case, cuda.device_array(16, dtype), out := np.zeros(1))
                    print(out[0])
                except RuntimeError as error:
                    print("which nothing has written" in str(error))
    """
    assert run_python(program, KERNLET_CHECK="races").stdout.split() == ["1.0", "True"] * 9


def test_synchronised_accesses_are_not_reported_as_races(race_detection):
    @cuda.jit
    def sum_blocks(values, partial_sums, tickets, results):
        tile, local = cuda.shared.array(32, np.int64), cuda.local.array(1, np.int64)
        t = cuda.threadIdx.x
        local[0] = tile[t] = values[cuda.grid(1)]
        results[0] = 1
        if local[0] > results[1]:
            cuda.atomic.max(results, 1, local[0])
        step = 16
        while step:
            cuda.syncwarp()
            if t < step:
                tile[t] += tile[t + step]
            step //= 2
        if t == 0:
            partial_sums[cuda.blockIdx.x] = tile[0]
            cuda.threadfence()
            if cuda.atomic.add(tickets, 0, 1) == cuda.gridDim.x - 1:
                results[2] = partial_sums[0] + partial_sums[1] + partial_sums[2]

    results = np.zeros(3, np.int64)
    sum_blocks[3, 32](np.arange(96), cuda.device_array(3, np.int64), np.zeros(1, np.int32), results)
    assert results.tolist() == [1, 95, 95 * 48]


@pytest.mark.parametrize("line_count", [320, 1600])
def test_very_long_kernel_with_bounds_checks_is_correct(line_count):
    terms = "".join(f"    x = x * 3 + a[(i + {line}) & 63] - a[-{line % 60} - i]\n" for line in range(line_count))
    source = f"def kernel(a, out):\n    i, x = cuda.grid(1), 0\n{terms}    cuda.syncthreads()\n    out[i] = x\n"
    a, out, i = np.arange(64) ** 2, np.zeros(4, np.int64), np.arange(4)
    cuda.jit(execute_source(source, cuda=cuda)["kernel"])[1, 4](a, out)
    expected = 0
    for line in range(line_count):
        expected = expected * 3 + a[(i + line) & 63] - a[-(line % 60) - i]
    assert out.tolist() == expected.tolist()


@pytest.mark.cpu
@pytest.mark.parametrize("term", ["values[0]", "out[count % values.size]", "values[indices[index]] * values[0]"])
def test_loads_are_not_hoisted_above_their_bounds_checks(term):
    source = "def kernel(values, indices, out, count):\n    total = 0.0\n    for index in range(count):\n"
    scope = {}
    exec(f"{source}        total += values[index] - {term}\n    out[0] = total", scope)
    with pytest.raises(IndexError, match="of values"):
        cuda.jit(scope["kernel"])[1, 1](cuda.to_device(np.ones(0)), np.zeros(5, int), np.ones(1), 5)


@pytest.mark.cpu
def test_race_report_names_the_array_and_the_index(run_python):
    program = """
        import numpy as np
        from kernlet import cuda

        @cuda.jit
        def write_argument(first, grids):
            grids[1][2, 1] = first[0] + cuda.grid(1)

        @cuda.jit
        def write_dynamic(first, grids):
            cuda.shared.array(0, np.float32)[5] = cuda.grid(1)

        grid = cuda.to_device(np.zeros((4, 6))).T[::-1, ::2]
        for kernel in write_argument, write_dynamic:
            try:
                kernel[1, 2, 0, 64](np.ones(1), (cuda.to_device(np.zeros((1, 1))), grid[::-1]))
            except RuntimeError as error:
                print(error)
    """
    output = run_python(program, KERNLET_CHECK="races").stdout
    assert "writes grids[1][2, 1], which line 7 wrote" in output and "writes dynamic shared memory[5]," in output
