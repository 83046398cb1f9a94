"""Declarations, assignments, stores, and the statements that make a variable's value visible in `out`."""

from dataclasses import replace

from oracle.constructs.numbers import fill_template
from oracle.constructs.records import render_string_literal
from oracle.context import expression, statement
from oracle.value_types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    MIXED,
    NARROW,
    UINT,
    Array,
    Closure,
    Optional,
    Record,
    Scalar,
    String,
    Tuple,
    can_merge,
    get_element_type,
    get_merged_type,
)

UPDATES = {
    INT: ["+= {i}", "+= {i}", "-= {i}", "^= {i}", "*= K", "//= K", "%= 1009", "|= {i}"],
    UINT: ["+= K", "^= {u}", ">>= 1", "%= MODULUS"],
    MIXED: ["+= K", ">>= 1"],
    FLOAT: ["+= {f}", "+= {f}", "-= {f}", "*= 2"],
    COMPLEX: ["+= {c}", "-= {f}"],
    BOOL: ["|= {b}", "^= {b}"],
}
CHECKSUM_FORMATS = {
    INT: "{0}",
    FLOAT: "int({0} * 1024)",
    COMPLEX: "int(({0} * (2 - 64j)).real)",
    BOOL: "int({0})",
}


def choose_scalar_type(context):
    if context.sample_boolean(0.4):
        element_type = get_element_type(context.rng.choice(context.module.dtypes))
        if isinstance(element_type, Scalar):
            return element_type
    return context.rng.choices([INT, FLOAT, BOOL, UINT, MIXED, NARROW, COMPLEX], [24, 6, 2, 1, 1, 1, 1])[0]


def choose_array_type(context):
    extent = context.module.local_extent
    return Array(context.rng.choice(context.module.dtypes), context.choose(*[(extent,)] * 4, (2, extent)))


def choose_closure_type(context):
    parameters = tuple(choose_type(context, is_nested=True) for _ in range(context.choose(0, 1, 1, 2)))
    return Closure(parameters, choose_type(context, is_nested=True))


def choose_type(context, is_nested=False):
    """A type for a variable, a parameter or a result. If `is_nested`, one for a member of another type."""
    kind = context.rng.choices(
        ["existing", "scalar", "array", "tuple", "optional", "closure"],
        [6, 6, 3] + [0] * 3 if is_nested else [6, 4, 3, 2, 1, 1.5],
    )[0]
    if kind == "existing":
        value = context.find_type(lambda value_type: not isinstance(value_type, (Closure, Optional)))
        return get_merged_type(value) if value else INT
    if kind == "tuple":
        items = tuple(choose_type(context, is_nested=True) for _ in range(context.choose(2, 2, 3)))
        return Tuple(items, context.sample_boolean(0.4))
    if kind == "optional":
        return Optional(choose_type(context, is_nested=True))
    if kind == "closure":
        return choose_closure_type(context)
    return choose_scalar_type(context) if kind == "scalar" else choose_array_type(context)


def generate_checksum(context, variable):
    """An INT expression that depends on the contents of `variable`, or None."""
    value = context.find(lambda value_type: isinstance(value_type, (Scalar, String)), variable)
    if not value:
        return None
    if isinstance(value.type, String):
        return f"(len({value.text}) * 2 + int({value.text} == {render_string_literal(context.rng, value.type.dtype)}))"
    return CHECKSUM_FORMATS.get(value.type, "np.int64({0})").format(value.text)


def generate_stored_value(context, element_type):
    """A value for a memory location of `element_type`. A store converts, so more types fit than fit a variable."""
    if isinstance(element_type, String) and context.sample_boolean(0.3):
        return render_string_literal(context.rng, element_type.dtype)
    if isinstance(element_type, Record):
        return context.generate(replace(element_type, is_writable=False))
    if element_type in (INT, NARROW, UINT):
        return context.generate(context.choose(*[INT] * 6, element_type, element_type, UINT, MIXED))
    return context.generate(element_type)


def choose_target(context):
    """A variable or a memory location that can be assigned, or None."""
    if context.sample_boolean(0.5):
        return context.choose_variable(lambda variable: variable.is_assignable)
    return context.find(lambda value_type: True, needs_element=True)


def generate_assigned_value(context, target):
    return generate_stored_value(context, target.type) if target.is_element else context.generate(target.type)


@expression(weight=14, is_leaf=True)
def generate_reference(context, value_type):
    value = context.find_subtype(value_type)
    return value.text if value else NotImplemented


@expression(weight=1)
def generate_conditional(context, value_type):
    if not can_merge(value_type):
        return NotImplemented
    return context.fill("({value} if {condition} else {value})", value=value_type, condition=BOOL)


@expression(INT, weight=2)
def generate_any_checksum(context, value_type):
    variable = context.choose_variable()
    return (variable and generate_checksum(context, variable)) or NotImplemented


@statement(weight=3, is_leaf=True)
def emit_declaration(context):
    value_type = choose_type(context)
    context.declare(value_type, context.generate(value_type))


@statement(weight=2)
def emit_alias(context):
    """Keeps a part or view of a variable, which later statements may change or overwrite."""
    value = context.find(lambda value_type: not isinstance(value_type, Scalar))
    if not value:
        return NotImplemented
    context.declare(context.choose(value.type, get_merged_type(value.type)), value.text)


@statement(weight=8, is_leaf=True)
def emit_assignment(context):
    target = choose_target(context)
    if not target:
        return NotImplemented
    context.emit(f"{target.text} = {generate_assigned_value(context, target)}")


@statement(weight=3)
def emit_update(context):
    target = choose_target(context)
    if not target or target.type not in UPDATES:
        return NotImplemented
    context.emit(f"{target.text} {fill_template(context, *UPDATES[target.type])[1:-1]}")


@statement(weight=2)
def emit_parallel_assignment(context):
    first, second = choose_target(context), choose_target(context)
    if not first or not second:
        return NotImplemented
    if first.type == second.type and context.sample_boolean(0.6):
        values = second.text, first.text
    else:
        values = generate_assigned_value(context, first), generate_assigned_value(context, second)
    context.emit(f"{first.text}, {second.text} = {', '.join(values)}")


@statement(weight=2)
def emit_output(context, variable=None):
    variable = variable or context.choose_variable()
    checksum = context.output_format and variable and generate_checksum(context, variable)
    if not checksum:
        return NotImplemented
    context.emit(f"{context.choose_output()} += {checksum}")
