"""cuda.autotune and cuda.time_launch."""

import gc
import os
import pickle
import threading
import weakref

import numpy as np
import pytest

from kernlet import cuda, errors

# A few milliseconds, or more. One thread of a GPU is slower than a core, and its timings have less noise.
SLOW_STEP_COUNT = 5_000_000 if os.environ["KERNLET_DEVICE"] == "cpu" else 200_000
LAUNCHES_PER_CONFIG = 5


def record_config(log, step_count, tag: cuda.Constant):
    """Appends its tag, block size and grid size to `log`, whose first row has the length and a checksum."""
    if cuda.grid(1) == 0:
        state = log[0, 1]
        for _ in range(step_count):
            state = (state * state >> 3) + 12345
        log[0, 0] += 1
        log[0, 1] = state
        log[log[0, 0]] = tag, cuda.blockDim.x, cuda.gridDim.x


def make_config(tag, is_slow, block=32, **keywords):
    return cuda.Config({"tag": tag, "step_count": SLOW_STEP_COUNT * is_slow}, block=block, **keywords)


def get_grid(log, block):
    return len(log) // block + 1


def make_kernel(*configs, function=record_config):
    return cuda.autotune(configs, get_grid)(cuda.jit(cache=False)(function))


def make_log(length=64):
    return cuda.zeros((length, 3), np.int64)


def read_log(log):
    rows = log.copy_to_host()
    return [tuple(row) for row in rows[1 : rows[0, 0] + 1].tolist()]


def launch_and_wait(kernel, log, count):
    for _ in range(count):
        kernel(log)
        cuda.synchronize()


def test_each_call_runs_one_config_and_the_fastest_wins():
    kernel, log = (
        make_kernel(make_config(0, True), make_config(1, False, block=8), make_config(0, True, 64)),
        make_log(),
    )
    launch_and_wait(kernel, log, 3 * LAUNCHES_PER_CONFIG)
    assert kernel.best_config is None
    launch_and_wait(kernel, log, 2)
    rows = [(0, 32, 3), (1, 8, 9), (0, 64, 2)]
    assert read_log(log) == rows + 2 * (rows + rows[::-1]) + 2 * [rows[1]]
    assert kernel.best_config is kernel.configs[1]

    # Similar sizes share the winner and get their own grid. Other sizes are tuned again.
    for length, expected in (40, (1, 8, 6)), (65, (0, 32, 3)):
        log = make_log(length)
        kernel.configure(stream=cuda.stream())(log=log)
        assert read_log(log) == [expected] and (kernel.best_config is None) == (length > 64)


def test_a_later_process_starts_with_the_winner(run_python, tmp_path):
    program = """
        import sys
        import numpy as np
        from kernlet import cuda

        OFFSET = int(sys.argv[2])

        @cuda.autotune([cuda.Config({"count": count}, block=1) for count in (int(sys.argv[3]), 1)], lambda: 1)
        @cuda.jit
        def kernel(out, count):
            out[0] = state = count
            for _ in range(count):
                state = (state * state >> 3) + OFFSET
            out[1] = state

        out = np.zeros(2, np.int64)
        for _ in range(int(sys.argv[1])):
            kernel(out)
        print(out[0], kernel.best_config is not None)
    """
    runs = [
        (launch_count, offset, str(SLOW_STEP_COUNT)) for launch_count, offset in [("11", "5"), ("1", "5"), ("1", "7")]
    ]
    outputs = [run_python(program, *run, KERNLET_CACHE_DIR=str(tmp_path), KERNLET_CHECK=None).stdout for run in runs]
    assert outputs == ["1 True\n", "1 True\n", f"{SLOW_STEP_COUNT} False\n"]


def test_configs_that_cannot_run_are_dropped_with_a_warning():
    def allocate_and_record(log, step_count, tag: cuda.Constant):
        tile = cuda.shared.array(tag, np.int64)
        tile[0] = tag
        cuda.syncthreads()
        if cuda.grid(1) == 0:
            log[0, 0] += 1
            log[log[0, 0], 0] = tile[0]

    configs = [make_config(-1, False), make_config(2, False, block=2048), make_config(2, False)]
    kernel, log = make_kernel(*configs, function=allocate_and_record), make_log()
    with pytest.warns(errors.NumbaWarning, match="cannot run with Config") as caught:
        launch_and_wait(kernel, log, 4)
    messages = [str(each.message) for each in caught if "cannot run" in str(each.message)]
    assert len(messages) == 2 and "array length <= 0" in messages[0] and "2048" in messages[1]
    assert read_log(log) == [(2, 0, 0)] * 4 and kernel.best_config is configs[2]
    with pytest.raises(ValueError, match="array length <= 0"):
        make_kernel(*configs[:2], function=allocate_and_record)(log)


