"""The examples of tiles, beside torch and Triton."""

import functools
import importlib
import os
import runpy
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from harness import (
    SkipRow,
    SpeedTarget,
    Times,
    import_peer,
    register_row,
    require_speedup,
    require_within,
    time_interleaved,
)

from kernlet import cuda

Calls = dict[str, Callable[[], Any]]
SMALL_SHAPE = {"shape": (64, 64, 64), "threads": 128}
FP8_SHAPE = (128, 256, 256)


@functools.cache
def load_example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).parents[2] / f"examples/{name}.py"))


def import_peers() -> tuple[Any, Any]:
    """torch, and triton_kernels.py."""
    if not import_peer("torch") or not import_peer("triton"):
        raise SkipRow("needs a GPU, torch and Triton")
    return import_peer("torch"), importlib.import_module("triton_kernels")


def create_random(dtype: str, *shapes: tuple[int, ...]) -> list[Any]:
    torch, _ = import_peers()
    return [torch.randn(shape, device="cuda").to(getattr(torch, dtype)) for shape in shapes]


def time_checked(calls: Calls, out: Any, expected: Any, references: Calls) -> Times:
    """Each of `calls` must write `expected` to `out`. Of names with the same first word, the fastest counts."""
    torch, _ = import_peers()
    for name, call in calls.items():
        out.fill_(float("nan"))
        call()
        error = ((out - expected).abs().max() / expected.abs().max()).item()
        assert error < 0.02, f"{name} has an error of {error} times the largest value"
    fastest: Times = {}
    for name, seconds in time_interleaved(calls | references, torch.cuda.synchronize, 0.05, 5).items():
        fastest[name.split()[0]] = min(seconds, fastest.get(name.split()[0], seconds))
    return fastest


def time_matmul(dtype: str, m: int, n: int, k: int, **options: Any) -> Times:
    """cuBLAS computes the product alone, with no epilogue."""
    torch, triton = import_peers()
    is_fp8 = dtype.startswith("float8")
    a, b = create_random(dtype, (m, k), (n, k) if is_fp8 else (k, n))
    bias, out = create_random("bfloat16" if is_fp8 else dtype, (n,), (m, n))
    multiply = functools.partial(torch.mm, a, b)
    if is_fp8:
        b, one = b.T, torch.ones((), device="cuda")
        multiply = functools.partial(torch._scaled_mm, a, b, one, one, out_dtype=out.dtype)
    calls: Calls = {"kernlet": functools.partial(load_example("matmul")["matmul"], a, b, bias, out, **options)}
    for config in [triton.SMALL_MATMUL_CONFIG] if options == SMALL_SHAPE else triton.MATMUL_CONFIGS:
        calls[f"triton {config}"] = functools.partial(triton.matmul, a, b, bias, out, config)
    return time_checked(calls, out, (multiply() + bias).relu(), {"cuBLAS": multiply})


def time_attention(*shape: int, **options: Any) -> Times:
    torch, triton = import_peers()
    q, k, v, out = create_random("float16", *[shape] * 4)
    attention = importlib.import_module("torch.nn.attention")

    def attend(backend: Any) -> Any:
        with attention.sdpa_kernel(backend):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    references: Calls = {
        "FlashAttention-2": functools.partial(attend, attention.SDPBackend.FLASH_ATTENTION),
        "cuDNN": functools.partial(attend, attention.SDPBackend.CUDNN_ATTENTION),
    }
    calls: Calls = {"kernlet": functools.partial(load_example("attention")["attention"], q, k, v, out, **options)}
    for config in triton.ATTENTION_CONFIGS:
        calls[f"triton {config}"] = functools.partial(triton.attention, q, k, v, out, config)
    return time_checked(calls, out, references["FlashAttention-2"](), references)


def bind_row_calls(example: str, function: str, *arguments: Any) -> Calls:
    functions = {"kernlet": load_example(example)[function], "triton": getattr(import_peers()[1], function)}
    return {name: functools.partial(each, *arguments) for name, each in functions.items()}


def time_softmax(*shape: int) -> Times:
    x, out = create_random("float16", shape, shape)
    references: Calls = {"torch": lambda: x.softmax(1), "copy": lambda: out.copy_(x)}
    return time_checked(bind_row_calls("softmax", "softmax", x, out), out, x.softmax(1), references)


