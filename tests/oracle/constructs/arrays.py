"""Indexing, views, local arrays, copies, reductions, slice assignment and ufuncs."""

import math
from dataclasses import replace

import numpy as np

from oracle.constructs.numbers import fill_template
from oracle.constructs.records import render_string_literal
from oracle.constructs.variables import choose_array_type, generate_stored_value
from oracle.context import Step, Value, expression, projection, statement
from oracle.value_types import (
    BOOL,
    COMPLEX,
    FLOAT,
    INT,
    NUMERIC_DTYPES,
    UINT,
    Array,
    get_element_type,
    get_merged_type,
    is_numeric_array,
    render_dtype,
    render_tuple,
)

TYPICAL_MINIMUM_EXTENT = 4  # Of an argument, in the cases that are not meant to raise.
KIND_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
# Floats are never viewed as integers, since the sign of a zero may differ from Python's.
VIEW_DTYPES = {"int64": ["u8", "i4", "u2"], "uint64": ["i8", "u4"], "int32": ["u4", "i2", "u1"], "uint32": ["i4", "u2"]}
VIEW_DTYPES |= {"int16": ["u2", "i1"], "uint16": ["i2", "u1"], "int8": ["u1"], "uint8": ["i1"]}
VIEW_DTYPES |= {"complex128": ["f8"], "complex64": ["f4"]}


def generate_index(context, text, array, axis):
    """An index that is in range for typical arguments, and often not for short ones."""
    extent = array.shape[axis]
    counter = context.choose_variable(lambda variable: variable.is_counter)
    if counter and context.sample_boolean(0.5):
        if extent:
            return f"{counter.text} % {extent}"
        return context.choose("{}", "{}", "{}", "{} - 1", "-1 - {}", "{} // 2").format(counter.text)
    if context.is_exhausted or context.sample_boolean(0.55):
        return str(context.choose(0, -1, context.rng.randrange(-(extent or 2), extent or 3)))
    if extent:
        return fill_template(context, *[f"{{i}} % {extent}"] * 6, f"{{i}} % {extent} - {extent}", f"{{u}} % {extent}")
    modulo = [f"{{i}} % {text}.shape[{axis}]"] * 6 if text.isidentifier() else []
    return fill_template(context, *modulo, "{i} & 3", "{i} % 3", "{i} % 4 - 2", "{i}", "np.uint8({i} & 1)")


def choose_window(context, extent, length):
    """The text of a slice that selects `length` elements from an axis of `extent`."""
    available = extent or TYPICAL_MINIMUM_EXTENT
    step = context.choose(1, 1, 1, 2) if 2 * length - 1 <= available else 1
    span = (length - 1) * step + 1
    start = context.rng.randint(0, available - span)
    if context.sample_boolean(0.25):
        return f"{start + span - 1}:{start - 1 if start else ''}:{-step}"
    return f"{start}:{start + span}" + f":{step}" * (step > 1)


def render_subscript(text, axis, subscript):
    return f"{text}[{':, ' * axis}{subscript}]"


def replace_extents(array, axis, *extents, **changes):
    shape = (*array.shape[:axis], *extents, *array.shape[axis + 1 :])
    return replace(array, shape=shape, **{"is_contiguous": False} | changes)


@projection(Array, weight=10, is_leaf=True)
def select_element(context, array):
    def render(text):
        return f"{text}[{', '.join(generate_index(context, text, array, axis) for axis in range(len(array.shape)))}]"

    return Step(get_element_type(array.dtype, array.is_writable), render, array.is_writable)


@expression(INT, FLOAT, COMPLEX, UINT, weight=8, is_leaf=True)
def generate_load(context, value_type):
    root = context.choose_variable(lambda variable: isinstance(variable.type, Array))
    value = root and context.find(lambda candidate: candidate == value_type, root)
    return value.text if value else NotImplemented


@projection(Array, weight=4)
def select_subarray(context, array):
    if len(array.shape) == 1:
        return NotImplemented
    axis = context.rng.randrange(len(array.shape))
    result = replace_extents(array, axis, is_contiguous=array.is_contiguous and axis == 0)
    return Step(result, lambda text: render_subscript(text, axis, generate_index(context, text, array, axis)))


@projection(Array, weight=2.5)
def select_slice(context, array):
    axis = context.rng.randrange(len(array.shape))
    extent = array.shape[axis]
    if context.sample_boolean(0.4):
        subscript = context.choose("::-1", "::-1", ":")
    elif extent:
        length = context.rng.randint(1, extent)
        subscript, extent = choose_window(context, extent, length), length
    else:
        subscript = context.choose("1:", ":-1", "::2", "-3:", ":0:-1")
    return Step(replace_extents(array, axis, extent), lambda text: render_subscript(text, axis, subscript))


