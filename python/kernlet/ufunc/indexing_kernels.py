"""The kernels of indexing by integer arrays, and of ``arange``. src/python/operations launches them.

The first are templates (plan.py), since the number of index arrays varies. ``a0`` is the indexed array, whose core
dimensions are the indexed axes. ``a1`` is the result of a gather or the values of a scatter. The index arrays follow.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet.ufunc.plan import (
    Lines,
    Operand,
    Plan,
    compile_template,
    cuda,
    emit_index,
    format_tuple,
    inline_function,
    make_dispatcher,
)


def read_element(array: Any, indices: Any) -> Any:
    return array[indices]


def write_element(array: Any, indices: Any, value: Any) -> None:
    array[indices] = value


_TEMPLATE_GLOBALS = {
    "read_element": inline_function(read_element, boundscheck=True),
    "write_element": inline_function(write_element, boundscheck=True),
    "int64": np.int64,
}


def _format_indices(operands: list[Operand], suffix: str) -> str:
    return format_tuple(operand.format_element(suffix) for operand in operands)


def _emit_loads(plan: Plan, **tuples: list[Operand]) -> Lines:
    """A thread has ``width`` words, a block apart. For word k, this loads each of `tuples` into ``<name>_<k>``."""
    yield f"first = cuda.blockIdx.x * {plan.block_size * plan.width} + cuda.threadIdx.x"
    for k in range(plan.width):
        yield from emit_index(plan, f"min(first + {k * plan.block_size}, count - 1)", f"_{k}")
        yield from (f"{name}_{k} = {_format_indices(operands, f'_{k}')}" for name, operands in tuples.items())


def emit_gather(plan: Plan) -> Lines:
    array, result, *indices = plan.operands
    yield from _emit_loads(plan, indices=indices)
    for k in range(plan.width):
        yield f"word_{k} = read_element({array.format_element(f'_{k}')}, indices_{k})"
    for k in range(plan.width):
        yield f"if first + {k * plan.block_size} < count: {result.format_element(f'_{k}')} = word_{k}"


def _emit_scatter(plan: Plan, indices: list[Operand], skip_flags: list[Operand]) -> Lines:
    yield from _emit_loads(plan, indices=indices, words=plan.operands[1:2], flags=skip_flags)
    for k in range(plan.width):
        yield f"if first + {k * plan.block_size} < count{f' and not flags_{k}[0]' if skip_flags else ''}:"
        yield f"    write_element({plan.operands[0].format_element(f'_{k}')}, indices_{k}, words_{k}[0])"


def emit_scatter(plan: Plan) -> Lines:
    return _emit_scatter(plan, plan.operands[2:], [])


def emit_scatter_last(plan: Plan) -> Lines:
    """The last operand has the flags from ``emit_find_overwritten``."""
    return _emit_scatter(plan, plan.operands[2:-1], plan.operands[-1:])


def emit_find_overwritten(plan: Plan) -> Lines:
    """Flags each position in the index arrays that a later one repeats, in the last operand.

    ``a1`` is a table of zeros: with a slot for each element of ``a0``, or else a hash table with linear probing whose
    size is a power of two. A slot holds 1 plus the last position so far that selects its element. Each position loses
    the slot at most once, and the thread that observes that sets its flag.
    """
    indices, flags = plan.operands[2:-1], plan.operands[-1].name

    def emit_flat_index(name: str, position: str) -> Lines:
        yield from emit_index(plan, position)
        yield f"{name}, is_valid = uint64(0), True"
        for axis, operand in enumerate(indices):
            yield f"index, extent = int64({operand.format_element()}), a0.shape[{axis}]"
            yield "index = uint64(index + extent if index < 0 else index)"
            yield f"{name}, is_valid = uint64({name} * uint64(extent) + index), is_valid & (index < extent)"

    yield "position = cuda.grid(1)"
    yield "if position >= count: return"
    yield from emit_flat_index("element", "position")
    yield "if not is_valid: return"  # The scatter reports it.
    yield "slot = element"
    yield "if a1.size < a0.size:"
    yield "    slot = uint64(element * uint64(0x9E3779B97F4A7C15) >> 32 & a1.size - 1)"
    yield "    while True:"
    yield "        occupant = cuda.atomic.cas(a1, slot, 0, position + 1)"
    yield "        if not occupant: return"
    yield from (f"        {line}" for line in emit_flat_index("other", "occupant - 1"))
    yield "        if other == element: break"
    yield "        slot = uint64(slot + 1 & a1.size - 1)"
    yield "previous = cuda.atomic.max(a1, slot, position + 1)"
    yield f"if previous: {flags}[min(int64(previous) - 1, position)] = 1"


def _make_factory(template: Callable[[Plan], Lines], name: str) -> Callable[[Plan], Any]:
    return lambda plan: make_dispatcher(compile_template(template, plan, name, _TEMPLATE_GLOBALS), plan)


make_gather = _make_factory(emit_gather, "__getitem__")
make_scatter = _make_factory(emit_scatter, "__setitem__")
make_scatter_last = _make_factory(emit_scatter_last, "__setitem__")
make_find_overwritten = _make_factory(emit_find_overwritten, "find_overwritten")


def make_arange(plan: Plan, dtype: np.dtype[Any]) -> Any:
    """As in NumPy, element i from 2 on is ``start + i * (second - start)``, computed in `dtype`."""
    block_size, width, number = plan.block_size, plan.width, dtype.type

    def arange(second: Any, start: Any, out: Any, block_count: int) -> None:
        step = np.subtract(number(second), number(start))
        for k in range(width):
            index = (cuda.blockIdx.x * width + k) * block_size + cuda.threadIdx.x
            if index < out.size:
                value = np.add(number(start), np.multiply(number(index), step))
                out[index] = value if index > 1 else number(second if index else start)

    return make_dispatcher(arange, plan)
