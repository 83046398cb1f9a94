"""The host-side cost of one launch, including the evaluation of ``kernel[grid, block]``."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    SkipRow,
    Times,
    assert_results_match,
    compile_c_baseline,
    get_cuda_modules,
    import_peer,
    is_using_gpu,
    register_row,
    require_under,
    require_within,
    time_interleaved,
)

BATCH_SIZE = 100
SIZE = 32


Batches = dict[str, Callable[[], object]]  # Each performs BATCH_SIZE launches.


def time_against_baseline(batches: Batches, parameter_size: int) -> Times:
    cuda = get_cuda_modules()["kernlet"]
    if is_using_gpu():
        cuda.current_context()
        library = compile_c_baseline(Path(__file__).with_suffix(".c"))
        assert library.prepare(ctypes.c_size_t(parameter_size)) == 0 and library.launch(1) == 0
        batches = batches | {"C": lambda: library.launch(BATCH_SIZE)}
    return {
        name: seconds / BATCH_SIZE
        for name, seconds in time_interleaved(batches, cuda.synchronize, batch_count=31).items()
    }


def make_batch(kernel: Any, arguments: list[Any]) -> Callable[[], object]:
    names = ", ".join(f"a{i}" for i in range(len(arguments)))
    scope: dict[str, Any] = {}
    exec(f"def batch(kernel, {names}):\n for _ in range({BATCH_SIZE}): kernel[1, {SIZE}]({names})", scope)
    scope["batch"](kernel, *arguments)
    return functools.partial(scope["batch"], kernel, *arguments)


def time_axpy(
    upload: Callable[[Any, np.ndarray], Any], download: Callable[[Any], np.ndarray], **other_batches: Any
) -> Times:
    batches, results = {}, {}
    for name, cuda in get_cuda_modules().items():

        @cuda.jit
        def axpy(out, a, x, y):  # type: ignore[no-untyped-def]
            i = cuda.grid(1)  # noqa: B023
            if i < out.size:
                out[i] = a * x[i] + y[i]

        out, x, y = (upload(cuda, np.arange(SIZE, dtype=np.float32)) for _ in range(3))
        batches[name] = make_batch(axpy, [out, 2.0, x, y])
        results[name] = download(out)
    assert_results_match(results | {"NumPy": 3 * np.arange(SIZE)})
    return time_against_baseline(batches | other_batches, 40)


def require_peer(module: str) -> Any:
    if import_peer(module) is None:
        raise SkipRow(f"needs {module} and a GPU")
    return import_peer(module)


def make_cupy_batches() -> Batches:
    cupy = import_peer("cupy")
    if cupy is None:
        return {}
    source = """extern "C" __global__ void axpy(float *out, double a, const float *x, const float *y, int n) {
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        if (i < n) out[i] = a * x[i] + y[i];
    }"""
    kernel, size = cupy.RawKernel(source, "axpy"), np.int32(SIZE)
    out, x, y = (cupy.arange(SIZE, dtype=np.float32) for _ in range(3))
    return {"CuPy": lambda: [kernel((1,), (SIZE,), (out, 2.0, x, y, size)) for _ in range(BATCH_SIZE)]}


@register_row("launch/3-arrays", require_within("C", plus=0.6e-6))
def time_device_arrays() -> Times:
    return time_axpy(lambda cuda, host: cuda.to_device(host), lambda array: array.copy_to_host(), **make_cupy_batches())


@register_row("launch/16-arrays-10-scalars", require_within("C", plus=1.5e-6))
def time_many_arguments() -> Times:
    arrays, scalars = [f"x{i}" for i in range(15)], [f"s{i}" for i in range(10)]
    source = f"""def total(out, {", ".join(arrays + scalars)}):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = {" + ".join([f"{x}[i]" for x in arrays] + scalars)}"""
    batches, results = {}, {}
    for name, cuda in get_cuda_modules().items():
        scope: dict[str, Any] = {"cuda": cuda, "__name__": __name__}
        exec(source, scope)
        device_arrays = [cuda.to_device(np.full(SIZE, float(i))) for i in range(16)]
        batches[name] = make_batch(cuda.jit(scope["total"]), device_arrays + [0.5] * 10)
        results[name] = device_arrays[0].copy_to_host()
    assert_results_match(results | {"NumPy": np.full(SIZE, 125.0)})
    return time_against_baseline(batches, 17 * 8 + 10 * 8)


@register_row("launch/3-torch-tensors", require_within("C", plus=1.5e-6))
def time_torch_tensors() -> Times:
    torch = require_peer("torch")
    return time_axpy(lambda _, host: torch.from_numpy(host).cuda(), lambda tensor: tensor.cpu().numpy())


@register_row("launch/3-cupy-arrays", require_within("C", plus=1.5e-6))
def time_cupy_arrays() -> Times:
    cupy = require_peer("cupy")
    return time_axpy(lambda _, host: cupy.asarray(host), cupy.asnumpy)


@register_row("launch/3-numpy-arrays", require_under(25e-6))
def time_numpy_arrays() -> Times:
    return time_axpy(lambda _, host: host, lambda array: array)
