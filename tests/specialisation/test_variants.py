"""Selection among the specialisations of one signature: by assumptions, by register use and by sampled values."""

import time

import numpy as np
import pytest

from kernlet import cuda


def test_violated_assumption_compiles_another_specialisation():
    @cuda.jit("void(float64[:], float64[:], int64)")
    def shift(target, source, offset):
        for i in range(4):
            target[i] = source[i + offset] + source[0]

    for offset, step, aliased in [(1, 1, False), (-2, 1, False), (1, 2, False), (0, 1, True), (1, 1, False)]:
        host = np.arange(1.0, 25.0)
        array = cuda.to_device(host)
        make_views = lambda base: (base[:12:step], base[:12:step] if aliased else base[12::step])
        shift[1, 1](*make_views(array), offset)
        shift.py_func(*make_views(host), offset)
        np.testing.assert_array_equal(array.copy_to_host(), host)
    assert len(shift.overloads) == 1 and "specialisation 2" in shift.explain()


@pytest.mark.gpu
def test_large_block_gets_a_register_limited_specialisation():
    @cuda.jit
    def use_many_registers(out, data):
        values = cuda.local.array(64, np.float64)
        for i in range(64):
            values[i] = data[i]
        for _ in range(out.size // 512):
            for i in range(64):
                values[i] = values[i] * values[(i + 7) % 64] % 5
        out[cuda.threadIdx.x] = values.sum()

    small, large, data = np.zeros(1024), np.zeros(1024), np.arange(64.0)
    use_many_registers[1, 32](small, data)
    assert max(use_many_registers.get_max_threads_per_block().values()) < 1024
    use_many_registers[1, 1024](large, data)
    assert (large == small[0]).all()


def make_filter(**options):
    @cuda.jit(**options)
    def box_filter(out, data, width):
        i = cuda.grid(1)
        if i < out.size:
            total = 0
            for k in range(width):
                total += data[i + k] // width
            out[i] = total

    return box_filter


def make_filter_launch(kernel, width):
    """Returns a function that launches `kernel` on the same arrays each time, and checks its last result."""
    size = 1 << 20
    host = np.arange(size + 64, dtype=np.int32)
    data, out = cuda.to_device(host), cuda.device_array(size, np.int64)

    def launch_and_check():
        kernel[size // 256, 256](out, data, width)
        assert out[size - 1] == (host[size - 1 :][:width] // width).sum()

    return launch_and_check


def launch_until(launch, condition):
    deadline = time.monotonic() + 60
    launch()
    while not condition():
        assert time.monotonic() < deadline
        launch()


def test_repeated_launches_try_a_variant_that_is_cached_only_if_faster():
    def launch_and_explain(kernel, width):
        make_filter_launch(kernel, width)()
        return kernel.explain()

    box_filter = make_filter()
    launch_until(make_filter_launch(box_filter, 7), lambda: "width == 7" in box_filter.explain())
    launch_and_explain(box_filter, 5)
    assert len(box_filter.signatures) == 1 and sum(box_filter.stats.cache_misses.values()) == 1
    was_faster = "variant with constants" in box_filter.explain()
    assert ("width == 7" in launch_and_explain(make_filter(), 7)) == was_faster
    assert "variant" not in launch_and_explain(make_filter(cache=False), 7)


def test_kernel_that_always_follows_another_is_tuned():
    @cuda.jit
    def delay():
        cuda.nanosleep(1_000_000)

    def launch_after_delay():
        delay[1, 1]()
        launch_filter()

    box_filter = make_filter(cache=False)
    launch_filter = make_filter_launch(box_filter, 7)
    launch_until(launch_after_delay, lambda: "width == 7" in box_filter.explain())


def test_variant_count_is_bounded(monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "variants")
    box_filter, data, out = make_filter(cache=False), np.arange(64), np.zeros(8, np.int64)
    for width in [*range(2, 12), 2]:
        box_filter[1, 8](out, data, width)
        assert out.tolist() == [(data[i : i + width] // width).sum() for i in range(8)]
    assert box_filter.explain().count("variant") == 4


@pytest.mark.cpu
def test_candidate_whose_compiler_is_killed_is_dropped(tmp_path, monkeypatch):
    box_filter = make_filter(cache=False)
    launch_filter = make_filter_launch(box_filter, 7)
    launch_filter()

    # The limit takes too long to reach, so this `cc` records it and sends the signal itself.
    record = tmp_path / "limit"
    (tmp_path / "cc").write_text(f"#!/bin/sh\nulimit -H -t >'{record}'\nkill -KILL $PPID\n")
    (tmp_path / "cc").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    launch_until(launch_filter, lambda: record.exists() and "still being tuned" not in box_filter.explain())
    assert record.read_text() == "20\n" and "width == 7" not in box_filter.explain()


def test_candidate_links_the_code_of_its_kernel():
    divide = cuda.declare_device("divide", "int32(int32, int32)")
    source = 'extern "C" __device__ int divide(int *out, int a, int b) { *out = a / b; return 0; }'

    @cuda.jit(link=[cuda.CUSource(source)], cache=False)
    def linked_filter(out, data, width):
        i = cuda.grid(1)
        total = 0
        for k in range(width):
            total += divide(data[i + k], width)
        out[i] = total

    launch_until(make_filter_launch(linked_filter, np.int32(7)), lambda: "width == 7" in linked_filter.explain())
