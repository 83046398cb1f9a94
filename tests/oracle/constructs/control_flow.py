"""Branches, loops, early exits, exceptions, and variables that only some paths assign."""

from dataclasses import replace

from oracle.constructs.arrays import generate_load
from oracle.constructs.numbers import fill_template
from oracle.constructs.variables import choose_array_type, choose_type, emit_output
from oracle.context import Value, statement
from oracle.value_types import BOOL, FLOAT, INT, Array, Record, can_merge, get_element_type, render_tuple

MAX_BLOCK_DEPTH = 3
EXCEPTION_TYPES = ["ValueError", "KeyError", "ArithmeticError", "RuntimeError"]


def create_counter(context):
    return Value(context.module.create_name("k"), INT, is_counter=True)


def emit_loop_body(context, header, *variables, first_lines=()):
    with context.open_block(header, *variables, is_in_loop=True) as body:
        body.emit(*first_lines)
        body.emit_statements(1, 4)
        if context.sample_boolean(0.4):
            emit_output(body)
    if context.sample_boolean(0.15):
        with context.open_block("else:") as body:
            body.emit_statements(1, 1)


def generate_range(context):
    array = context.choose_variable(lambda variable: isinstance(variable.type, Array))
    bound = context.choose_variable(lambda variable: variable.type == INT)
    stops = ["2", "3", "4", "{i} % 5"]
    stops += [f"{array.text}.shape[0]", f"len({array.text}) - 1"] if array else []
    stops += [bound.text, f"min({bound.text}, 4)"] if bound else []
    formats = ["range({})"] * 8 + ["range(1, {})", "range(0, {}, 2)", "range({} - 1, -1, -1)", "reversed(range({}))"]
    template = context.choose(*formats, "range({{i}} % 3, {}, {{i}} % 4)").format(context.rng.choice(stops))
    return fill_template(context, template)


@statement(weight=3)
def emit_branch(context):
    if context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    for header in [f"if {context.generate(BOOL)}:", "else:"][: context.choose(1, 2)]:
        with context.open_block(header) as body:
            body.emit_statements(1, 2)


@statement(weight=0.7)
def emit_merged_declaration(context):
    value_type, name = choose_type(context), context.module.create_name("v")
    if not can_merge(value_type):
        return NotImplemented
    for header in f"if {context.generate(BOOL)}:", "else:":
        with context.open_block(header) as body:
            body.emit(f"{name} = {body.generate(value_type)}")
    context.variables.append(Value(name, value_type, is_assignable=True))


@statement(weight=5)
def emit_range_loop(context):
    if context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    counter = create_counter(context)
    emit_loop_body(context, f"for {counter.text} in {generate_range(context)}:", counter)


@statement(weight=3)
def emit_reduction_loop(context):
    """A loop without branches, which is the kind that the optimiser transforms most."""
    value_type = context.choose(INT, INT, FLOAT)
    accumulator, counter = context.declare(value_type, "0"), create_counter(context)
    with context.open_block(f"for {counter.text} in {generate_range(context)}:", counter) as body:
        terms = [generate_load(body, value_type) for _ in range(context.choose(1, 2, 3))]
        terms = [body.generate(value_type) if term is NotImplemented else term for term in terms]
        body.emit(f"{accumulator.text} += {context.choose(' + ', ' - ', ' * ').join(terms)}")


@statement(weight=3)
def emit_recurrence(context):
    """A loop that carries a value of any type to its next iteration, while the previous value is still in use."""
    value_type = context.choose(choose_type(context), choose_array_type(context))
    if context.block_depth >= MAX_BLOCK_DEPTH or not can_merge(value_type):
        return NotImplemented
    state, counter = context.declare(value_type, context.generate(value_type)), create_counter(context)
    with context.open_block(f"for {counter.text} in {generate_range(context)}:", counter, is_in_loop=True) as body:
        next_state = body.declare(value_type, body.generate(value_type))
        body.emit_statements(0, 2)
        emit_output(body, state)
        body.emit(f"{state.text} = {next_state.text}")


