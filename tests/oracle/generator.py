"""Generates a program for a seed: its `entry` function, its options, and cases that each have one right outcome."""

import ast
import random
from dataclasses import replace

import numpy as np

from oracle.arguments import Parameter, Signature, generate_case, list_case_styles
from oracle.constructs.structs import choose_struct_type
from oracle.constructs.threads import ThreadBlock, select_owned_part
from oracle.constructs.tiles import emit_tile_operations
from oracle.constructs.variables import choose_scalar_type, emit_output
from oracle.context import OUTPUT_SIZE, Context, Module, Value, indent_lines
from oracle.program import Program
from oracle.reference import InvalidRun, Reference
from oracle.value_types import (
    DEFINITIONS,
    DTYPE_NAMES,
    INT,
    MIXED,
    NUMERIC_DTYPES,
    Array,
    Tuple,
    can_merge,
    get_merged_type,
    is_numeric_array,
    render_dtype,
)

INT64 = np.dtype(np.int64)
DTYPES = [*NUMERIC_DTYPES, *DTYPE_NAMES, *map(np.dtype, ("i8", "i8", "i4", "f4", "f8", "?"))]
ATOMIC_OPERATIONS = ["add", "add", "sub", "min", "max", "and_", "or_", "xor"]
BLOCK_SHAPES = {1: [(4, 1), (5, 1), (8, 1), (16, 1), (19, 1), (40, 1)], 2: [(2, 2), (4, 2), (3, 5), (8, 2)]}
CASE_ATTEMPT_COUNT = 3
MAX_OUTPUT_COUNT = 4


def add_parameter(context, signature, value_type, **properties):
    name = properties.pop("name", None) or context.module.create_name("a")
    if isinstance(value_type, Array) and name != "out":
        value_type = replace(value_type, is_contiguous=context.sample_boolean(0.6))
    signature.parameters.append(Parameter(name, value_type, context.rng.getrandbits(32), **properties))
    return Value(name, value_type, can_merge(value_type))


def choose_argument_array(context, is_writable, domain_rank=0):
    """The first `domain_rank` axes have an element for each thread."""
    rank = domain_rank + context.choose(0, 0, 1) if domain_rank else context.choose(1, 1, 1, 2)
    return Array(context.rng.choice(context.module.dtypes), (None,) * rank, is_writable)


def add_common_parameters(context, signature, array_count, is_writable):
    def choose_scalar():
        value_type = choose_scalar_type(context)
        return INT if value_type == MIXED else value_type

    parameter_types = [choose_argument_array(context, is_writable) for _ in range(array_count)]
    parameter_types += [INT] + [choose_scalar() for _ in range(context.choose(0, 0, 1, 2))]
    if context.sample_boolean(0.15):
        items = choose_scalar(), context.choose(choose_scalar(), choose_argument_array(context, is_writable))
        parameter_types.append(Tuple(items, context.sample_boolean(0.5)))
    if context.sample_boolean(0.08):
        payload = context.choose(choose_scalar(), choose_argument_array(context, is_writable))
        parameter_types.append(choose_struct_type(context, payload))
    context.rng.shuffle(parameter_types)
    for value_type in parameter_types:
        variable = add_parameter(context, signature, value_type)
        if context.sample_boolean(0.3):
            merged_type = get_merged_type(variable.type)
            variable = Value(variable.text, merged_type, is_assignable=True)
        context.variables.append(variable)


