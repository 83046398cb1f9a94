"""The kernels of reductions, as source in the kernel language. src/python/ufunc/reduction_stages.c selects one.

Each row is split into chunks, and the iteration space is (chunk, rows...). ``a0`` is the input, whose last axis is
reduced; ``a1`` receives the result of each chunk; ``a2`` is the length of a chunk; ``a3`` is the divisor of a mean, or
0 unless this is the last stage; and ``a4``, if present, is the initial value. ``convert(element, index)`` gives a value
of the accumulator's type, and ``finish(total, a3, a1)`` gives the value to store.
"""

from collections.abc import Callable

from kernlet.ufunc.plan import Lines, Plan, emit_index, emit_thread_index, format_tuple, indent


def _list_row_indices(plan: Plan) -> list[str]:
    return [f"i{axis}" for axis in range(1, plan.ndim)]


def _format_element(plan: Plan, index: str) -> str:
    return f"a0[{format_tuple([*_list_row_indices(plan), index])}]"


def _format_term(plan: Plan, index: str) -> str:
    return f"convert({_format_element(plan, index)}, {index})"


def _format_vector_load(plan: Plan, index: str) -> str:
    return f"cuda._load_vector(a0, {format_tuple([*_list_row_indices(plan), index])}, {plan.width})"


def _emit_initial_value(plan: Plan, total: str = "total") -> Lines:
    if len(plan.operands) > 4:
        yield f"if i0 == 0: {total} = core(a4, {total})"


def _format_store(plan: Plan, total: str = "total", lane: int = 0) -> str:
    return f"a1[i0, {', '.join(_list_row_indices(plan))} + {lane}] = finish({total}, a3, a1)"


def emit_sequential_chunks(plan: Plan) -> Lines:
    """For the host, or where the order matters: a thread folds a chunk from left to right."""
    yield from emit_thread_index(plan)
    yield f"total = {_format_term(plan, 'i0 * a2')}"
    yield from _emit_initial_value(plan)
    yield "for index in range(i0 * a2 + 1, min(i0 * a2 + a2, a0.shape[-1])):"
    yield f"    total = core(total, {_format_term(plan, 'index')})"
    yield _format_store(plan)


def emit_host_columns(plan: Plan) -> Lines:
    """For the host, where rows are interleaved in memory: a thread folds the same chunk of ``width`` adjacent rows."""
    last, term = f"i{plan.ndim - 1}", _format_term(plan, "index")
    yield from emit_thread_index(plan)
    yield f"first = {last} * {plan.width}"
    yield f"rows = range(first, min(first + {plan.width}, a1.shape[-1]))"
    yield f"totals = cuda.local.array({plan.width}, accumulator_type)"
    yield "index = start = i0 * a2"
    yield f"for {last} in rows:"
    yield from indent([f"total = {term}", *_emit_initial_value(plan), f"totals[{last} - first] = total"])
    yield "for index in range(start + 1, min(start + a2, a0.shape[-1])):"
    yield f"    for {last} in rows: totals[{last} - first] = core(totals[{last} - first], {term})"
    yield f"for {last} in rows:"
    yield from indent([f"total = totals[{last} - first]", _format_store(plan)])


def _emit_strided_fold(batch_size: int, load: Callable[[str], str], terms: Callable[[str, str], list[str]]) -> Lines:
    """Folds the loads from ``first`` to ``last``, ``step`` apart, and issues `batch_size` of them before any use.

    A load and its index give a term for each of ``total0, total1...``. A load past ``last`` is clamped, and is not
    used.
    """

    def emit_batch(index: str, is_first: bool) -> Lines:
        yield from (f"loaded{k} = {load(f'min({index} + {k} * step, last)')}" for k in range(batch_size))
        for k in range(batch_size):
            lane_terms = enumerate(terms(f"loaded{k}", f"{index} + {k} * step"))
            if is_first and k == 0:
                yield from (f"total{lane} = {term}" for lane, term in lane_terms)
            else:
                yield f"if {index} + {k} * step <= last:"
                yield from (f"    total{lane} = core(total{lane}, {term})" for lane, term in lane_terms)

    yield from emit_batch("first", True)
    yield f"for index in range(first + {batch_size} * step, last + 1, {batch_size} * step):"
    yield from indent(emit_batch("index", False))


def emit_thread_chunks(plan: Plan) -> Lines:
    """A thread folds a chunk of ``width`` adjacent rows. The chunks are interleaved, so that the loads coalesce."""
    lanes = range(plan.width)
    yield from emit_thread_index(plan)
    yield f"i{plan.ndim - 1} *= {plan.width}"
    yield "first, step, last = i0, a1.shape[0], a0.shape[-1] - 1"
    yield from _emit_strided_fold(
        8 if plan.width <= 8 else 4,
        lambda index: (
            _format_vector_load(plan, index) if plan.width > 1 else format_tuple([_format_element(plan, index)])
        ),
        lambda loaded, index: [f"convert({loaded}[{lane}], {index})" for lane in lanes],
    )
    for lane in lanes:
        yield from [*_emit_initial_value(plan, f"total{lane}"), _format_store(plan, f"total{lane}", lane)]


def _format_reduction_tree(values: list[str]) -> str:
    if len(values) == 1:
        return values[0]
    half = len(values) // 2
    return f"core({_format_reduction_tree(values[:half])}, {_format_reduction_tree(values[half:])})"


def emit_group_chunks(plan: Plan) -> Lines:
    """A group of threads folds a chunk, ``width`` elements per thread per step. Vector loads keep the order."""
    width, group_size, is_vectorised = plan.width, plan.group_size, plan.operands[0].access == "p"
    yield f"group_index, rank = cuda.grid(1) // {group_size}, cuda.threadIdx.x % {group_size}"
    yield from emit_index(plan, "min(group_index, count - 1)")
    yield f"start, vector_end = i0 * a2, a0.shape[-1] & -{width}"
    yield f"first, step, last = start + rank * {width}, {width * group_size}, min(start + a2, vector_end) - {width}"
    yield from _emit_strided_fold(
        4,
        lambda index: (
            _format_vector_load(plan, index)
            if is_vectorised
            else format_tuple(_format_element(plan, f"{index} + {k}") for k in range(width))
        ),
        lambda loaded, index: [
            _format_reduction_tree([f"convert({loaded}[{k}], {index} + {k})" for k in range(width)])
        ],
    )
    active_count = f"(last - start) // {width} + 1"
    if group_size == plan.block_size:
        yield f"total = cuda._reduce_full_block(total0, core, {active_count})"
    else:
        yield f"total = cuda._reduce_group(total0, core, {active_count}, {group_size})"
    yield "if rank != 0 or group_index >= count: return"
    yield f"if last + {width} == vector_end:"
    yield f"    for index in range(vector_end, a0.shape[-1]): total = core(total, {_format_term(plan, 'index')})"
    yield from _emit_initial_value(plan)
    yield _format_store(plan)
