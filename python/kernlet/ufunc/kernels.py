"""The kernels of ufuncs, as source in the kernel language, since their arity varies."""

from collections.abc import Iterable

from kernlet.ufunc.plan import Lines, Plan, emit_index, emit_thread_index, format_tuple, indent


def _format_call(plan: Plan, inputs: Iterable[str], suffix: str = "") -> str:
    return f"{', '.join(output.format_element(suffix) for output in plan.outputs)} = core{format_tuple(inputs)}"


def _emit_scalar_loop(plan: Plan) -> Lines:
    yield f"for i{plan.ndim - 1} in range(first, min(first + {plan.width}, {plan.format_extent(1)})):"
    yield f"    {_format_call(plan, (operand.format_element() for operand in plan.inputs))}"


def emit_host_chunks(plan: Plan) -> Lines:
    """For the host: a thread processes ``width`` consecutive elements along the last axis."""
    yield from emit_thread_index(plan)
    yield f"first = i{plan.ndim - 1} * {plan.width}"
    yield from _emit_scalar_loop(plan)


def emit_vectorised(plan: Plan) -> Lines:
    """A thread processes ``width`` elements, with one vector access per operand. A row's remainder is a scalar loop."""
    yield from emit_thread_index(plan)
    yield f"first = i{plan.ndim - 1} = i{plan.ndim - 1} * {plan.width}"
    yield f"if first + {plan.width} > {plan.format_extent(1)}:"
    yield from indent([*_emit_scalar_loop(plan), "return"])
    for operand in plan.inputs:
        vector_load = f"cuda._load_vector({operand.name}, {operand.format_index()}, {plan.width})"
        yield f"{operand.name}_ = {vector_load if operand.access == 'p' else operand.format_element()}"
    for k in range(plan.width):
        inputs = (f"{operand.name}_[{k}]" if operand.access == "p" else f"{operand.name}_" for operand in plan.inputs)
        yield f"{', '.join(f'{operand.name}_{k}' for operand in plan.outputs)} = core{format_tuple(inputs)}"
    for operand in plan.outputs:
        results = format_tuple(f"{operand.name}_{k}" for k in range(plan.width))
        yield f"cuda._store_vector({operand.name}, {operand.format_index()}, {results})"


def emit_strided(plan: Plan) -> Lines:
    """For any strides: a thread processes ``width`` elements, a block apart, and issues all loads before any use."""
    yield f"first = cuda.blockIdx.x * {plan.block_size * plan.width} + cuda.threadIdx.x"
    for k in range(plan.width):
        yield from emit_index(plan, f"min(first + {k * plan.block_size}, count - 1)", f"_{k}")
        yield from (f"{operand.name}_{k} = {operand.format_element(f'_{k}')}" for operand in plan.inputs)
    for k in range(plan.width):
        yield f"if first + {k * plan.block_size} < count:"
        yield f"    {_format_call(plan, (f'{operand.name}_{k}' for operand in plan.inputs), f'_{k}')}"


def emit_tiled(plan: Plan) -> Lines:
    """For transposed inputs: a block processes a ``width`` by ``width`` tile of the last two axes.

    Its threads load those inputs along the columns into shared memory, and access all other operands along the rows.
    """
    side, row, column = plan.width, f"i{plan.ndim - 2}", f"i{plan.ndim - 1}"
    steps = range(0, side, plan.block_size // side)
    tiled = [operand for operand in plan.inputs if operand.access == "t"]

    def emit_tile_index(row_offset: str, column_offset: str, suffix: str) -> Lines:
        yield from (f"i{axis}{suffix} = i{axis}" for axis in range(plan.ndim - 2))
        yield f"{row}{suffix} = uint32(min(top + {row_offset}, {plan.format_extent(2)} - 1))"
        yield f"{column}{suffix} = uint32(min(left + {column_offset}, {plan.format_extent(1)} - 1))"

    yield from emit_index(plan, "cuda.blockIdx.x")
    yield f"top, left = {row} * {side}, {column} * {side}"
    yield f"y, x = cuda.threadIdx.x // {side}, cuda.threadIdx.x % {side}"
    # The extra column avoids bank conflicts.
    yield from (
        f"{operand.name}_tile = cuda.shared.array(({side}, {side + 1}), {operand.name}.dtype)" for operand in tiled
    )
    for k in steps:
        yield from emit_tile_index("x", f"y + {k}", "_t")
        yield from (f"{operand.name}_t{k} = {operand.format_element('_t')}" for operand in tiled)
        yield from emit_tile_index(f"y + {k}", "x", f"_{k}")
        yield from (
            f"{operand.name}_{k} = {operand.format_element(f'_{k}')}" for operand in plan.inputs if operand not in tiled
        )
    yield from (f"{operand.name}_tile[y + {k}, x] = {operand.name}_t{k}" for k in steps for operand in tiled)
    yield "cuda.syncthreads()"
    for k in steps:
        inputs = (
            f"{operand.name}_tile[x, y + {k}]" if operand in tiled else f"{operand.name}_{k}" for operand in plan.inputs
        )
        yield f"if top + y + {k} < {plan.format_extent(2)} and left + x < {plan.format_extent(1)}:"
        yield f"    {_format_call(plan, inputs, f'_{k}')}"


def emit_gufunc(plan: Plan) -> Lines:
    """For a gufunc: a thread calls the function once, on the core dimensions of each operand."""
    yield from emit_thread_index(plan)
    yield f"core{format_tuple(operand.format_element() for operand in plan.operands)}"
