"""Generates the arguments and the launch configuration of a case."""

import math
import random
from dataclasses import dataclass, field

import numpy as np

from oracle.constructs.arrays import TYPICAL_MINIMUM_EXTENT, VIEW_DTYPES
from oracle.constructs.numbers import sample_number
from oracle.constructs.records import render_string_literal
from oracle.program import Case
from oracle.value_types import (
    COMPLEX,
    FLOAT,
    INT,
    NARROW,
    NARROW_DTYPES,
    UINT,
    Array,
    Struct,
    Tuple,
    get_element_type,
    render_dtype,
    render_tuple,
)

SCALAR_WRAPPERS = {
    INT: ["", "", "", "np.int32"],
    NARROW: [render_dtype(dtype) for dtype in NARROW_DTYPES],
    UINT: ["np.uint64"],
    FLOAT: ["", "np.float32"],
    COMPLEX: ["", "np.complex64"],
}


@dataclass(frozen=True)
class Parameter:
    name: str
    type: object
    seed: int  # For the choices that all cases share. A change in one would cost another compilation.
    domain_rank: int = 0  # How many leading axes have an element for each thread.


@dataclass
class Signature:
    is_kernel: bool
    parameters: list = field(default_factory=list)
    block: tuple = (1, 1)
    domain_axes: tuple = ()  # The array axis that each axis of the grid covers. Empty for a single thread.
    has_grid_stride_loop: bool = False


@dataclass(frozen=True)
class Style:
    breaks_assumptions: bool = False  # Arrays overlap and have inner strides, and integers are negative or large.
    has_short_arrays: bool = False
    empty_parameter: str | None = None


def list_case_styles(signature):
    """The first case compiles the default form. Those that break its assumptions need a wider one."""
    # An empty array is contiguous, so for a strided parameter it would cost the compilation of another signature.
    names = [each.name for each in signature.parameters[1:] if getattr(each.type, "is_contiguous", False)]
    typical, breaking = Style(), Style(breaks_assumptions=True)
    edge_styles = [Style(empty_parameter=name) for name in names] + [Style(has_short_arrays=True)]
    return [typical, *edge_styles, breaking, breaking, Style(breaks_assumptions=True, has_short_arrays=True)]


def render_element(rng, dtype):
    if dtype.shape:
        return f"[{', '.join(render_element(rng, dtype.base) for _ in range(dtype.shape[0]))}]"
    if dtype.names:
        return render_tuple([render_element(rng, dtype[name]) for name in dtype.names])
    if dtype.kind in "SU":
        return render_string_literal(rng, dtype)
    value = sample_number(rng, get_element_type(dtype))
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        value = min(max(value, limits.min), limits.max) if rng.random() > 0.01 else limits.max >> (dtype.itemsize > 2)
    return repr(value)


