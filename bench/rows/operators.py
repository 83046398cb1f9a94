"""An eager call of a kernlet.torch operator on small tensors, beside a torch.autograd.Function that launches Triton."""

import functools
from typing import Any

from harness import (
    SkipRow,
    Times,
    assert_results_match,
    import_peer,
    is_using_gpu,
    register_row,
    require_module,
    require_within,
    time_interleaved,
)

from kernlet import cuda

SIZE, BLOCK_SIZE = 1024, 256


@cuda.jit
def multiply(x, weights, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = x[i] * weights[i]


@functools.cache
def make_triton_function() -> Any:
    global tl  # Triton resolves the names in a kernel and in its annotations as globals.
    torch, triton, tl = map(require_module, ("torch", "triton", "triton.language"))

    @triton.jit
    def run_forward(x, weights, y, size, block_size: tl.constexpr):
        i = tl.program_id(0) * block_size + tl.arange(0, block_size)
        tl.store(y + i, tl.load(x + i, i < size) * tl.load(weights + i, i < size), i < size)

    @triton.jit
    def run_backward(x, weights, x_grad, weights_grad, y_grad, size, block_size: tl.constexpr):
        i = tl.program_id(0) * block_size + tl.arange(0, block_size)
        gradient = tl.load(y_grad + i, i < size)
        tl.store(x_grad + i, gradient * tl.load(weights + i, i < size), i < size)
        tl.store(weights_grad + i, gradient * tl.load(x + i, i < size), i < size)

    class Multiply(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, x: Any, weights: Any) -> Any:
            x, weights = x.contiguous(), weights.contiguous()
            y, size = torch.empty_like(x), x.numel()
            run_forward[(-(-size // BLOCK_SIZE),)](x, weights, y, size, BLOCK_SIZE)
            ctx.save_for_backward(x, weights)
            return y

        @staticmethod
        def backward(ctx: Any, y_grad: Any) -> Any:
            x, weights = ctx.saved_tensors
            gradients, size = (torch.empty_like(x), torch.empty_like(weights)), x.numel()
            run_backward[(-(-size // BLOCK_SIZE),)](x, weights, *gradients, y_grad.contiguous(), size, BLOCK_SIZE)
            return gradients

    return Multiply.apply


def time_eager_call(requires_grad: bool, has_backward: bool) -> Times:
    if not is_using_gpu():
        raise SkipRow("needs a GPU")
    torch = require_module("torch")
    declare = functools.partial(require_module("kernlet.torch").Operator, multiply, outputs={"y": "x"}, threads="x")
    functions = {"kernlet": declare(), "zero_outputs=False": declare(zero_outputs=False)}
    if import_peer("triton"):
        functions["Triton"] = make_triton_function()
    x, weights = (torch.rand(SIZE, device="cuda", requires_grad=requires_grad) for _ in range(2))
    y_grad = torch.rand(SIZE, device="cuda")

    def run_both_passes(function: Any) -> Any:
        return torch.autograd.grad(function(x, weights), (x, weights), y_grad)[0]

    calls = {
        name: functools.partial(run_both_passes, function) if has_backward else functools.partial(function, x, weights)
        for name, function in functions.items()
    }
    assert_results_match({name: call().tolist() for name, call in calls.items()})
    return time_interleaved(calls, torch.cuda.synchronize)


for name, flags in {"inference": (False, False), "forward": (True, False), "both-passes": (True, True)}.items():
    register_row(f"operators/eager/{name}", require_within("Triton"))(functools.partial(time_eager_call, *flags))
