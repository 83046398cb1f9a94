"""Frozen dataclasses, and `_replace` on named tuples."""

from oracle.constructs.variables import choose_type
from oracle.context import Step, expression, projection, statement
from oracle.value_types import BOOL, INT, TUPLE_FIELDS, Struct, Tuple, can_merge

CLASS_DEFINITION = """\
import dataclasses
@dataclasses.dataclass(frozen=True, order=True)
class Box:
    payload: object = dataclasses.field(compare=False)
    count: int = 2
    def __add__(self, other):
        return Box(other.payload, self.count + other.count)
    def __rmul__(self, factor):
        return dataclasses.replace(self, count=self.count * factor)
    def __neg__(self):
        return type(self)(count=-self.count, payload=self.payload)
    def select_payload(self, other, threshold=1):
        return self.payload if self.count > threshold else other.payload
    @property
    def parity(self):
        return self.count & 1
    @classmethod
    def wrap(cls, payload):
        return cls(payload, 1)"""


def choose_struct_type(context, payload):
    """Also defines the class, if the program does not have it yet."""
    if CLASS_DEFINITION not in context.module.lines:
        context.module.lines.insert(0, CLASS_DEFINITION)
    return Struct(payload)


@statement(weight=1.5)
def emit_struct(context):
    payload = choose_type(context, is_nested=True)
    if not can_merge(payload):
        return NotImplemented
    struct = choose_struct_type(context, payload)
    context.declare(struct, context.generate(struct))


@expression(Struct, weight=5, is_leaf=True)
def generate_struct(context, struct):
    template = context.choose("Box({payload}, {i})", "Box({payload})", "Box(count={i}, payload={payload})")
    return context.fill(template, payload=struct.payload, i=INT)


@expression(Struct, weight=5)
def generate_struct_operation(context, struct):
    if not can_merge(struct.payload):
        return NotImplemented
    templates = ["({box} + {box})", "(3 * {box})", "(-{box})", "Box.wrap({payload})"]
    templates += ["dataclasses.replace({box}, count={i})", "dataclasses.replace({box}, payload={payload})"]
    return context.fill(context.rng.choice(templates), box=struct, payload=struct.payload, i=INT)


@projection(Struct, weight=5, is_leaf=True)
def select_struct_field(context, struct):
    name, field_type = context.choose(("payload", struct.payload), ("count", INT), ("parity", INT))
    return Step(field_type, lambda text: f"{text}.{name}")


@projection(Struct)
def call_struct_method(context, struct):
    if not can_merge(struct.payload):
        return NotImplemented
    template = context.choose("({box})", "({box}, threshold={i})")
    return Step(struct.payload, lambda text: f"{text}.select_payload{context.fill(template, box=struct, i=INT)}")


@expression(BOOL, weight=2)
def generate_struct_comparison(context, value_type):
    left = context.find(lambda candidate: isinstance(candidate, Struct))
    if not left:
        return NotImplemented
    return f"({left.text} {context.choose('==', '!=', '<', '>=')} {context.generate(left.type)})"


@expression(Tuple)
def generate_named_tuple_replacement(context, value_type):
    if not value_type.is_named:
        return NotImplemented
    index = context.rng.randrange(len(value_type.items))
    return f"{context.generate(value_type)}._replace({TUPLE_FIELDS[index]}={context.generate(value_type.items[index])})"