def time_layer_norm(*shape: int) -> Times:
    x, weight, bias, out = create_random("float16", shape, shape[1:], shape[1:], shape)
    normalise = functools.partial(import_peers()[0].nn.functional.layer_norm, x, shape[1:], weight, bias)
    calls = bind_row_calls("layer_norm", "layer_norm", x, weight, bias, out)
    return time_checked(calls, out, normalise(), {"torch": normalise, "copy": lambda: out.copy_(x)})


def time_layer_norm_backward(*shape: int) -> Times:
    """The copy is an addition, which also reads two arrays and writes one."""
    torch, _ = import_peers()
    x, weight, out_grad, x_grad = create_random("float16", shape, shape[1:], shape, shape)
    inputs = [array.clone().requires_grad_() for array in (x, weight, weight)]
    out = torch.nn.functional.layer_norm(inputs[0], shape[1:], *inputs[1:])
    references: Calls = {
        "torch": lambda: torch.autograd.grad(out, inputs, out_grad, retain_graph=True),
        "copy": lambda: torch.add(x, out_grad, out=x_grad),
    }
    gradients = x_grad, *create_random("float32", shape[1:], shape[1:])
    calls = bind_row_calls("layer_norm", "layer_norm_backward", x, weight, out_grad, gradients)
    return time_checked(calls, x_grad, references["torch"]()[0], references)


def time_first_compile() -> Times:
    """With empty caches, in a process in which each library has compiled a smaller tile."""
    _, triton = import_peers()
    arguments = create_random("float16", (1024, 1024), (1024, 1024), (1024,), (1024, 1024))
    example = load_example("matmul")
    example["matmul"](*arguments, **SMALL_SHAPE)
    triton.matmul(*arguments, triton.SMALL_MATMUL_CONFIG)
    kernel = cuda.jit(example["matmul_kernel"].py_func, cache=False)
    triton_kernel = importlib.import_module("triton").jit(triton.matmul_kernel.fn)
    with tempfile.TemporaryDirectory() as directory, mock.patch.dict(os.environ, TRITON_CACHE_DIR=directory):
        start = time.perf_counter()
        kernel[32, 256](*arguments, (128, 256, 64))
        middle = time.perf_counter()
        triton.matmul(*arguments, triton.MATMUL_CONFIGS[0], triton_kernel)
        return {"kernlet": middle - start, "triton": time.perf_counter() - middle}


def require_fraction(peer: str, percent: int) -> SpeedTarget:
    return SpeedTarget(f"{percent}% of {peer}", peer, ratio=100 / percent)


def add_row(name: str, targets: list[SpeedTarget], measure: Callable[..., Times], *sizes: Any, **options: Any) -> None:
    register_row(f"tiles/{name}", *targets)(functools.partial(measure, *sizes, **options))


for dtype_name in ("float16", "bfloat16"):
    for size in (2048, 4096, 8192):
        square_targets = [require_fraction("cuBLAS", 90), require_within("triton")]
        add_row(f"matmul/{dtype_name}/{size}", square_targets, time_matmul, dtype_name, size, size, size)
add_row("matmul/ragged", [require_fraction("cuBLAS", 80)], time_matmul, "float16", 4000, 3000, 5000)
add_row("matmul/fp8", [require_fraction("cuBLAS", 80)], time_matmul, "float8_e4m3fn", *[4096] * 3, shape=FP8_SHAPE)
add_row("attention/4096", [require_speedup("FlashAttention-2", 1.3)], time_attention, 4, 32, 4096, 128)
add_row("attention/1536", [], time_attention, 8, 24, 1536, 64)
ROW_FUNCTIONS = {"softmax": time_softmax, "layer-norm": time_layer_norm, "layer-norm-grad": time_layer_norm_backward}
for row_name, function in ROW_FUNCTIONS.items():
    for width in (4096, 3000):
        add_row(f"{row_name}/{width}", [require_fraction("copy", 90)], function, 32768, width)
    add_row(f"small/{row_name}", [require_speedup("triton", 2)], function, 32, 256)
add_row("small/matmul", [require_speedup("triton", 2)], time_matmul, "float16", 128, 128, 128, **SMALL_SHAPE)
add_row("small/attention", [require_speedup("triton", 2)], time_attention, 1, 2, 128, 64)
add_row("first-compile", [require_speedup("triton", 2)], time_first_compile)
