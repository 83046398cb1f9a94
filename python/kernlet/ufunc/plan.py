"""The parameters of the kernel templates for ufuncs and reductions, and the source lines that they share.

The extension (src/python/ufunc/kernel_cache.h) selects a template and describes its operands. Every kernel takes its
operands ``a0, a1...``, then ``count``, the size of its iteration space, then a divisor for each axis but the first. A
thread or a group converts its linear index to the indices ``i0, i1...``. ``core`` is the user's function.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from types import ModuleType
from typing import Any, NamedTuple

from kernlet import _core, types
from kernlet.cuda.dispatcher import jit

Lines = Iterator[str]

# The `cuda` of this package's kernels. It has only the kernel-only names, because `kernlet.cuda` depends on this
# package.
cuda: Any = ModuleType("cuda")
vars(cuda).update(_core.kernel_names("cuda"))


# The options of the kernels of array operations. They round as NumPy does, and only a user's index can be out of
# bounds.
KERNEL_OPTIONS: dict[str, Any] = {"boundscheck": False, "unfused": True, "debug": False}
WARP_SIZE = 32
FULL_MASK = 0xFFFFFFFF


class Operand(NamedTuple):
    name: str
    access: str  # "v" by value, "i" by scalar accesses, "p" by vector accesses, "t" through a tile in shared memory.
    axes: list[int]  # The iteration axes along which it varies. Its array has only these, then its core dimensions.
    ndim: int  # The number of core dimensions.

    def format_index(self, suffix: str = "") -> str:
        return format_tuple(f"i{axis}{suffix}" for axis in self.axes)

    def format_element(self, suffix: str = "") -> str:
        if self.access == "v" or (self.ndim and not self.axes):
            return self.name
        return f"{self.name}[{self.format_index(suffix)}]"


class Plan(NamedTuple):
    ndim: int
    width: int  # Each template documents its meaning.
    block_size: int
    group_size: int  # The number of threads that cooperate on one point of the iteration space.
    operands: list[Operand]
    input_count: int

    @property
    def inputs(self) -> list[Operand]:
        return self.operands[: self.input_count]

    @property
    def outputs(self) -> list[Operand]:
        return self.operands[self.input_count :]

    def format_extent(self, axis_from_end: int) -> str:
        """The extent of the iteration space, in elements, along its last axis (1) or the one before (2)."""
        return (
            f"{self.outputs[0].name}.shape[-{axis_from_end}]"
            if self.ndim - axis_from_end in self.outputs[0].axes
            else "1"
        )


def make_plan(
    ndim: int, width: int, block_size: int, group_size: int, operands: Sequence[Any], input_count: int
) -> Plan:
    """Each of `operands` is the extension's description of one: its access, its mask of axes, and its `ndim`."""
    plan_operands = [
        Operand(f"a{i}", access, [axis for axis in range(ndim) if axes >> axis & 1], own_ndim)
        for i, (access, axes, own_ndim) in enumerate(operands)
    ]
    return Plan(ndim, width, block_size, group_size, plan_operands, input_count)


def format_tuple(items: Iterable[str]) -> str:
    return "(" + "".join(f"{item}, " for item in items) + ")"


def indent(lines: Iterable[str]) -> Lines:
    return (f"    {line}" for line in lines)


def emit_index(plan: Plan, linear_index: str, suffix: str = "") -> Lines:
    """Sets ``i0, i1...``. A divisor is (extent, multiplier, shift): multiplying and shifting divides by the extent."""
    yield f"rest = uint32({linear_index})"
    for axis in range(plan.ndim - 1, 0, -1):
        yield f"quotient = uint32((uint64(rest) * divisor{axis}[1]) >> divisor{axis}[2])"
        yield f"i{axis}{suffix} = uint32(rest - quotient * divisor{axis}[0])"
        yield "rest = quotient"
    yield f"i0{suffix} = rest"


def emit_thread_index(plan: Plan) -> Lines:
    yield "if cuda.grid(1) >= count: return"
    yield from emit_index(plan, "cuda.grid(1)")


def compile_template(template: Callable[[Plan], Lines], plan: Plan, name: str, names: dict[str, Any]) -> Any:
    """Returns the Python function of a kernel, which is called `name` and has `names` among its globals."""
    parameters = [
        *(operand.name for operand in plan.operands),
        "count",
        *(f"divisor{axis}" for axis in range(1, plan.ndim)),
    ]
    source = "\n".join([f"def kernel({', '.join(parameters)}):", *indent(template(plan))])
    names = names | {"cuda": cuda, "uint32": types.uint32, "uint64": types.uint64, "__name__": __name__}
    exec(compile(source, f"<{template.__name__.removeprefix('emit_')} kernel of a ufunc>", "exec"), names)
    kernel = names["kernel"]
    kernel.__code__ = kernel.__code__.replace(co_name=name, co_qualname=name)
    kernel.__name__ = kernel.__qualname__ = name
    return kernel


def inline_function(function: Callable[..., Any], **options: Any) -> Any:
    """Makes a device function for the kernels of array operations."""
    options = KERNEL_OPTIONS | options
    return jit(device=True, inline="always", **options)(function)


def make_dispatcher(kernel: Callable[..., None], plan: Plan, resident_block_count: int | None = None) -> Any:
    """For a kernel of an array operation. `resident_block_count`, for each multiprocessor, limits its registers."""
    bounds = (plan.block_size, resident_block_count) if resident_block_count else plan.block_size
    return jit(launch_bounds=bounds, **KERNEL_OPTIONS)(kernel)
