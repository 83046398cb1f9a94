"""Operations that create arrays: ufuncs with broadcasting, reductions along an axis, products and sorting.

A scalar operand is a literal or a cast, since the dtype of the result depends on whether it is a Python number.
"""

from dataclasses import replace

import numpy as np

from oracle.constructs.arrays import TYPICAL_MINIMUM_EXTENT, can_update, find_array_operands
from oracle.constructs.variables import generate_stored_value
from oracle.context import Step, expression, projection, statement
from oracle.value_types import Array, get_element_type, is_numeric_array, render_dtype, render_tuple


def make_result_type(array, **changes):
    """NumPy keeps the order of the operands' axes, so only a result with one axis is known to be contiguous."""
    result = replace(array, **{"is_writable": True, "has_constant_shape": False} | changes)
    return replace(result, is_contiguous=len(result.shape) == 1)


def can_broadcast(source, target):
    pairs = zip(source.shape[::-1], target.shape[::-1])
    return len(source.shape) <= len(target.shape) and all(extent in (1, required) for extent, required in pairs)


def generate_cast_scalar(context, dtype):
    return f"{render_dtype(dtype)}({generate_stored_value(context, get_element_type(dtype))})"


def generate_operand(context, array):
    """An array or a scalar that changes neither the dtype of `array` nor, typically, its shape."""
    other = context.sample_boolean(0.7) and context.find(
        lambda other: isinstance(other, Array) and other.dtype == array.dtype and can_broadcast(other, array)
    )
    if other:
        return other.text
    return str(context.rng.randint(1, 5)) if context.sample_boolean(0.6) else generate_cast_scalar(context, array.dtype)


def render_binary_operation(context, dtype, left, right):
    templates = ["({} + {})", "({} - {})", "({} * {})", "np.subtract({}, {})"]
    templates += ["np.maximum({}, {})", "np.where({0} > 1, {0}, {1})"] * (dtype.kind != "c")
    templates += ["({} ^ {})", "({} & {})"] * (dtype.kind in "iu")
    return context.rng.choice(templates).format(*context.rng.sample([left, right], 2))


@projection(Array, weight=3)
def apply_ufunc(context, array):
    if not is_numeric_array(array):
        return NotImplemented

    def render(text):
        if context.sample_boolean(0.25):
            return context.choose("(-{})", "({} ** 2)", "{}.copy()").format(text)
        return render_binary_operation(context, array.dtype, text, generate_operand(context, array))

    return Step(make_result_type(array), render)


@projection(Array)
def promote_arrays(context, array):
    other = context.choose_variable(lambda other: is_numeric_array(other.type) and can_broadcast(other.type, array))
    if not is_numeric_array(array) or not other:
        return NotImplemented
    result = make_result_type(array, dtype=np.result_type(array.dtype, other.type.dtype))
    return Step(result, lambda text: f"({text} {context.choose('+', '-', '*')} {other.text})")


@projection(Array)
def reduce_axis(context, array):
    if not is_numeric_array(array) or len(array.shape) != 2:
        return NotImplemented
    axis = context.choose(0, 1)
    name = context.choose("sum", *["min", "argmax"] * (array.dtype.kind != "c"))
    dtype = getattr(np.ones(1, array.dtype), name)().dtype
    return Step(make_result_type(array, dtype=dtype, shape=(array.shape[1 - axis],)), f"{{}}.{name}({axis})".format)


@projection(Array)
def multiply_arrays(context, array):
    other = context.choose_variable(lambda other: is_numeric_array(other.type) and other.type.shape == array.shape[-1:])
    if not is_numeric_array(array) or len(array.shape) > 2 or not other:
        return NotImplemented
    dtype = np.result_type(array.dtype, other.type.dtype)
    if array.shape == (3,) and context.sample_boolean(0.6):
        return Step(make_result_type(array, dtype=dtype), lambda text: f"np.cross({text}, {other.text})")
    is_matrix = len(array.shape) == 2
    result = make_result_type(array, dtype=dtype, shape=array.shape[:1]) if is_matrix else get_element_type(dtype)
    return Step(result, lambda text: f"np.dot({text}, {other.text})")


@projection(Array)
def sort_array(context, array):
    if not is_numeric_array(array) or array.dtype.kind == "c":
        return NotImplemented
    if context.sample_boolean(0.5):
        return Step(make_result_type(array), "np.sort({})".format)
    return Step(get_element_type(np.dtype(float)), "np.median({})".format)


@expression(Array, weight=2)
def generate_new_array(context, array):
    if not is_numeric_array(array):
        return NotImplemented
    shape, dtype = tuple(extent or TYPICAL_MINIMUM_EXTENT for extent in array.shape), render_dtype(array.dtype)
    if len(shape) == 1 and context.sample_boolean(0.5):
        return f"np.array({render_tuple([generate_cast_scalar(context, array.dtype) for _ in range(shape[0])])})"
    return f"np.{context.choose('zeros', 'ones')}({render_tuple(shape)}, {dtype})"


@statement(weight=2)
def emit_expression_assignment(context):
    """The operands often overlap the target, and other statements may change them before the result is used."""
    operands = find_array_operands(context, is_numeric_array, can_update, 2)
    if not operands:
        return NotImplemented
    target, left, right = operands
    result = render_binary_operation(context, np.result_type(left.type.dtype, right.type.dtype), left.text, right.text)
    if context.sample_boolean(0.5):
        name = context.module.create_name("v")
        context.emit(f"{name} = {result}")
        context.emit_statements(0, 2)
        result = context.choose("{0}", "{0} * 2", "{0} + {0}", "{0} - {0}[-1]").format(name)
    context.emit(f"{target.text} = {result}")


@statement()
def emit_array_recurrence(context):
    """Assigns a new array to a variable that a loop or a branch may merge."""
    variable = context.choose_variable(lambda variable: variable.is_assignable and is_numeric_array(variable.type))
    if not variable:
        return NotImplemented
    operand = generate_operand(context, variable.type)
    context.emit(f"{variable.text} = {render_binary_operation(context, variable.type.dtype, variable.text, operand)}")


@statement(weight=0.5)
def emit_sort(context):
    target = context.find(lambda array: is_numeric_array(array) and array.is_writable and array.dtype.kind != "c")
    if not target:
        return NotImplemented
    context.emit(f"{target.text}.sort()")
