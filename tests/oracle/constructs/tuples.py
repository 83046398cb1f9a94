"""Tuples, named tuples and optionals."""

from dataclasses import replace

from oracle.constructs.numbers import fill_template
from oracle.context import Step, Value, expression, projection, statement
from oracle.value_types import BOOL, INT, TUPLE_FIELDS, Optional, Tuple, can_merge, render_tuple


@expression(Tuple, weight=6, is_leaf=True)
def generate_tuple(context, value_type):
    return render_tuple([context.generate(item) for item in value_type.items], value_type.is_named)


@projection(Tuple, weight=5, is_leaf=True)
def select_item(context, value_type):
    index = context.rng.randrange(len(value_type.items))
    suffixes = [f"[{index}]", f"[{index - len(value_type.items)}]"]
    suffix = f".{TUPLE_FIELDS[index]}" if value_type.is_named else context.rng.choice(suffixes)
    return Step(value_type.items[index], lambda text: text + suffix)


@projection(Tuple)
def reverse_tuple(context, value_type):
    return Step(Tuple(value_type.items[::-1]), "{}[::-1]".format)


@expression(INT, weight=0.7)
def generate_tuple_operation(context, value_type):
    templates = ["(np.int64({i}), np.int64({i}), np.int64(K))[{i} % 3]", "sum(({i}, {i}, K))", "max(({i}, {i}))"]
    return fill_template(context, *templates, "(({i},) + ({i}, K))[1]")


@expression(BOOL, weight=0.5)
def generate_tuple_comparison(context, value_type):
    return fill_template(context, "({i}, {i}) CMP ({i}, {i})")


@statement()
def emit_unpacking(context):
    value = context.find(lambda candidate: isinstance(candidate, Tuple))
    if not value:
        return NotImplemented
    variables = [Value(context.module.create_name("v"), item, can_merge(item)) for item in value.type.items]
    names = [variable.text for variable in variables]
    if context.sample_boolean(0.3):
        variables, names = variables[:1], [names[0], f"*{names[1]}"]
    context.emit(f"{', '.join(names)} = {value.text}")
    context.variables += variables


@expression(Optional, weight=8, is_leaf=True)
def generate_optional(context, value_type):
    template = context.choose("None", "{item}", "({item} if {condition} else None)")
    return context.fill(template, item=value_type.item, condition=BOOL)


@projection(Optional)
def replace_none(context, value_type):
    def render(text):
        name = text if text.isidentifier() else context.declare(value_type, text).text
        return f"({context.generate(value_type.item)} if {name} is None else {name})"

    return Step(value_type.item, render)


@statement(weight=2)
def emit_none_test(context):
    optional = context.choose_variable(lambda variable: isinstance(variable.type, Optional))
    if not optional:
        return NotImplemented
    variables = [variable for variable in context.variables if variable != optional]
    variables.append(replace(optional, type=optional.type.item, is_assignable=False))
    with context.open_block(f"if {optional.text} is not None:", variables=variables) as body:
        body.emit_statements(1, 2)


@statement(weight=0.15)
def emit_unchecked_optional(context):
    """The condition reads memory, because arithmetic on a constant None is a compile error."""
    if not context.output_format:
        return NotImplemented
    optional = context.declare(Optional(INT), f"None if {context.choose_output()} & 1 else {context.generate(INT)}")
    context.declare(INT, f"{optional.text} + 1")