def emit_entry_body(context):
    """Emits statements, and then stores a checksum of some variables in `out`."""
    first_index = len(context.variables)
    context.emit_statements(1 + context.module.budget // 12, 8)
    variables = [each for index, each in enumerate(context.variables) if index >= first_index or each.is_assignable]
    used = [variable for variable in variables if any(variable.text in line for line in context.lines)]
    for variable in context.rng.sample(used, min(len(used), MAX_OUTPUT_COUNT)):
        emit_output(context, variable)


def emit_sequential_entry(context, signature):
    add_parameter(context, signature, Array(INT64, (OUTPUT_SIZE,), is_contiguous=True), name="out")
    add_common_parameters(context, signature, context.choose(1, 2, 2, 3), is_writable=True)
    context.output_format = "out[{}]"
    if signature.is_kernel:
        context.render_result = lambda scope: ""
        emit_entry_body(context)
        return
    scalar_types = [choose_scalar_type(context) for _ in range(2)]
    result_type = context.choose(scalar_types[0], scalar_types[0], Tuple(tuple(scalar_types)))
    context.render_result = lambda scope: scope.generate(result_type)
    view = context.choose_variable(
        lambda each: is_numeric_array(each.type) and each.text[0] == "a" and not each.is_assignable
    )
    if view and context.sample_boolean(0.15):
        context.render_result = lambda scope: view.text + scope.choose("", "[1:]", "[::-2]")
    emit_entry_body(context)
    context.emit(f"return {context.render_result(context)}")


def emit_shared_tile(context, signature):
    size = signature.block[0] * signature.block[1]
    dtype = np.dtype(context.choose("i8", "i4", "f4", "f8"))
    context.emit("rank = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x")
    context.emit(f"tile = cuda.shared.array({size}, {render_dtype(dtype)})", "tile[rank] = rank", "cuda.syncthreads()")
    context.variables.append(Value("rank", INT))
    context.thread_block = ThreadBlock(Array(dtype, (size,)), ("cuda.blockIdx.x", "out.shape[0]", "cuda.gridDim.x"))
    if context.sample_boolean(0.3):
        emit_tile_operations(context)


def emit_parallel_entry(context, signature):
    """Each thread writes only its own elements of the arrays, at indices `i` or `i, j`."""
    rank = context.choose(1, 1, 2)
    indices = ["i", "j"][:rank]
    signature.block = context.rng.choice(BLOCK_SHAPES[rank])
    signature.domain_axes = context.choose((0, 1), (1, 0)) if rank == 2 else (0,)
    output_type = Array(INT64, (None,) * rank + (OUTPUT_SIZE,), is_contiguous=True)
    add_parameter(context, signature, output_type, name="out", domain_rank=rank)
    add_common_parameters(context, signature, context.choose(0, 1), is_writable=False)
    owned = []
    for is_writable in [False, True, True][: context.choose(2, 2, 3)]:
        array = add_parameter(context, signature, choose_argument_array(context, is_writable, rank), domain_rank=rank)
        owned += [select_owned_part(array, indices)] + [Value(array.text, array.type)] * (not is_writable)
    if context.sample_boolean(0.35):
        array_type = Array(np.dtype(context.choose("i4", "i8", "u4", "u8", "i1", "u1", "i2", "u2")), (None,))
        context.atomic_arrays = (
            (add_parameter(context, signature, array_type), context.rng.choice(ATOMIC_OPERATIONS)),
        )
    context.output_format = f"out[{', '.join(indices)}, {{}}]"
    context.render_result = lambda scope: ""
    context.variables += [Value(context.choose("cuda.threadIdx.x", "cuda.blockIdx.x", "cuda.blockDim.x"), INT)]
    owned += [Value(index, INT) for index in indices]

    guards = ["return", "return", "branch", "loop" if rank == 1 else "branch"]
    guard = context.rng.choice(guards)
    if guard == "return" and context.sample_boolean(0.7):
        emit_shared_tile(context, signature)
    if guard == "loop":
        signature.has_grid_stride_loop = True
        header = "for i in range(cuda.grid(1), out.shape[0], cuda.gridsize(1)):"
    else:
        position = context.choose("cuda.grid(1)", "cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x")
        names = ", ".join(indices[axis] for axis in signature.domain_axes)
        context.emit(f"{names} = {position if rank == 1 else 'cuda.grid(2)'}")
        condition = " and ".join(f"{index} < out.shape[{axis}]" for axis, index in enumerate(indices))
        header = f"if {condition}:"
    if guard == "return":
        context.emit(f"if not ({condition}):", "    return")
        context.variables += owned
        emit_entry_body(context)
    else:
        with context.open_block(header, *owned) as body:
            emit_entry_body(body)


def generate_source(rng, kind):
    """Returns a Program without cases, and the Signature of its entry."""
    module = Module(rng, rng.sample(DTYPES, rng.choice([1, 2, 2, 3])), budget=rng.choice([6, 10, 16, 24, 36]))
    if rng.random() < 0.2:
        module.globals.append(Value("TABLE", Array(np.dtype(np.int32), (5,), False, True, True)))
    context, signature = Context(module, list(module.globals)), Signature(is_kernel=kind != "njit")
    context.can_use_prange = kind == "njit" and rng.random() < 0.45
    (emit_parallel_entry if kind == "threads" else emit_sequential_entry)(context, signature)
    header = f"def entry({', '.join(parameter.name for parameter in signature.parameters)}):"
    source = "\n".join([DEFINITIONS, *module.lines, header, *indent_lines(context.lines)])
    options = {"parallel": True} if context.can_use_prange else {}
    vector_bits = rng.choice([None, None, "128", "0", "256"]) if kind == "threads" else None
    environment = {"KERNLET_CPU_VECTOR_BITS": vector_bits} if vector_bits else {}
    return Program(ast.unparse(ast.parse(source)), signature.is_kernel, (), options, environment), signature


def sample_valid_case(rng, reference, signature, style):
    """Returns a case and its outcome, or None. For typical extents, it prefers one that does not raise."""
    found = None
    for _ in range(CASE_ATTEMPT_COUNT):
        case = generate_case(rng, signature, style)
        try:
            found = case, reference.run(case)
        except InvalidRun:
            continue
        if style.has_short_arrays or style.empty_parameter or not found[1].exceptions:
            break
    return found


def generate_program(seed):
    """Returns the seed's Program, and the expected Outcome of each of its cases."""
    rng = random.Random(seed)
    kind = rng.choices(["kernel", "threads", "njit"], [4, 3, 3])[0]
    while True:
        program, signature = generate_source(rng, kind)
        reference = Reference(program)
        first_style, *styles = list_case_styles(signature)
        first = sample_valid_case(rng, reference, signature, first_style)
        # A program that always raises tests only the statements before the exception.
        if first and (not first[1].exceptions or rng.random() < 0.1):
            break
    others = [sample_valid_case(rng, reference, signature, style) for style in styles]
    pairs = [first, *filter(None, others)]
    if not first[1].exceptions and rng.random() < 0.3:
        program = replace(program, options=program.options | {"boundscheck": False})
        pairs = [pair for pair in pairs if not pair[1].exceptions]
    cases, outcomes = zip(*pairs)
    return replace(program, cases=cases), outcomes
