"""The benchmark kernels, in kernels/.

Each is a Numba program with a function `make_problem(random, small)`, and some are next to a CUDA C version of the same
algorithm. Those in first/ were written before the compiler was tuned against CUDA C, and those in second/ after. Those
in third/ were written before it was tuned against the libraries, and those in fourth/ after. Those in indirect/ index
through loaded values.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

KERNEL_PATHS = sorted(Path(__file__).parent.glob("kernels/*/*.py"))
PATHS_WITH_C_VERSION = [path for path in KERNEL_PATHS if path.with_suffix(".cu").exists()]


LibraryCall = Callable[..., object]  # Takes the library's module, then the kernel's arguments as that library's arrays.


@dataclass
class Limit:
    """What a tuned implementation of a kernel could reach: the fastest of the fields that are given."""

    byte_count: int = 0  # For a kernel that is bound by memory, the bytes that it must read plus those it must write.
    torch: LibraryCall | None = None
    cublas: LibraryCall | None = None  # Through torch, without TF32.
    cub: LibraryCall | None = None  # Through CuPy.


@dataclass
class Problem:
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]
    output_indices: tuple[int, ...] = (-1,)  # Indices into `arguments`.
    macros: dict[str, int] = field(default_factory=dict)  # Macro definitions for the CUDA C version.
    tolerance: float = 1e-5
    integer_tolerance: int = 0  # The absolute tolerance for integers that are truncated from floats.
    is_deterministic: bool = True  # False for atomic float sums, whose rounding depends on the order.
    limit: Limit | None = None


def count_bytes(arguments: tuple[Any, ...]) -> int:
    return sum(value.nbytes for value in arguments if isinstance(value, np.ndarray))


def make_random_bytes(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Uniform uint8 values, drawn eight at a time for speed."""
    count = math.prod(shape)
    return random.bit_generator.random_raw(-(-count // 8)).view(np.uint8)[:count].reshape(shape)


def compute_launch_config(shape: tuple[int, ...], block: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The grid that has a thread for each element of `shape`, and `block` itself."""
    return tuple(-(-extent // size) for extent, size in zip(shape, block)), block


def load_program(path: Path, package: str) -> ModuleType:
    """Loads the program at `path`, importing from `package` instead of `numba`. Its kernel is named after its file."""
    module = ModuleType(f"{package}_{path.stem}")
    source = path.read_text().replace("from numba", f"from {package}")
    exec(compile(source, path, "exec"), vars(module))
    return module


def make_problem(module: ModuleType, small: bool) -> Problem:
    """The program's inputs and launch configuration. `small` selects a size that suits the CPU device."""
    problem: Problem = module.make_problem(np.random.default_rng(0), small)
    return problem


def upload_arguments(problem: Problem, to_device: Any) -> list[Any]:
    return [to_device(value) if isinstance(value, np.ndarray) else value for value in problem.arguments]