@projection(Array, weight=0.5)
def select_computed_slice(context, array):
    def render(text):
        templates = ["{i} % 2:", ":{i}", "{i}:{i}", "::{i} % 3 - 1 or 2", "{i}::-1", "::{i}"]
        return f"{text}[{fill_template(context, *templates)[1:-1]}]"

    return Step(replace_extents(array, 0, None, has_constant_shape=False), render)


@projection(Array, weight=1.5)
def transpose_array(context, array):
    if len(array.shape) != 2:
        return NotImplemented
    template = context.choose("{}.T", "{}.T", "{}.transpose(1, 0)", "{}.swapaxes(0, 1)")
    return Step(replace(array, shape=array.shape[::-1], is_contiguous=False), template.format)


@projection(Array, weight=0.5)
def reshape_array(context, array):
    if array.shape == (4,):
        return Step(replace(array, shape=(2, 2)), "{}.reshape(2, 2)".format)
    if len(array.shape) == 1:
        return Step(replace_extents(array, 0, 1, *array.shape), "{}[None, :]".format)
    if not array.is_contiguous:
        return NotImplemented
    size = None if None in array.shape else math.prod(array.shape)
    return Step(replace(array, shape=(size,)), "{}.ravel()".format)


@projection(Array, weight=3)
def select_complex_parts(context, array):
    if array.dtype.kind != "c":
        return NotImplemented
    result = replace(array, dtype=np.finfo(array.dtype).dtype, is_contiguous=False)
    return Step(result, context.choose("{}.real", "{}.imag").format)


@projection(Array)
def reinterpret_array(context, array):
    dtype = np.dtype(context.rng.choice(VIEW_DTYPES.get(array.dtype.name, ["?"])))
    ratio = array.dtype.itemsize // dtype.itemsize
    if dtype.kind == "b" or (ratio > 1 and not array.is_contiguous):
        return NotImplemented
    shape = (*array.shape[:-1], array.shape[-1] and array.shape[-1] * ratio)
    return Step(replace(array, dtype=dtype, shape=shape), lambda text: f"{text}.view({render_dtype(dtype)})")


@projection(Array, weight=3)
def copy_array(context, array):
    if not array.has_constant_shape:
        return NotImplemented
    result = replace(array, is_writable=True, is_contiguous=True)
    method = context.choose("copy", "copy", "flatten", "astype")
    if method == "flatten":
        return Step(replace(result, shape=(math.prod(array.shape),)), "{}.flatten()".format)
    if method == "copy" or not is_numeric_array(array):
        return Step(result, "{}.copy()".format)
    dtype = context.rng.choice([dtype for dtype in NUMERIC_DTYPES if can_assign(array.dtype, dtype)])
    result = replace(result, dtype=dtype, is_contiguous=len(array.shape) == 1)
    return Step(result, lambda text: f"{text}.astype({render_dtype(dtype)})")


@projection(Array, weight=0.7)
def get_extent(context, array):
    return Step(INT, context.choose("{}.size", "len({})", "{}.shape[0]", "{}.shape[-1]").format)


@projection(Array, weight=1.5)
def reduce_array(context, array):
    if not is_numeric_array(array):
        return NotImplemented
    element_type = get_element_type(array.dtype)
    total = (INT, "np.int64({}.sum())") if array.dtype.kind in "iu" else (element_type, "{}.sum()")
    ordered = [(element_type, "{}.max()"), (element_type, "np.min({})"), (INT, "{}.argmax()"), (BOOL, "{}.any()")]
    result_type, template = context.choose(total, total, *ordered * (array.dtype.kind != "c"))
    return Step(result_type, template.format)


def emit_initialisation(context, text, dtype, shape):
    def generate_element(scope):
        if dtype.kind in "SU":
            return render_string_literal(scope.rng, dtype)
        return generate_stored_value(scope, get_element_type(dtype))

    if dtype.names:
        for name in dtype.names:
            field_context = replace(context, expression_depth=context.expression_depth + 2)
            emit_initialisation(field_context, f"{text}[{name!r}]", dtype[name].base, shape + dtype[name].shape)
    elif len(shape) == 1 and shape[0] <= 3 and context.sample_boolean(0.4):
        for index in range(shape[0]):
            context.emit(f"{text}[{index}] = {generate_element(context)}")
    elif dtype.kind not in "SU" and context.sample_boolean(0.3):
        context.emit(context.choose("{}[:] = {}", "{}.fill({})").format(text, generate_element(context)))
    else:
        counters = [Value(context.module.create_name("k"), INT, is_counter=True) for _ in shape]
        names = ", ".join(counter.text for counter in counters)
        iterable = f"range({shape[0]})" if len(shape) == 1 else f"np.ndindex{shape}"
        with context.open_block(f"for {names} in {iterable}:", *counters) as body:
            body.emit(f"{text}[{names}] = {generate_element(body)}")


