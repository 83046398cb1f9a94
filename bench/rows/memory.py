"""Allocation, slicing, copies and synchronisation."""

import asyncio
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    Times,
    assert_results_match,
    compile_c_baseline,
    get_cuda_modules,
    import_peer,
    is_using_gpu,
    register_row,
    require_speedup,
    require_under,
    require_within,
    time_calls,
)

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
NO_SLOWER = require_speedup("numba-cuda", 1), require_speedup("CuPy", 1)


def get_libraries() -> dict[str, Any]:
    return get_cuda_modules() | ({"CuPy": import_peer("cupy")} if import_peer("cupy") else {})


def get_upload_function(name: str) -> Callable[..., Any]:
    library = get_libraries()[name]
    return library.asarray if name == "CuPy" else library.to_device  # type: ignore[no-any-return]


def download(array: Any, out: np.ndarray | None = None) -> np.ndarray:
    return array.copy_to_host(out) if hasattr(array, "copy_to_host") else array.get(out=out)  # type: ignore[no-any-return]


def time_copy(call: Callable[[], object], size: int) -> float:
    return time_calls(
        call, get_cuda_modules()["kernlet"].synchronize, seconds=0.03, batch_count=1 if size == GIB else 3
    )


@functools.lru_cache(1)
def make_host_array(size: int) -> np.ndarray:
    return np.arange(size // 4, dtype=np.int32)


def format_size(size: int) -> str:
    return next(
        f"{size // unit}{suffix}" for unit, suffix in ((GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")) if size >= unit
    )


def time_allocation(size: int) -> Times:
    times = {}
    for name, library in get_libraries().items():
        allocate = library.empty if name == "CuPy" else library.device_array
        assert allocate(size // 4, np.float32).nbytes == size
        times[name] = time_calls(functools.partial(allocate, size // 4, np.float32))
    return times


for size in 4 * KIB, 64 * MIB:
    register_row(f"memory/allocate-{format_size(size)}", require_under(0.5e-6))(
        functools.partial(time_allocation, size)
    )


@register_row("memory/slice", require_under(0.4e-6))
def time_slicing() -> Times:
    arrays = {name: get_upload_function(name)(make_host_array(4 * KIB)) for name in get_libraries()}
    assert_results_match({name: download(array[10:100]) for name, array in arrays.items()})
    return {name: time_calls(lambda: array[10:100]) for name, array in arrays.items()}  # noqa: B023


def time_copy_baseline(size: int, is_download: bool) -> Times:
    if size != 4 * KIB or not is_using_gpu():
        return {}
    library = compile_c_baseline(Path(__file__).with_suffix(".c"))
    assert library.copy_many(1, is_download) == 0
    return {
        "C": time_calls(lambda: library.copy_many(100, is_download), get_cuda_modules()["kernlet"].synchronize) / 100
    }


def time_upload(size: int) -> Times:
    host = make_host_array(size)
    assert np.array_equal(download(get_upload_function("kernlet")(host)), host)
    return {
        name: time_copy(functools.partial(get_upload_function(name), host), size) for name in get_libraries()
    } | time_copy_baseline(size, False)


def time_download(size: int, has_output: bool) -> Times:
    host, times = make_host_array(size), {}
    out = np.zeros_like(host) if has_output else None
    for name in get_libraries():
        array = get_upload_function(name)(host)
        assert np.array_equal(download(array, out)[::61], host[::61])
        times[name] = time_copy(functools.partial(download, array, out), size)
    return times | time_copy_baseline(size, True)


for size in KIB, 4 * KIB, 64 * KIB, 256 * KIB, MIB, 4 * MIB, 32 * MIB, GIB:
    for name, measure, bytes_per_second in [
        ("to-device", time_upload, 32e9),
        ("into-given", functools.partial(time_download, has_output=True), 28e9),
        ("into-new", functools.partial(time_download, has_output=False), 14e9),
    ]:
        extra_targets = {4 * KIB: [require_within("C", plus=2e-6)], GIB: [require_under(GIB / bytes_per_second)]}.get(
            size, []
        )
        register_row(f"memory/copy/{format_size(size)}-{name}", *NO_SLOWER, *extra_targets)(
            functools.partial(measure, size)
        )


def time_strided_copy(size: int, operation: str) -> Times:
    """numba-cuda cannot upload a strided array, so its users make the array contiguous first."""
    host = make_host_array(size).reshape(-1, 1 << (size.bit_length() // 2 - 1))
    times, results = {}, {}
    for name, library in get_libraries().items():
        if name == "numba-cuda" and operation == "columns-to-host" and size > MIB:
            continue  # It visits each element in Python.
        array = get_upload_function(name)(host)
        prepare = np.ascontiguousarray if name == "numba-cuda" else np.asarray
        calls: dict[str, Callable[[], Any]] = {
            "columns-to-device": lambda: get_upload_function(name)(prepare(host[:, ::2])),  # noqa: B023
            "columns-to-host": lambda: download(array[:, ::2]),  # noqa: B023
            "transpose": lambda: library.ascontiguousarray(array.T) if name == "CuPy" else array.T,  # noqa: B023
        }
        result = calls[operation]()
        results[name] = result if isinstance(result, np.ndarray) else download(result)
        times[name] = time_copy(calls[operation], size)
    assert_results_match(results | {"NumPy": host.T if operation == "transpose" else host[:, ::2]})
    return times


for size in 4 * KIB, MIB, 64 * MIB:
    for name in "columns-to-device", "columns-to-host", "transpose":
        register_row(f"memory/strided/{format_size(size)}-{name}", *NO_SLOWER)(
            functools.partial(time_strided_copy, size, name)
        )


@register_row("memory/async-done", require_under(60e-6))
def time_async_done() -> Times:
    async def wait_many(stream: Any, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            assert await stream.async_done() is stream
        return (time.perf_counter() - start) / count

    return {"kernlet": asyncio.run(wait_many(get_cuda_modules()["kernlet"].stream(), 2000))}


@register_row("graph/small-kernel", require_under(1.3e-6))
def time_graph_replay() -> Times:
    cuda, count = get_cuda_modules()["kernlet"], 500

    @cuda.jit
    def increment(counter):  # type: ignore[no-untyped-def]
        counter[0] += 1

    counter = cuda.to_device([0])
    with cuda.graph() as graph:
        for _ in range(count):
            increment[1, 1](counter)
    graph.launch()
    assert counter[0] == count
    return {"kernlet": time_calls(graph.launch, cuda.synchronize) / count}
