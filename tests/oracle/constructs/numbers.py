"""Expressions of integers, floats, complex numbers and booleans."""

from oracle.context import Step, expression, projection
from oracle.value_types import BOOL, COMPLEX, FLOAT, INT, MIXED, NARROW, NARROW_DTYPES, UINT, render_dtype

OPERAND_TYPES = {"i": INT, "n": NARROW, "u": UINT, "m": MIXED, "f": FLOAT, "c": COMPLEX, "b": BOOL}
LARGE_INTEGERS = [127, 128, 255, 256, 65535, 2**30, 2**31 - 1, 2**31, -(2**31), 2**32 + 3, 2**40, -(2**40)]
LARGE_UNSIGNED_INTEGERS = [2**32 + 1, 2**53 + 1, 2**60 + 1, 2**63 - 1, 2**63 + 5, 2**64 - 3]
COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]


def fill_template(context, *templates):
    """Expands one of `templates`: {i}, {f} and so on are OPERAND_TYPES, K a positive literal and CMP a comparison."""
    template = context.choose(*templates).replace("CMP", context.rng.choice(COMPARISONS))
    template = template.replace("K", str(context.choose(1, 2, 3, 3, 4, 5, 7, 8)))
    return f"({context.fill(template, **OPERAND_TYPES)})"


def sample_number(rng, value_type):
    """A Python number with few significant bits, or an integer near a limit."""
    if value_type == BOOL:
        return rng.random() < 0.5
    if value_type == FLOAT:
        return rng.randint(-12, 20) / rng.choice([1, 1, 2])
    if value_type == COMPLEX:
        return complex(rng.randint(-4, 6), rng.randint(-4, 6))
    if value_type == UINT:
        return rng.choice(LARGE_UNSIGNED_INTEGERS) if rng.random() < 0.3 else rng.randint(0, 40)
    return rng.choice(LARGE_INTEGERS) if rng.random() < 0.04 else rng.randint(-4, 12)


@expression(INT, UINT, FLOAT, COMPLEX, BOOL, weight=2, is_leaf=True)
def generate_literal(context, value_type):
    wrappers = {UINT: ["np.uint64"], FLOAT: ["", "np.float32"], COMPLEX: ["", "np.complex64"]}.get(value_type, [""])
    return f"{context.rng.choice(wrappers)}({sample_number(context.rng, value_type)})"


@expression(INT, weight=0.3)
def generate_global_constant(context, value_type):
    return "LIMIT"


@expression(INT, weight=5)
def generate_integer_arithmetic(context, value_type):
    return fill_template(context, "{i} + {i}", "{i} - {i}", "{i} * {i}", "{i} + K", "{i} - K", "{i} * K", "-{i}")


@expression(INT, weight=1.5)
def generate_integer_division(context, value_type):
    templates = ["{i} // {i}", "{i} % {i}", "{i} // K", "{i} % K", "{i} // -K", "{i} % -K", "divmod({i}, K)[1]"]
    return fill_template(context, *templates)


@expression(INT, weight=1.5)
def generate_bit_operation(context, value_type):
    templates = ["{i} & {i}", "{i} | {i}", "{i} ^ {i}", "~{i}", "{i} >> K", "{i} << ({i} & 7)", "{i} >> ({i} & 63)"]
    return fill_template(context, *templates)


@expression(INT)
def generate_integer_function(context, value_type):
    templates = ["min({i}, {i})", "max({i}, {i})", "abs({i})", "{i} ** 2", "{i} or {i}", "{i} and {i}"]
    return fill_template(context, *templates)


@expression(INT, weight=1.5)
def generate_integer_conversion(context, value_type):
    templates = ["int({b})", "int({f})", "round({f})", "int(math.floor({f}))", "np.int32({i})", "np.int64({u})"]
    return fill_template(context, *templates, "np.int64({m})", "int({n})")