@expression(Array, weight=4, is_leaf=True)
def generate_local_array(context, array):
    shape = tuple(extent or TYPICAL_MINIMUM_EXTENT for extent in array.shape)
    name = context.module.create_name("v")
    context.emit(f"{name} = cuda.local.array({render_tuple(shape)}, {render_dtype(array.dtype)})")
    emit_initialisation(context, name, array.dtype, shape)
    context.variables.append(Value(name, Array(array.dtype, shape, is_contiguous=True, has_constant_shape=True)))
    return name


@statement()
def emit_local_array(context):
    array = choose_array_type(context)
    name = generate_local_array(replace(context, expression_depth=1), array)
    if context.sample_boolean(0.6):
        context.declare(get_merged_type(array), context.choose("{}", "{}.copy()").format(name))


def can_assign(source_dtype, target_dtype):
    if source_dtype.kind in KIND_RANKS and target_dtype.kind in KIND_RANKS:
        return KIND_RANKS[source_dtype.kind] <= KIND_RANKS[target_dtype.kind]
    return source_dtype == target_dtype


def can_update(source_dtype, target_dtype):
    """Whether NumPy accepts `target += source`."""
    return source_dtype.kind in "iufc" and np.can_cast(
        np.result_type(source_dtype, target_dtype), target_dtype, "same_kind"
    )


def find_array_operands(context, target_predicate, is_compatible, source_count):
    """Returns a writable array and `source_count` arrays that broadcast to it, or None. They often overlap."""
    root = context.choose_variable(lambda variable: isinstance(variable.type, Array) and variable.type.is_writable)
    target = root and context.find(lambda array: isinstance(array, Array) and target_predicate(array), root)
    if not target:
        return None

    def is_source(array):
        is_array = isinstance(array, Array) and len(array.shape) <= len(target.type.shape)
        return is_array and is_compatible(array.dtype, target.type.dtype)

    operands = [target, *(context.find(is_source, context.choose(root, None)) for _ in range(source_count))]
    if None in operands:
        return None
    subscripts = [[] for _ in operands]
    for axis in range(-len(target.type.shape), 0):
        extents = {
            index: value.type.shape[axis] for index, value in enumerate(operands) if -axis <= len(value.type.shape)
        }
        if len(set(extents.values())) == 1 and extents[0] != 1 and context.sample_boolean(0.4):
            choices = context.choose([":", "::-1"], ["1:", ":-1", ":0:-1"])
            windows = {index: context.rng.choice(choices) for index in extents}
        else:
            limit = min(extent or TYPICAL_MINIMUM_EXTENT for extent in extents.values())
            length = max(1, limit - context.choose(0, 1, 1, 2))
            windows = {index: choose_window(context, extent, length) for index, extent in extents.items()}
        for index, window in windows.items():
            subscripts[index].append(window)
    return [
        Value(f"{value.text}[{', '.join(subscript)}]", value.type) for value, subscript in zip(operands, subscripts)
    ]


@statement(weight=2.5)
def emit_slice_assignment(context):
    operands = find_array_operands(context, lambda array: True, can_assign, 1)
    if not operands:
        return NotImplemented
    context.emit(f"{operands[0].text} = {operands[1].text}")


@statement(weight=0.7)
def emit_fill(context):
    operands = find_array_operands(context, is_numeric_array, can_assign, 0)
    if not operands:
        return NotImplemented
    context.emit(f"{operands[0].text} = {generate_stored_value(context, get_element_type(operands[0].type.dtype))}")


@statement(weight=1.5)
def emit_inplace_operator(context):
    operands = find_array_operands(context, is_numeric_array, can_update, context.choose(0, 1, 1))
    if not operands:
        return NotImplemented
    target, *sources = operands
    operators = ["+=", "-=", "*="] + ["^=", "&="] * (target.type.dtype.kind in "iu")
    source = sources[0].text if sources else context.rng.randint(1, 5)
    context.emit(f"{target.text} {context.rng.choice(operators)} {source}")


@statement(weight=0.7)
def emit_ufunc(context):
    operands = find_array_operands(context, is_numeric_array, can_update, 2)
    if not operands:
        return NotImplemented
    target, left, right = operands
    names = ["add", "subtract", "multiply"] + ["minimum", "maximum"] * (target.type.dtype.kind != "c")
    context.emit(f"np.{context.rng.choice(names)}({left.text}, {right.text}, out={target.text})")
