"""Reductions over generator expressions."""

from dataclasses import replace

from oracle.constructs.numbers import fill_template
from oracle.context import Value, expression
from oracle.value_types import BOOL, INT, Array, get_element_type


def render_loop(context):
    """Returns a `for` clause, and the variable that it binds."""
    name = context.module.create_name("g")
    array = context.find(lambda candidate: isinstance(candidate, Array) and len(candidate.shape) == 1)
    if array and context.sample_boolean(0.5):
        item_type = get_element_type(array.type.dtype, array.type.is_writable)
        return f"for {name} in {array.text}", Value(name, item_type)
    iterable = fill_template(context, "range(K)", "range({i} % 4)", "range(3, {i} % 4, -1)", "({i}, K)")
    return f"for {name} in {iterable}", Value(name, INT, is_counter=True)


def render_generator(context, template):
    """Returns None if a subexpression needs a statement, which cannot see the loop variables."""
    inner, clauses = replace(context, lines=[], variables=list(context.variables), thread_block=None), []
    for _ in range(context.choose(1, 1, 1, 2)):
        clause, variable = render_loop(inner)
        inner.variables.append(variable)
        clauses.append(clause + (f" if {inner.generate(BOOL)}" if context.sample_boolean(0.3) else ""))
    item = fill_template(inner, template)
    return None if inner.lines else f"({item} {' '.join(clauses)})"


@expression(INT, weight=1.2)
def generate_generator_reduction(context, value_type):
    # Python's own sum is not checked for overflow, so its items are small.
    item, template = context.choose(
        ("int({i}) % 1009", "sum({})"),
        ("int({i}) % 5", "math.prod({})"),
        ("{i}", "min({})"),
        ("{i}", "max({}, default=-3)"),
        ("({i}, {i})", "min({}, default=(0, 1))[1]"),
    )
    generator = render_generator(context, item)
    return template.format(generator) if generator else NotImplemented


@expression(BOOL, weight=0.8)
def generate_generator_search(context, value_type):
    generator = render_generator(context, context.choose("{b}", "{b}", "{i}"))
    return context.choose("any", "all") + generator if generator else NotImplemented
