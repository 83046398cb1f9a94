"""Random expressions over bools, integers and floats, each with the type that Numba gives it and its values.

Integers are computed exactly and then wrapped; floats are computed by NumPy in the result's precision.
"""

import ctypes
import dataclasses
import functools
import itertools
import math
import operator

import numba
import numpy as np
from numba.core.registry import cpu_target

ROW_COUNT = 48
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64".split()
ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod"}
BITWISE = {"&": "and_", "|": "or_", "^": "xor", "<<": "lshift", ">>": "rshift"}
COMPARISONS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge"}
BINARY = {symbol: getattr(operator, name) for symbol, name in (ARITHMETIC | BITWISE | COMPARISONS).items()}
UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "not ": operator.not_, "abs": abs}
LITERALS = [
    0,
    1,
    2,
    3,
    7,
    -1,
    -5,
    8,
    31,
    32,
    63,
    64,
    255,
    2**31,
    2**32,
    -(2**63),
    2**63 - 1,
    0.0,
    -0.0,
    1.0,
    0.1,
    -2.5,
    4.0,
]

cpu_target.target_context.refresh()
_libm = ctypes.CDLL("libm.so.6")
FMA = {
    "float32": ctypes.CFUNCTYPE(*[ctypes.c_float] * 4)(("fmaf", _libm)),
    "float64": ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", _libm)),
}


@dataclasses.dataclass
class TypedExpression:
    text: str
    type: str
    values: list  # Python's bools, ints and floats, one for each row.
    variables: frozenset = frozenset()
    factors: tuple | None = None  # The operands, if this is a product that an addition would fuse.
    arms: tuple = ()  # If this is a selection: the types that it unifies, including those of nested selections.
    wrapped: list | None = None  # If this is an exact integer: whether each row has overflowed.


@functools.cache
def resolve_numba_signature(function, *type_names):
    """The names of the result type and of the operands' converted types, or None if Numba rejects the call."""
    context = cpu_target.typing_context
    try:
        signature = context.resolve_function_type(
            context.resolve_value_type(function), tuple(getattr(numba.types, name) for name in type_names), {}
        )
    except (numba.TypingError, NotImplementedError):
        return None
    return signature and (signature.return_type.name, *(argument.name for argument in signature.args))


def mixes_signs(a, b):
    return "uint64" in (a, b) and (a.startswith("int") or b.startswith("int"))


def unify_types(a, b):
    """Where Numba gives float64 for two integers, Kernlet has an exact integer that is nominally int64."""
    if mixes_signs(a, b):
        return "int64"
    return cpu_target.typing_context.unify_pairs(getattr(numba.types, a), getattr(numba.types, b)).name


def merge_rows(first, second, type_name):
    """The (value, has wrapped) pairs of both expressions, converted to `type_name`, and whether that type is an exact
    integer.
    """
    is_exact = "int" in type_name and bool(first.wrapped or second.wrapped or mixes_signs(first.type, second.type))
    rows = [
        zip(operand.values if is_exact else convert_rows(operand, type_name), get_wrapped(operand))
        for operand in (first, second)
    ]
    return rows, is_exact


def get_wrapped(expression):
    return expression.wrapped or [False] * ROW_COUNT


def set_rows(expression, rows, is_exact=True):
    """Each row is a Python integer and whether it derives from an overflow, in which case it wraps to uint64."""
    values, wrapped = zip(*rows)
    if is_exact:
        expression.wrapped = [flag or not -(2**63) <= value < 2**64 for value, flag in zip(values, wrapped)]
        values = [value % 2**64 if flag else int(value) for value, flag in zip(values, expression.wrapped)]
    expression.values = list(values)
    return expression


def convert_value(value, type_name, source_type="float64"):
    if type_name == "bool":
        return bool(value)
    if type_name.startswith("float"):
        exact = np.float64 if isinstance(value, float) else np.int64 if value < 0 else np.uint64
        return float(exact(value).astype(type_name))
    limits = np.iinfo(type_name)
    if isinstance(value, float):  # Out of range, C leaves this undefined. Kernlet saturates, as the GPU does.
        if math.isnan(value):
            top_bit = 2 ** max(limits.bits - 1, 31) * (-1 if limits.min else 1)
            value = top_bit if source_type == "float64" or limits.bits == 64 else 0
        return int(min(max(value, limits.min), limits.max))
    return (int(value) - limits.min) % 2**limits.bits + limits.min


def convert_rows(expression, type_name):
    return (
        expression.values
        if expression.type == type_name and not expression.wrapped
        else [convert_value(value, type_name, expression.type) for value in expression.values]
    )