def test_errors_of_a_call_do_not_drop_or_repeat_a_config():
    kernel, log = make_kernel(make_config(0, False), make_config(1, False)), np.zeros((64, 3), np.int64)
    with pytest.raises(errors.TypingError):
        kernel([1])
    with pytest.raises(TypeError, match="multiple values for argument 'tag'"):
        kernel(log, tag=3)
    log[0, 0] = 64
    device_log = cuda.to_device(log)
    with pytest.raises(IndexError):
        launch_and_wait(kernel, device_log, 1)
    assert device_log[0, 0] == 65
    log[0, 0] = 0
    launch_and_wait(kernel, log, 2)
    assert log[:3, 0].tolist() == [2, 1, 0]


def test_grid_gets_scalars_defaults_and_array_descriptions():
    calls = []

    def get_checked_grid(out, count, scale, width):
        calls.append((out.shape, out.size, out.ndim, out.dtype, len(out), count, scale, width))
        return count, width

    @cuda.autotune([cuda.Config({"width": 2}, block=1)], get_checked_grid)
    @cuda.jit
    def store_grid(out, count, unused, width, scale=10):
        out[:] = cuda.gridDim.x * scale, cuda.gridDim.y

    out = np.zeros(2, np.int32)
    for count, unused in (3, 0), (3, 1), (4, 1):
        store_grid(out, count, unused)
        assert out.tolist() == [10 * count, 2]
    assert calls == [((2,), 2, 1, np.int32, 2, count, 10, 2) for count in (3, 4)]


@pytest.mark.threads
def test_graphs_threads_and_pickles():
    kernel, log = make_kernel(make_config(0, False), make_config(1, False)), make_log()
    with cuda.graph() as graph:
        kernel(log)
        kernel(log)
    graph.launch()
    pickle.loads(pickle.dumps(kernel))(log)
    assert [tag for tag, _, _ in read_log(log)] == [0, 0, 0]

    logs = [make_log() for _ in range(4)]
    threads = [threading.Thread(target=launch_and_wait, args=(kernel, log, 20)) for log in logs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [len(read_log(log)) for log in logs] == [20] * 4

    reference = weakref.ref(kernel.kernel)
    del kernel
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("configs", "keywords", "error", "message"),
    [
        ([], {}, ValueError, "from 1 to 256 items"),
        ([{"tag": 1}], {}, TypeError, "must be a cuda.Config"),
        ([make_config(0, False), cuda.Config(block=1)], {}, ValueError, "must set the same parameters"),
        ([cuda.Config({"size": 1}, block=1)], {}, TypeError, "a config names 'size'"),
        ([cuda.Config(block=1.5)], {}, TypeError, "blockdim must be"),
        ([cuda.Config(block=1)], {"grid": lambda meta: 1}, TypeError, "grid names 'meta'"),
        ([cuda.Config(block=1)], {"key": ["n"]}, TypeError, "key names 'n'"),
    ],
)
def test_invalid_decorations_are_rejected(configs, keywords, error, message):
    with pytest.raises(error, match=message):
        cuda.autotune(configs, **{"grid": get_grid} | keywords)(cuda.jit(record_config))


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="put it above @cuda.jit"):
        cuda.autotune([cuda.Config(block=1)], get_grid)(record_config)
    with pytest.raises(TypeError, match="chooses its own launch configuration"):
        make_kernel(make_config(0, False))[1, 32]
    with pytest.raises(TypeError, match="must be callable"):
        cuda.time_launch(None)
    with pytest.raises(ValueError, match="at least 0 milliseconds"):
        cuda.time_launch(print, duration=-1)
    with pytest.raises(ZeroDivisionError):
        cuda.time_launch(lambda: 1 / 0)


def test_time_launch_finishes_tuning_and_measures_the_device():
    kernel, log, stream = make_kernel(make_config(0, True), make_config(1, False)), make_log(4), cuda.stream()

    def launch(launcher, *arguments):
        log.fill(0, stream)
        launcher(log, *arguments)

    fast = cuda.time_launch(lambda: launch(kernel.configure(stream=stream)), stream, duration=0)
    assert kernel.best_config is kernel.configs[1]
    slow_launcher = kernel.kernel[1, 32, stream]
    slow = cuda.time_launch(lambda: launch(slow_launcher, 2 * SLOW_STEP_COUNT, 0), stream, duration=0, tuning_timeout=0)
    assert 0 < fast < slow and slow > SLOW_STEP_COUNT / 1e6  # Each dependent step takes over half a nanosecond.
