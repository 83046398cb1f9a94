"""Ufuncs and reductions, compared with numba-cuda, CuPy and torch."""

from collections.abc import Callable
from typing import Any

import numpy as np
from harness import (
    SkipRow,
    Times,
    assert_results_match,
    get_cuda_modules,
    import_peer,
    is_using_gpu,
    register_row,
    require_speedup,
    require_under,
    require_within,
    time_calls,
    time_interleaved,
)

from kernlet import cuda

GIB = 1 << 30
SIDE = 1 << 14  # The side of a 1 GiB square of float32.
NO_SLOWER = require_within("cupy"), require_within("torch")


def add(a: Any, b: Any) -> Any:
    return a + b


def make_add_ufunc(library: Any, dtype: str) -> Any:
    return library.vectorize([f"{dtype}({dtype}, {dtype})"], target="cuda")(add)


def make_device_array(shape: tuple[int, ...], dtype: str) -> Any:
    """A device array of small integer values, computed on the device."""
    if not is_using_gpu() and np.prod(shape) > 1 << 20:
        raise SkipRow("needs a GPU")
    count = int(np.prod(shape))
    width = min(count, SIDE)
    row_values, column_values = np.arange(count // width).reshape(-1, 1) % 3, np.arange(width) % 5
    return make_add_ufunc(cuda, dtype)(cuda.to_device(row_values.astype(dtype)), column_values.astype(dtype)).reshape(
        shape
    )


def share_with_libraries(*arrays: Any) -> dict[str, list[Any]]:
    """Views of the same device memory in each library's array type."""
    cuda.synchronize()
    views = {name: [library.as_cuda_array(array) for array in arrays] for name, library in get_cuda_modules().items()}
    if cupy := import_peer("cupy"):
        views["cupy"] = [cupy.asarray(array) for array in arrays]
    if torch := import_peer("torch"):
        views["torch"] = [torch.as_tensor(array, device="cuda") for array in arrays]
    return views | {"kernlet": list(arrays)}


def time_all(
    calls: dict[str, Callable[[], Any]], sample: Callable[[Any], Any], tolerance: float = 0.0, **baselines: Any
) -> Times:
    assert_results_match({name: sample(call()) for name, call in calls.items()}, tolerance)
    return time_interleaved(calls | baselines, cuda.synchronize, seconds=0.05, batch_count=7)


def time_adds(a: Any, b: Any, with_numba: bool = True, **baselines: Callable[[], Any]) -> Times:
    def bind_call(name: str, arrays: list[Any]) -> Callable[[], Any]:
        function = make_add_ufunc(get_cuda_modules()[name], a.dtype.name) if name in get_cuda_modules() else None
        x, y = arrays
        return (lambda: function(x, y)) if function else (lambda: x + y)

    calls = {
        name: bind_call(name, arrays)
        for name, arrays in share_with_libraries(a, b).items()
        if with_numba or name != "numba-cuda"
    }
    return time_all(calls, lambda result: cuda.as_cuda_array(result)[-3:].copy_to_host(), **baselines)


def time_device_copy(byte_count: int) -> float:
    """The time that a device-to-device copy takes to read and write `byte_count` bytes in total."""
    source, target = cuda.device_array(GIB, np.uint8), cuda.device_array(GIB, np.uint8)
    return time_calls(lambda: target.copy_to_device(source), cuda.synchronize, seconds=0.05) * byte_count / (2 * GIB)


@register_row("ufunc/1K", require_within("launch", plus=1e-6), require_speedup("torch", 2))
def time_small_add() -> Times:
    a = make_device_array((1024,), "float32")
    launch = cuda.jit(lambda a, b, c: None)[1, 256]
    return time_adds(a, a, launch=lambda: launch(a, a, a))


def register_large_row(dtype: str) -> None:
    @register_row(f"ufunc/1GiB-{dtype}", require_within("copy", percent=11), *NO_SLOWER)
    def time_large_add() -> Times:
        shape = (GIB // np.dtype(dtype).itemsize,)
        return time_adds(make_device_array(shape, dtype), make_device_array(shape, dtype), dtype != "float16") | {
            "copy": time_device_copy(3 * GIB)
        }


for name in ("float32", "float16", "int8"):
    register_large_row(name)


@register_row("ufunc/1GiB-broadcast", require_within("copy", percent=11), *NO_SLOWER)
def time_broadcast_add() -> Times:
    times = time_adds(
        make_device_array((SIDE, SIDE), "float32"), make_device_array((SIDE,), "float32"), with_numba=False
    )
    return times | {"copy": time_device_copy(2 * GIB)}


@register_row("ufunc/1GiB-transposed", *NO_SLOWER)
def time_transposed_add() -> Times:
    a, b = make_device_array((SIDE, SIDE), "float32"), make_device_array((SIDE, SIDE), "float32")
    view = cuda.from_cuda_array_interface(b.__cuda_array_interface__ | {"strides": b.strides[::-1]}, owner=b)
    times = time_adds(a, view, with_numba=False)
    return times | {"copy": time_device_copy(3 * GIB)}


@register_row("ufunc/1GiB-host", require_speedup("numba-cuda", 3))
def time_host_add() -> Times:
    a = make_device_array((GIB // 4,), "float32").copy_to_host()
    b = a.copy()
    functions = {name: make_add_ufunc(library, "float32") for name, library in get_cuda_modules().items()}
    assert_results_match({name: function(a[:9999], b[:9999]) for name, function in functions.items()})
    return {name: time_calls(lambda f=f: f(a, b), seconds=0, batch_count=1) for name, f in functions.items()}


def time_sums(count: int) -> Times:
    def bind_call(name: str, array: Any) -> Callable[[], Any]:
        total = get_cuda_modules()[name].reduce(add) if name in get_cuda_modules() else None
        return (lambda: total(array)) if total else (lambda: array.sum().item())

    calls = {
        name: bind_call(name, array)
        for name, (array,) in share_with_libraries(make_device_array((count,), "float32")).items()
    }
    return time_all(calls, np.float32, tolerance=1e-3)


@register_row("reduce/1K", require_under(14e-6))
def time_small_sum() -> Times:
    return time_sums(1024)


@register_row("reduce/256M", require_within("cupy"))
def time_large_sum() -> Times:
    return time_sums(1 << 28)


def register_axis_row(columns: int, axis: int) -> None:
    @register_row(f"reduce/1GiB-{columns}-columns-axis-{axis}", *NO_SLOWER)
    def time_axis_sum() -> Times:
        arrays, total = (
            share_with_libraries(make_device_array((GIB // 4 // columns, columns), "float32")),
            make_add_ufunc(cuda, "float32"),
        )
        calls = {name: lambda a=a: a.sum(axis) for name, (a,) in arrays.items() if name not in get_cuda_modules()}
        calls["kernlet"] = lambda: total.reduce(arrays["kernlet"][0], axis=axis)
        is_inexact = axis == 0 and columns < SIDE  # Only these sums exceed 2**24, and so depend on the order.
        return time_all(
            calls, lambda result: cuda.as_cuda_array(result)[:SIDE].copy_to_host(), 1e-2 if is_inexact else 0
        )


for width in 4, 64, SIDE:
    for reduced_axis in 0, 1:
        register_axis_row(width, reduced_axis)