@expression(INT, weight=0.7)
def generate_narrow_arithmetic(context, value_type):
    templates = ["np.int64({n} + {n})", "np.int64({n} ^ {n})", "np.int64({n} // K)", "np.int64({n} >> K)"]
    return fill_template(context, *templates, "int({n}) - int({n})", "{n} * np.int64({i})", "np.int64(max({n}, {n}))")


@projection(NARROW, is_leaf=True)
def widen_integer(context, value_type):
    return Step(INT, "int({})".format)


@expression(NARROW, is_leaf=True)
def generate_narrow_cast(context, value_type):
    return f"{render_dtype(context.rng.choice(NARROW_DTYPES))}({context.generate(INT)})"


@expression(UINT, weight=5)
def generate_unsigned_arithmetic(context, value_type):
    templates = ["{u} + K", "({u} | 8) - K", "({u} >> 4) * K", "{u} // K", "{u} % K", "{u} >> K", "{u} % MODULUS"]
    templates += ["{u} ^ {u}", "{u} & 0xFFFFFFFFFFFFFFF0", "{u} | K", "({u} >> 1) + ({u} >> 1)", "{u} // ({u} | 1)"]
    return fill_template(context, *templates, "min({u}, {u})", "np.uint64({i})", "np.uint64({n})", "int({u})")


@expression(MIXED, weight=3, is_leaf=True)
def generate_signed_or_unsigned(context, value_type):
    return context.generate(context.choose(INT, UINT))


@expression(MIXED)
def generate_mixed_arithmetic(context, value_type):
    return fill_template(context, "{m} + K", "{m} // K", "{m} % K", "{m} >> K", "{m} & 255")


@expression(FLOAT, weight=5)
def generate_float_arithmetic(context, value_type):
    templates = ["{f} + {f}", "{f} - {f}", "{f} * {f}", "{f} * {f} + {f}", "{f} * {i}", "{i} - {f}", "-{f}", "{f} / 2"]
    return fill_template(context, *templates)


@expression(FLOAT, weight=1.5)
def generate_float_function(context, value_type):
    templates = ["min({f}, {f})", "max({f}, {f})", "abs({f})", "{f} // 2.0", "{f} % 4.0", "{f} ** 2"]
    return fill_template(context, *templates, "math.sqrt({f} ** 2)", "int(1 << ({i} & 3)) ** -1")


@expression(FLOAT, weight=1.5)
def generate_float_conversion(context, value_type):
    templates = ["float({i})", "{i} / 4", "np.float32({f})", "np.float64({f})", "np.float32({n})", "{i} % 100"]
    return fill_template(context, *templates)


@projection(COMPLEX, weight=0.5)
def select_complex_part(context, value_type):
    return Step(FLOAT, context.choose("{}.real", "{}.imag").format)


@expression(COMPLEX, weight=4)
def generate_complex_arithmetic(context, value_type):
    templates = ["{c} + {c}", "{c} - {f}", "{c} * {c}", "{c} * K", "-{c}", "{c}.conjugate()", "complex({f}, {f})"]
    return fill_template(context, *templates)


@expression(BOOL, weight=10, is_leaf=True)
def generate_integer_comparison(context, value_type):
    return fill_template(context, "{i} CMP {i}", "{i} CMP K", "{i} & 1 == 0")


@expression(BOOL, weight=3)
def generate_other_comparison(context, value_type):
    templates = ["{f} CMP {f}", "{f} CMP {i}", "{u} CMP {i}", "{u} CMP {u}", "{m} CMP {i}", "{m} < 0", "{n} CMP {i}"]
    return fill_template(context, *templates, "{c} == {c}", "0 <= {i} < {i}", "{i} in ({i}, K)")


@expression(BOOL, weight=3)
def generate_logic(context, value_type):
    return fill_template(context, "{b} and {b}", "{b} or {b}", "not {b}", "{b} != {b}", "{b} & {b}", "bool({i})")
