"""Constant lists, functions chosen from a tuple at run time, and the minimum and maximum of tuples."""

from oracle.constructs.numbers import fill_template, sample_number
from oracle.context import expression
from oracle.value_types import INT


@expression(INT, weight=0.5)
def generate_list_item(context, value_type):
    """A long list is loaded from a table, and a short one by selects."""
    name, count = context.module.create_name("LIST"), context.choose(2, 5, 23)
    context.module.lines.append(f"{name} = {[sample_number(context.rng, INT) for _ in range(count)]}")
    return fill_template(context, f"{name}[{{i}} % {count}]", f"{name}[-1 - {{i}} % len({name})]", f"max({name}[1:])")


@expression(INT, weight=0.5)
def generate_chosen_call(context, value_type):
    name = context.module.create_name("function")
    context.module.lines += ["@device_function", f"def {name}(x, y):", "    return x ^ y"]
    functions = context.rng.sample([name, "min", "max", "(lambda x, y: x - y)"], context.choose(2, 3))
    return fill_template(context, f"({', '.join(functions)})[{{i}} % {len(functions)}]({{i}}, {{i}})")


@expression(INT, weight=0.4)
def generate_tuple_extremum(context, value_type):
    return fill_template(context, "min(({i}, {i}), ({i}, K))[1]", "max([(K, {i}), ({i}, {i}), (2, 0)])[1]")
