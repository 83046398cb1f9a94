"""Records and fixed-width strings."""

from dataclasses import replace

from oracle.context import Step, expression, projection
from oracle.value_types import BOOL, INT, Array, Record, String, get_element_type


def render_string_literal(rng, dtype):
    text = rng.choice(["", "a", "b", "ab", "ba", "abc"])
    return repr(text.encode() if dtype.kind == "S" else text)


def choose_field(context, dtype):
    """Returns the dtype of a random field, and the function that renders an access to it."""
    name = context.rng.choice(dtype.names)
    return dtype[name], context.choose(f"{{}}.{name}", f"{{}}[{name!r}]").format


@projection(Record, is_leaf=True)
def select_field(context, record):
    dtype, render = choose_field(context, record.dtype)
    if dtype.shape:
        return Step(Array(dtype.base, dtype.shape, record.is_writable), render)
    return Step(get_element_type(dtype, record.is_writable), render, record.is_writable)


@projection(Array, weight=5)
def select_field_array(context, array):
    if not array.dtype.names:
        return NotImplemented
    dtype, render = choose_field(context, array.dtype)
    return Step(replace(array, dtype=dtype.base, shape=array.shape + dtype.shape, is_contiguous=False), render)


@expression(Record, String, weight=0.001, is_leaf=True)
def generate_element(context, value_type):
    """Records and strings have no constructor, so where no variable holds one, a new array does."""
    return context.generate(Array(value_type.dtype, (2,))) + "[1]"


@projection(String, weight=0.3)
def get_string_length(context, string):
    return Step(INT, "len({})".format)


@expression(BOOL, weight=3)
def generate_string_comparison(context, value_type):
    left = context.find(lambda candidate: isinstance(candidate, String))
    if not left:
        return NotImplemented
    is_literal = context.sample_boolean(0.5)
    right = render_string_literal(context.rng, left.type.dtype) if is_literal else context.generate(left.type)
    return f"({left.text} {context.choose('==', '!=')} {right})"
