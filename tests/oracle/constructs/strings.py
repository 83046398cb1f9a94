"""Indexing, ordering and searching fixed-width strings, and copying records."""

from dataclasses import replace

from oracle.constructs.records import render_string_literal
from oracle.context import Step, expression, projection
from oracle.value_types import BOOL, INT, Record, String


@expression(BOOL, weight=4)
def generate_string_relation(context, value_type):
    string = context.find(lambda candidate: isinstance(candidate, String))
    if not string:
        return NotImplemented
    is_literal = context.sample_boolean(0.5)
    other = render_string_literal(context.rng, string.type.dtype) if is_literal else context.generate(string.type)
    left, right = context.rng.sample([string.text, other], 2)
    return f"({left} {context.choose('<', '<=', '>', '>=', 'in', 'in', 'not in')} {right})"


@projection(String, weight=0.5)
def select_character_code(context, string):
    convert = "ord" if string.dtype.kind == "U" else "int"
    indexed = f"{convert}({{}}[{context.choose(0, 0, -1, 1)}])"
    return Step(INT, context.choose(indexed, f"sum({convert}(c) for c in {{}})").format)


@expression(String, weight=0.5)
def generate_string_extremum(context, string):
    return context.fill(context.choose("min", "max") + "({string}, {string})", string=string)


@projection(Record, weight=0.2)
def copy_record(context, record):
    return Step(replace(record, is_writable=True), "{}.copy()".format)
