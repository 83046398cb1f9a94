"""The backward kernels that cuda.grad derives, for the programs in gradients/.

Each program has a `forward` kernel, a hand-written `backward` kernel, which may read the forward launch's results, and
the same function in torch operators.
"""

import functools
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from harness import (
    SkipRow,
    Times,
    assert_results_match,
    get_cuda_modules,
    import_peer,
    is_using_gpu,
    register_mean,
    register_row,
    require_speedup,
    require_within,
    time_interleaved,
    warm_up,
)

PROGRAM_NAMES = sorted(path.stem for path in (Path(__file__).parents[1] / "gradients").glob("*.py"))
TOLERANCE = 2e-3


class GradientProblem:
    """A program's arguments and gradients on the device, and the launches that use them."""

    def __init__(self, name: str) -> None:
        self.cuda, self.program = cuda, program = (
            get_cuda_modules()["kernlet"],
            importlib.import_module(f"gradients.{name}"),
        )
        random = np.random.default_rng(0)
        *configuration, self.host_arguments = program.make_problem(
            lambda *shape: random.random(shape, np.float32) + np.float32(0.5), is_small=not is_using_gpu()
        )
        self.parameter_names = program.forward.py_func.__code__.co_varnames[: len(self.host_arguments)]
        arguments = dict(zip(self.parameter_names, map(cuda.to_device, self.host_arguments)))
        self.output = arguments[program.OUTPUT]
        self.output_gradient = cuda.to_device(random.random(self.output.shape, np.float32))
        self.gradients = [cuda.device_array_like(arguments[name]) for name in program.INPUTS]
        self.kernels = {
            "forward": program.forward,
            "kernlet": cuda.grad(program.forward, program.INPUTS, program.OUTPUT),
            "hand-written": program.backward,
        }
        self.launches: dict[str, Callable[[], object]] = {
            name: functools.partial(
                kernel[tuple(configuration)],
                *arguments.values(),
                *([] if name == "forward" else [*self.gradients, self.output_gradient]),
            )
            for name, kernel in self.kernels.items()
        }

    def run_step(self, backward_name: str = "kernlet") -> None:
        """The forward and the backward launch, with the gradients zeroed between them."""
        self.launches["forward"]()
        for gradient in self.gradients:
            gradient.fill(0)
        self.launches[backward_name]()

    def compute_gradients(self, backward_name: str) -> list[Any]:
        self.output.fill(0)
        self.run_step(backward_name)
        return [gradient.copy_to_host() for gradient in self.gradients]

    def warm_up_kernels(self) -> None:
        def launch_each() -> None:
            for launch in self.launches.values():
                launch()

        warm_up(launch_each, self.cuda.synchronize, self.kernels["kernlet"])


def time_backward_kernel(name: str) -> Times:
    problem = GradientProblem(name)
    for derived, written in zip(problem.compute_gradients("kernlet"), problem.compute_gradients("hand-written")):
        assert_results_match({"kernlet": derived, "hand-written": written}, TOLERANCE)
    problem.warm_up_kernels()
    return time_interleaved(problem.launches, problem.cuda.synchronize, 0.02, 5)


def time_against_torch(name: str) -> Times:
    if (torch := import_peer("torch")) is None:
        raise SkipRow("needs torch and a GPU")
    problem = GradientProblem(name)
    tensors = dict(zip(problem.parameter_names, (torch.tensor(each, device="cuda") for each in problem.host_arguments)))
    inputs = [tensors[name].requires_grad_() for name in problem.program.INPUTS]
    output_gradient = torch.as_tensor(problem.output_gradient, device="cuda")
    function = torch.compile(problem.program.compute_with_torch, fullgraph=True)

    def run_torch_step() -> Any:
        return torch.autograd.grad(function(**tensors), inputs, output_gradient)

    for derived, expected in zip(problem.compute_gradients("kernlet"), run_torch_step()):
        assert_results_match({"kernlet": derived, "torch.compile": expected.cpu().numpy()}, TOLERANCE)
    problem.warm_up_kernels()
    calls = {"kernlet": problem.run_step, "torch.compile": run_torch_step}
    return time_interleaved(calls, torch.cuda.synchronize, 0.02, 5)


for program_name in PROGRAM_NAMES:
    register_row(f"gradients/backward/{program_name}")(functools.partial(time_backward_kernel, program_name))
for program_name in PROGRAM_NAMES:
    register_row(f"gradients/torch/{program_name}")(functools.partial(time_against_torch, program_name))
register_mean("gradients/backward", require_within("forward", 200), require_within("hand-written", 50))
register_mean("gradients/torch", require_speedup("torch.compile", 2))