def generate_values(rng, type_name):
    """ROW_COUNT values of a type: a mix of edge cases and random values."""
    if type_name == "bool":
        return [rng.random() < 0.5 for _ in range(ROW_COUNT)]
    if type_name.startswith("float"):
        limits = np.finfo(type_name)
        edges = [
            0.0,
            1.0,
            0.5,
            3.0,
            math.inf,
            math.nan,
            2.0**31,
            2.0**63,
            2.0**64,
            255.5,
            limits.max,
            limits.smallest_subnormal,
        ]
        pool = [float(rng.choice(edges)) * rng.choice([1, -1]) for _ in range(ROW_COUNT // 3)]
        pool += [rng.gauss(0, 10 ** rng.randrange(4)) for _ in range(ROW_COUNT - len(pool))]
    else:
        limits = np.iinfo(type_name)
        edges = [
            0,
            1,
            -1,
            2,
            limits.min,
            limits.min + 1,
            limits.max,
            limits.max - 1,
            31,
            32,
            63,
            64,
            2**24 + 1,
            2**53 + 1,
        ]
        pool = [rng.choice(edges) for _ in range(ROW_COUNT // 2)]
        pool += [rng.choice([1, -1]) * rng.getrandbits(rng.choice([3, 6, limits.bits])) for _ in range(ROW_COUNT // 2)]
    rng.shuffle(pool)
    return [convert_value(value, type_name) for value in pool]


def apply_integer_operator(symbol, x, y):
    """As in NumPy, division by zero gives zero, and an oversized or negative shift count shifts out every bit."""
    if symbol in ("//", "%") and y == 0:
        return 0
    if symbol in ("<<", ">>") and not 0 <= y < 64:
        y = 64
    return BINARY[symbol](x, y)


def evaluate_fused(symbol, type_name, left, right):
    """The values of a sum or difference as a fused multiply-add, or None if no operand is a product of `type_name`."""
    sign = 1.0 if symbol == "+" else -1.0
    if left.factors and left.type == type_name:
        return [FMA[type_name](x, y, sign * z) for x, y, z in zip(*left.factors, convert_rows(right, type_name))]
    if right.factors and right.type == type_name:
        return [FMA[type_name](sign * x, y, z) for x, y, z in zip(*right.factors, convert_rows(left, type_name))]
    return None


def gives_exact_integer(symbol, left, right):
    def is_narrow_unsigned(operand):
        return operand.type.startswith("uint") and operand.type != "uint64"

    def overflows_int64(operand, factor):
        is_constant = is_narrow_unsigned(operand) and not factor.variables
        return is_constant and np.iinfo(operand.type).max * factor.values[0] >= 2**63

    if symbol in ("<<", ">>"):
        return bool(left.wrapped) or is_narrow_unsigned(left)
    is_unsigned = [operand.type.startswith("uint") for operand in (left, right)]
    has_uint64 = any(operand.type == "uint64" and not operand.wrapped for operand in (left, right))
    if has_uint64 and all(is_unsigned):
        return bool(left.wrapped or right.wrapped) and symbol not in "+-*"
    if symbol == "*" and (overflows_int64(left, right) or overflows_int64(right, left)):
        return True
    return bool(left.wrapped or right.wrapped) or has_uint64 or all(is_unsigned)


def stays_wrapped(symbol, x, y, x_wrapped, y_wrapped):
    if symbol == "&":
        return (x_wrapped and (y_wrapped or y < 0)) or (y_wrapped and x < 0)
    return symbol not in ("//", "%", ">>") and (x_wrapped or (y_wrapped and symbol != "<<"))


def make_binary(symbol, left, right):
    signature = resolve_numba_signature(BINARY[symbol], left.type, right.type)
    if not signature:
        return None
    type_name, *operand_types = signature
    result = TypedExpression(f"({left.text} {symbol} {right.text})", type_name, [], left.variables | right.variables)
    if symbol != "/" and "float" not in left.type + right.type:
        if symbol not in COMPARISONS and gives_exact_integer(symbol, left, right):
            rows = zip(left.values, right.values, get_wrapped(left), get_wrapped(right))
            return set_rows(
                result, [(apply_integer_operator(symbol, *row[:2]), stays_wrapped(symbol, *row)) for row in rows]
            )
        result.values = [
            convert_value(apply_integer_operator(symbol, x, y), type_name) for x, y in zip(left.values, right.values)
        ]
        return result
    precision = operand_types[0] if type_name == "bool" else type_name
    x, y = convert_rows(left, precision), convert_rows(right, precision)
    result.values = (
        symbol in "+-"
        and evaluate_fused(symbol, type_name, left, right)
        or BINARY[symbol](np.array(x, precision), np.array(y, precision)).tolist()
    )
    if symbol == "*" and result.variables:
        result.factors = (x, y)
    return result


def make_unary(symbol, operand):
    signature = resolve_numba_signature(UNARY[symbol], operand.type)
    if not signature:
        return None
    type_name, operand_type = signature
    if operand.wrapped and symbol != "not ":
        result = TypedExpression(f"({symbol}({operand.text}))", type_name, [], operand.variables)
        return set_rows(result, zip(map(UNARY[symbol], operand.values), operand.wrapped))
    if symbol == "~" and operand_type == "bool":
        values = [not value for value in operand.values]
    else:
        operation_type = (
            type_name if operand_type == "bool" else operand_type
        )  # An integer is negated in its own width, and then widened.
        values = [
            convert_value(convert_value(UNARY[symbol](value), operation_type), type_name)
            for value in convert_rows(operand, operand_type)
        ]
    factors = operand.factors if symbol == "+" else None
    return TypedExpression(f"({symbol}({operand.text}))", type_name, values, operand.variables, factors)


def make_cast(type_name, operand):
    factors = operand.factors if type_name == operand.type else None
    return TypedExpression(
        f"types.{type_name}({operand.text})", type_name, convert_rows(operand, type_name), operand.variables, factors
    )


def make_select(text, conditions, first, second, *others):
    if all(conditions) or not any(conditions):
        return None  # If the compiler proves the condition constant, the dead arm does not affect the type.
    arms = tuple({*(first.arms or [first.type]), *(second.arms or [second.type])})
    if len({functools.reduce(unify_types, order) for order in itertools.permutations(arms)}) > 1:
        return None  # For example int16, uint16 and float32, where Numba's result depends on the bytecode order.
    type_name = unify_types(first.type, second.type)
    rows, is_exact = merge_rows(first, second, type_name)
    variables = first.variables.union(second.variables, *(other.variables for other in others))
    selected_rows = [x if condition else y for condition, x, y in zip(conditions, *rows)]
    return set_rows(TypedExpression(text, type_name, [], variables, arms=arms), selected_rows, is_exact)


def make_min_max(function, left, right):
    type_name = unify_types(left.type, right.type)
    rows, is_exact = merge_rows(left, right, type_name)
    pairs = list(zip(*rows))
    if type_name.startswith("float") and any(x[0] == y[0] == 0 for x, y in pairs):
        return None  # The hardware's choice between 0.0 and -0.0 need not be Python's.
    result = TypedExpression(
        f"{function.__name__}({left.text}, {right.text})", type_name, [], left.variables | right.variables
    )
    return set_rows(result, [function(pair, key=operator.itemgetter(0)) for pair in pairs], is_exact)


def make_variable(text, type_name, values):
    return TypedExpression(text, type_name, values, frozenset([text]))


class ExpressionGenerator:
    def __init__(self, rng):
        self.rng = rng
        self.arrays = [
            make_variable(f"{letter}_{name}", name, generate_values(rng, name)) for name in TYPES for letter in "ab"
        ]
        self.scalars = [make_variable(f"s_{name}", name, generate_values(rng, name)[:1] * ROW_COUNT) for name in TYPES]
        # The compiler knows the ranges of these, and narrows the arithmetic on them.
        self.bounded_inputs = [
            make_variable("i", "int64", list(range(ROW_COUNT))),
            make_variable("thread", "int32", list(range(ROW_COUNT))),
            make_variable("size", "int64", [ROW_COUNT] * ROW_COUNT),
        ]
        self.inputs = self.arrays + self.scalars + self.bounded_inputs

    def generate_operand(self, depth):
        """A random expression or literal."""
        if self.rng.random() < 0.75:
            return self.generate_expression(depth)
        value = self.rng.choice(LITERALS)
        literal = TypedExpression(
            f"({value!r})", "float64" if isinstance(value, float) else "int64", [value] * ROW_COUNT
        )
        return make_cast(self.rng.choice(TYPES), literal) if self.rng.random() < 0.4 else literal

    def try_generate_expression(self, depth):
        rng = self.rng
        x, y, kind = self.generate_expression(depth), self.generate_operand(depth), rng.random()
        if kind < 0.08:
            if rng.random() < 0.5:
                return make_select(f"({x.text} or {y.text})", x.values, x, y)
            return make_select(f"({x.text} and {y.text})", x.values, y, x)
        if kind < 0.14:
            condition = self.generate_expression(depth)
            return make_select(f"({x.text} if {condition.text} else {y.text})", condition.values, x, y, condition)
        if kind < 0.24:
            return make_unary(rng.choice(list(UNARY)), x)
        if kind < 0.36:
            return make_cast(rng.choice(TYPES), x)
        if rng.random() < 0.5:
            x, y = y, x
        if kind < 0.41:
            return make_min_max(rng.choice([min, max]), x, y)
        return make_binary(rng.choice([*BINARY, *"+-*" * 2]), x, y)

    def generate_expression(self, depth):
        """A random expression that depends on at least one input."""
        if depth == 0 or self.rng.random() < 0.1:
            return self.rng.choice(self.inputs + self.arrays[-4:] + 3 * self.bounded_inputs)
        with np.errstate(all="ignore"):
            while not (result := self.try_generate_expression(depth - 1)):
                pass
        return result
