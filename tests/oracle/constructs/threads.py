"""Shared memory, barriers, atomics and `prange`."""

from dataclasses import dataclass, replace

from oracle.constructs.arrays import generate_index
from oracle.constructs.control_flow import MAX_BLOCK_DEPTH, create_counter
from oracle.constructs.numbers import fill_template
from oracle.constructs.variables import generate_stored_value
from oracle.context import Value, statement
from oracle.value_types import BOOL, FLOAT, INT, Array, Record, Scalar, get_element_type

REDUCTIONS = {
    INT: ["X += {i}", "X -= {i}", "X ^= {i}", "X |= {i}", "X &= {i}", "X *= {i} % 3 + 1", "X = max(X, {i})"],
    FLOAT: ["X += {f}", "X -= {f}", "X = min(X, {f})"],
}


@dataclass(frozen=True)
class ThreadBlock:
    """A kernel's shared array `tile`, which has an element for each `rank` of a thread in its block."""

    tile: Array
    uniform_integers: tuple  # Expressions that have one value in all threads of a block.


def select_owned_part(array, indices):
    """The element or subarray of the Value `array` that belongs to the thread or iteration with `indices`."""
    text, array_type = f"{array.text}[{', '.join(indices)}]", array.type
    if len(array_type.shape) > len(indices):
        return Value(text, replace(array_type, shape=array_type.shape[len(indices) :]))
    return Value(text, get_element_type(array_type.dtype, array_type.is_writable), is_element=array_type.is_writable)


def remove_write_access(variables):
    """The variables that concurrent iterations can all read."""
    return [
        Value(variable.text, variable.type)
        if isinstance(variable.type, Scalar)
        else Value(variable.text, replace(variable.type, is_writable=False))
        for variable in variables
        if isinstance(variable.type, (Scalar, Array, Record))
    ]


@statement(weight=10, is_leaf=True)
def emit_shared_exchange(context):
    """Between two barriers, the threads read the tile and none writes it."""
    if not context.thread_block:
        return NotImplemented
    tile = context.thread_block.tile
    element_type = get_element_type(tile.dtype)
    context.emit(f"tile[rank] = {generate_stored_value(context, element_type)}", "cuda.syncthreads()")
    index = fill_template(context, "rank + K", "{i}", "-1 - rank", "rank ^ 1")
    context.declare(element_type, f"tile[{index} % {tile.shape[0]}]")
    context.emit("cuda.syncthreads()")


@statement(weight=2)
def emit_tree_reduction(context):
    if not context.thread_block:
        return NotImplemented
    size, stride = context.thread_block.tile.shape[0], context.module.create_name("stride")
    context.emit(f"{stride} = {1 << (size - 1).bit_length() - 1}")
    with context.open_block(f"while {stride} > 0:") as body:
        with body.open_block(f"if rank < {stride} and rank + {stride} < {size}:") as branch:
            branch.emit(f"tile[rank] += tile[rank + {stride}]")
        body.emit("cuda.syncthreads()", f"{stride} //= 2")
    context.declare(get_element_type(context.thread_block.tile.dtype), "tile[0]")
    context.emit("cuda.syncthreads()")


@statement()
def emit_counting_barrier(context):
    if not context.thread_block:
        return NotImplemented
    context.declare(INT, f"cuda.syncthreads_count({context.generate(BOOL)})")


@statement(weight=5)
def emit_uniform_block(context):
    """A loop or a branch that may contain barriers."""
    if not context.thread_block or context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    uniform, counter = context.rng.choice(context.thread_block.uniform_integers), create_counter(context)
    loop = f"for {counter.text} in range({uniform} % 3 + 1):", counter
    header, *variables = context.choose(loop, loop, [f"if {uniform} & 1:"])
    with context.open_block(header, *variables, thread_block=context.thread_block, is_in_loop=False) as body:
        body.emit_statements(2, 3)


@statement(weight=8, is_leaf=True)
def emit_atomic(context):
    """The result is unused and each array has one operation, so the order of threads does not matter."""
    if not context.atomic_arrays:
        return NotImplemented
    array, operation = context.rng.choice(context.atomic_arrays)
    index = generate_index(context, array.text, array.type, 0)
    value = f"np.{array.type.dtype}({context.generate(INT)})"
    context.emit(f"cuda.atomic.{operation}({array.text}, {index}, {value})")


@statement(weight=12, is_leaf=True)
def emit_parallel_loop(context):
    array = context.choose_variable(lambda variable: isinstance(variable.type, Array) and variable.type.is_writable)
    if not context.can_use_prange or not array or context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    variables = remove_write_access(variable for variable in context.variables if variable != array)
    accumulator_types = [context.choose(INT, INT, FLOAT) for _ in range(context.choose(0, 1, 1, 2))]
    accumulators = [context.declare(each, context.generate(each)) for each in accumulator_types]
    counter = create_counter(context)
    changes = {"variables": [*variables, counter, select_owned_part(array, [counter.text])], "can_use_prange": False}
    # A store to `out`, a `break` or a `return` must make the loop run in order.
    if context.sample_boolean(0.8):
        changes |= {"output_format": None, "render_result": None}
    header = f"for {counter.text} in prange({array.text}.shape[0]):"
    with context.open_block(header, is_in_loop=context.sample_boolean(0.2), **changes) as body:
        body.emit_statements(1, 3)
        for accumulator in accumulators:
            template = context.rng.choice(REDUCTIONS[accumulator.type]).replace("X", accumulator.text)
            body.emit(fill_template(body, template)[1:-1])
