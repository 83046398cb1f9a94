"""The results of math.floor, ceil and trunc where an integer is required."""

from oracle.context import Step, expression, projection
from oracle.value_types import BOOL, FLOAT, INT, Array, get_element_type


def render_rounded(context):
    """An integer in Python, and a float in a kernel."""
    first, second = (f"math.{context.choose('floor', 'ceil', 'trunc')}({context.generate(FLOAT)})" for _ in range(2))
    template = context.choose("{0}", "{0} + 1", "-{0}", "{0} - {1}", "{0} * 2", "{0} // 2", "min({0}, 2)", "abs({0})")
    text = f"({template.format(first, second)})"
    return f"({text} if {context.generate(BOOL)} else 1)" if context.sample_boolean(0.2) else text


@expression(INT, weight=0.6)
def generate_rounded_operand(context, value_type):
    templates = ["{} & 6", "{} >> 1", "LIMIT ^ {}", "(4, 7, 9)[{} % 3]", "len(range({} % 5))"]
    return f"({context.rng.choice(templates).format(render_rounded(context))})"


@projection(Array, weight=0.3)
def select_by_rounded_index(context, array):
    if len(array.shape) != 1:
        return NotImplemented
    element_type = get_element_type(array.dtype, array.is_writable)
    return Step(element_type, lambda text: f"{text}[{render_rounded(context)} % 4 - 2]", array.is_writable)