@statement(weight=1.2)
def emit_while_loop(context):
    if context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    counter = create_counter(context)
    context.emit(f"{counter.text} = -1")
    condition = fill_template(context, *(f"{counter.text} < {limit}" for limit in ("2", "{i} % 4", "3 and {b}")))
    emit_loop_body(context, f"while {condition}:", counter, first_lines=[f"{counter.text} += 1"])


@statement(weight=1.5)
def emit_array_loop(context):
    def find_iterable():
        value = context.find(lambda candidate: isinstance(candidate, Array))
        if not value:
            return None
        array, name = value.type, context.module.create_name("v")
        if len(array.shape) > 1 and context.sample_boolean(0.7):
            return value.text, Value(name, replace(array, shape=array.shape[1:], has_constant_shape=False))
        suffix = ".flat" * (len(array.shape) > 1)
        return value.text + suffix, Value(name, get_element_type(array.dtype, array.is_writable))

    first = context.block_depth < MAX_BLOCK_DEPTH and find_iterable()
    if not first:
        return NotImplemented
    (iterable, item), form = first, context.choose("plain", "enumerate", "zip")
    if form == "enumerate":
        counter = create_counter(context)
        emit_loop_body(context, f"for {counter.text}, {item.text} in enumerate({iterable}):", counter, item)
    elif form == "zip" and (second := find_iterable()):
        header = f"for {item.text}, {second[1].text} in zip({iterable}, {second[0]}):"
        emit_loop_body(context, header, item, second[1])
    else:
        emit_loop_body(context, f"for {item.text} in {iterable}:", item)


@statement(weight=0.5)
def emit_tuple_loop(context):
    if context.block_depth >= MAX_BLOCK_DEPTH:
        return NotImplemented
    item = Value(context.module.create_name("v"), choose_type(context, is_nested=True))
    items = [context.generate(item.type) for _ in range(2)]
    emit_loop_body(context, f"for {item.text} in {render_tuple(items)}:", item)


@statement(weight=4)
def emit_loop_exit(context):
    if not context.is_in_loop:
        return NotImplemented
    with context.open_block(f"if {context.generate(BOOL)}:") as body:
        body.emit_statements(0, 1)
        body.emit(context.choose("break", "continue"))


@statement(weight=0.8)
def emit_early_return(context):
    if not context.render_result:
        return NotImplemented
    with context.open_block(f"if {context.generate(BOOL)}:") as body:
        body.emit_statements(0, 1)
        body.emit(f"return {context.render_result(body)}")


@statement(weight=0.4)
def emit_raise(context):
    if context.sample_boolean(0.3):
        context.emit(f"assert {fill_template(context, '{i} != K')}, 'generated'")
        return
    with context.open_block(f"if {fill_template(context, '{i} == K', '{i} > 20')}:") as body:
        body.emit(f"raise {context.rng.choice(EXCEPTION_TYPES)}('generated')")


@statement(weight=0.4)
def emit_partial_assignment(context):
    """Uses the variable only in the ways that must raise UnboundLocalError, which the reference lists too."""
    if not context.output_format or context.function_depth:
        return NotImplemented
    uses = [(INT, "")]
    for dtype in context.module.dtypes:
        uses += [(Array(dtype, (None,), is_writable=False), "[0]")] * (dtype.kind in "iu")
        uses += [(Record(dtype, is_writable=False), ".count")] * bool(dtype.names)
    (value_type, suffix), name = context.rng.choice(uses), context.module.create_name("v")
    is_loop = context.sample_boolean(0.4)
    header = f"for _ in {generate_range(context)}:" if is_loop else f"if {context.generate(BOOL)}:"
    with context.open_block(header) as body:
        body.emit(f"{name} = {body.generate(value_type)}")
    context.emit_statements(0, 1)
    context.emit(f"{context.choose_output()} = {name}{suffix}")