class CaseBuilder:
    def __init__(self, rng, signature, style):
        self.rng = rng
        self.style = style
        self.buffers = {}  # Name to [dtype, element count].
        self.domain = [0] * len(signature.domain_axes)
        self.grid = [1, 1]
        for grid_axis, axis in enumerate(signature.domain_axes):
            extent = signature.block[grid_axis]
            self.grid[grid_axis] = 1 if extent > 16 or (grid_axis and extent > 2) else 2
            thread_count = self.grid[grid_axis] * extent
            self.domain[axis] = max(2, thread_count - rng.randrange(min(extent, 4)))
            if signature.has_grid_stride_loop:
                self.domain[axis] += rng.randrange(6)
            if style.has_short_arrays and rng.random() < 0.5:
                self.domain[axis] = rng.randint(2, max(2, thread_count // 2))

    def choose_shape(self, parameter, array, is_short):
        shape = [extent or TYPICAL_MINIMUM_EXTENT + self.rng.choice([0, 0, 1, 2]) for extent in array.shape]
        shape[: parameter.domain_rank] = self.domain[: parameter.domain_rank]
        if is_short:
            shape[self.rng.randrange(len(shape))] = self.rng.choice([0, 0, 0, 1, 2, 3])
        return shape

    def allocate(self, dtype, count, can_overlap):
        """Returns an expression for `count` contiguous elements."""
        views = {name: "" for name, (other, _) in self.buffers.items() if other == dtype}
        for name, (other, _) in self.buffers.items():
            if dtype.str[1:] in VIEW_DTYPES.get(other.name, []):
                views[name] = f".view({render_dtype(dtype)})"
        views.pop("out_buffer", None)
        start = self.rng.choice([0, 0, 1, 2, 3]) if self.style.breaks_assumptions else 0
        if can_overlap and views:
            name = self.rng.choice(list(views))
            self.buffers[name][1] = max(self.buffers[name][1], start + count)
        else:
            name = f"buffer{len(self.buffers)}"
            # An empty allocation may have a null address, where a load that should not happen is fatal.
            self.buffers[name] = [dtype, count and start + count + self.rng.choice([0, 2])]
        return f"{name}{views.get(name, '')}[{start}:{start + count}]"

    def render_array(self, parameter, array, shared_rng):
        is_strided = not array.is_contiguous and isinstance(parameter.type, Array)
        is_short = self.style.has_short_arrays and self.rng.random() < (0.2 if is_strided else 0.4)
        shape = self.choose_shape(parameter, array, is_short)
        if parameter.name == self.style.empty_parameter:
            shape[self.rng.randrange(len(shape))] = 0
        steps, order = [1] * len(shape), "C"
        if is_strided:
            order = shared_rng.choice("CCF") if len(shape) > 1 else "C"
            steps = [self.rng.choice([1, -1, 2, -2, 3]) for _ in shape]
            steps[0] = self.rng.choice([-1, 2, -2, 3])
            if len(shape) > 1 and not self.style.breaks_assumptions:
                steps[-1] = 1
        padded_shape = [extent * abs(step) for extent, step in zip(shape, steps)]
        can_overlap = self.style.breaks_assumptions and shared_rng.random() < 0.7
        text = self.allocate(array.dtype, math.prod(padded_shape), can_overlap)
        if len(shape) > 1:
            text += f".reshape({render_tuple(padded_shape)}, order={order!r})"
        return text + (f"[{', '.join(f'::{step}' for step in steps)}]" if is_strided else "")

    def render_scalar(self, value_type, shared_rng):
        wrapper = shared_rng.choice(SCALAR_WRAPPERS.get(value_type, [""]))
        if value_type not in (INT, NARROW):
            return f"{wrapper}({sample_number(self.rng, value_type)})"
        values = [0, 1, 2, 2, 3, 3, 4] + [5, 9, 2**29] * (self.style.has_short_arrays and value_type == INT)
        if value_type == INT and shared_rng.random() < 0.5 and self.style.breaks_assumptions:
            values = [-1, -2, -3, 2**30 + 1] + [2**32 + 3, -(2**32)] * (not wrapper)
        return f"{wrapper}({self.rng.choice(values)})"

    def render_argument(self, parameter, value_type, shared_rng):
        if parameter.name == "out":
            shape = self.choose_shape(parameter, value_type, is_short=False)
            self.buffers["out_buffer"] = [value_type.dtype, math.prod(shape)]
            return "out_buffer" + f".reshape({render_tuple(shape)})" * (len(shape) > 1)
        if isinstance(value_type, Array):
            return self.render_array(parameter, value_type, shared_rng)
        if isinstance(value_type, Tuple):
            generators = [random.Random(shared_rng.random()) for _ in value_type.items]
            items = [self.render_argument(parameter, *each) for each in zip(value_type.items, generators)]
            return render_tuple(items, value_type.is_named)
        if isinstance(value_type, Struct):
            return "Box" + self.render_argument(parameter, Tuple((value_type.payload, INT)), shared_rng)
        return self.render_scalar(value_type, shared_rng)

    def render_buffer(self, name):
        dtype, count = self.buffers[name]
        if name == "out_buffer":
            return f"np.zeros({count}, {render_dtype(dtype)})"
        return f"np.array([{', '.join(render_element(self.rng, dtype) for _ in range(count))}], {render_dtype(dtype)})"


def generate_case(rng, signature, style):
    builder = CaseBuilder(rng, signature, style)
    arguments = tuple(
        builder.render_argument(each, each.type, random.Random(each.seed)) for each in signature.parameters
    )
    buffers = {name: builder.render_buffer(name) for name in builder.buffers}
    if not signature.is_kernel:
        return Case(buffers, arguments)
    device_probability = rng.choice([0, 0.5, 1, 1, 1])
    device_buffers = frozenset(name for name in buffers if rng.random() < device_probability)
    return Case(buffers, arguments, device_buffers, (tuple(builder.grid), signature.block))
