"""Frozen dataclasses and named tuples as value types: in variables, arguments and results."""

import copy
import dataclasses
import functools
import math
import pickle
import sys
from collections import namedtuple
from dataclasses import KW_ONLY, InitVar, dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
import pytest

from kernlet import cuda, errors, float64, int64, njit, typeof, types
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_floats

pytestmark = pytest.mark.compiler


@dataclass(frozen=True, order=True, slots=True)
class Vector:
    x: float
    y: float = 0.5
    _SCALE: ClassVar[int] = 3

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        if isinstance(factor, Vector):
            return NotImplemented
        return type(self)(self.x * factor, self.y * factor)

    __rmul__ = __mul__

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __call__(self, position):
        return self.x * position + self.y

    def scale(self, factor=2):
        return self * (factor * self._SCALE)

    @property
    def total(self):
        return self.x + self.y

    @staticmethod
    def create_unit():
        return Vector(1.0, 0.0)

    @classmethod
    def create_filled(cls, value):
        return cls(value, value)


@dataclass(frozen=True)
class Particle:
    position: Vector
    velocity: Vector = field(default_factory=lambda: Vector(1.0, -1.0))
    _: KW_ONLY
    mass: float = field(default=2.0, compare=False)
    version: int = field(default=7, init=False)

    def __post_init__(self):
        if self.mass < 0:
            raise ValueError("negative mass")

    @functools.cached_property
    def momentum(self):
        return self.velocity * self.mass


@dataclass(frozen=True)
class Grid:
    values: np.ndarray
    origin: Vector
    transform: object = abs

    def __getitem__(self, index):
        return self.transform(self.values[index]) + self.origin.x

    def __setitem__(self, index, value):
        self.values[index] = value


class Interval(NamedTuple):
    low: float
    high: float = 10.0

    @classmethod
    def create_point(cls, value):
        return cls(value, value)


def test_constructors_methods_and_operators_match_python():
    def kernel(out, vector, count):
        total = Vector(0, 0)
        for k in range(count):
            total += vector * k if k % 2 else 2 * Vector(y=1.0, x=k)
        out[0], out[1], out[2] = total.x, total.scale().total, total @ Vector.create_unit()
        out[3], out[4], out[5] = vector(3.0), Vector.create_filled(count).total, vector.create_filled(2).y
        out[6], out[7] = Vector.scale(vector, factor=-1).y, vector.create_unit().x
        particle = Particle(vector, mass=count)
        moved = replace(particle, position=particle.position + particle.momentum)
        out[8], out[9], out[10] = moved.position.y, moved.mass + moved.version, particle.position.y
        out[11], out[12] = bool(particle), (vector, total)[count % 2].x
        out[13], out[14] = isinstance(moved, Particle), type(total) is Vector
        nearest = None
        for k in range(count):
            if nearest is None or k < nearest.x:
                nearest = replace(vector, y=k)
        out[15] = -1 if nearest is None else nearest.total
        interval = Interval(vector.x)._replace(low=count)
        out[16], out[17] = interval.low + interval.high, type(interval).create_point(4).high

    assert_matches_python(kernel, *[(make_floats(18), Vector(1.5, -2.0), count) for count in (0, 1, 4)])


def test_generated_comparisons_match_python():
    def kernel(out, left, right):
        out[0], out[1], out[2], out[3] = left == right, left != right, left < right, left >= right
        out[4], out[5] = Particle(left, mass=1.0) == Particle(right), left == Particle(left)
        out[6], out[7], out[8] = left != (left.x, left.y), left in (Vector(0.0), right), Vector(1, 2) == left
        out[9] = left == (right if left.x == 1 else None)

    pairs = [((1.0, 2.0), (1.0, 2.0)), ((1.0, 2.0), (1.0, 3.0)), ((2.0, 0.0), (1.0, 3.0))]
    assert_matches_python(kernel, *[(make_floats(10), Vector(*left), Vector(*right)) for left, right in pairs])


def test_subclass_inherits_fields_and_its_reflected_operator_goes_first():
    @dataclass(frozen=True)
    class Weighted(Vector):
        weight: float = 4.0

        def __radd__(self, other):
            return Vector(self.weight, other.x)

    def kernel(out, vector):
        weighted = Weighted(1.0, 2.0)
        out[0], out[1], out[2] = (vector + weighted).x, (weighted + vector).x, (weighted * 2).weight
        out[3], out[4], out[5] = isinstance(weighted, Vector), isinstance(vector, Weighted), weighted == vector

    assert_matches_python(kernel, (make_floats(6), Vector(1.0, 2.0)))


def test_argument_holds_arrays_functions_and_other_structs():
    @cuda.jit
    def kernel(source, target):
        i = cuda.grid(1)
        target[i] = source[i]

    values, result = np.array([-1.5, 2.0, -3.0]), np.zeros(3)
    kernel[1, 3](Grid(cuda.to_device(values), Vector(10.0)), Grid(result, Vector(0.0)))
    assert result.tolist() == (abs(values) + 10).tolist()
    kernel[1, 3](Grid(values * 2, Vector(20.0)), Grid(result, Vector(0.0)))
    assert result.tolist() == (abs(values * 2) + 20).tolist()
    assert len(kernel.overloads) == 1
    kernel[1, 3](Grid(values, Vector(0.0), math.floor), Grid(result, Vector(0.0)))
    assert result.tolist() == np.floor(values).tolist()
    with pytest.raises(IndexError):
        kernel[1, 4](Grid(values, Vector(0.0)), Grid(result, Vector(0.0)))
        cuda.synchronize()


def test_constant_argument_is_compiled_once_for_each_value():
    @cuda.jit
    def kernel(out, vector: cuda.Constant):
        out[0] = cuda.local.array(vector.total, np.int8).size + vector(1)

    out = make_floats(1)
    for x in 2, 3, 2:
        kernel[1, 1](out, Vector(x, 1))
        assert out[0] == 2 * (x + 1)
    assert len(kernel.overloads) == 2


def test_launch_keeps_no_reference_to_an_argument():
    kernel = cuda.jit(lambda grid, interval: None)
    values = cuda.device_array(2)
    arguments = Grid(values, Vector(1.0)), Interval(values)
    kernel[1, 1](*arguments)
    counts = [sys.getrefcount(each) for each in (values, *arguments)]
    for _ in range(10):
        kernel[1, 1](*arguments)
    cuda.synchronize()
    assert [sys.getrefcount(each) for each in (values, *arguments)] == counts


def test_njit_returns_instances_of_the_class():
    @njit
    def advance(particle, values):
        moved = replace(particle, position=particle.position + particle.velocity)
        return moved, Interval(values[1:], moved.position)

    values = np.arange(3.0)
    moved, interval = advance(Particle(Vector(1, 2), mass=3.0), values)
    assert dataclasses.astuple(moved) == ((2.0, 1.0), (1.0, -1.0), 3.0, 7)
    assert (type(moved), type(interval), interval.high) == (Particle, Interval, Vector(2.0, 1.0))
    assert interval.low.tolist() == [1.0, 2.0] and interval.low.base is values


def test_named_tuple_class_that_changes_or_shares_its_name_is_read_again():
    first, second = namedtuple("Scale", "value"), namedtuple("Scale", "value")
    double = njit(lambda scale: scale * 2)
    identity = njit(lambda scale: scale)
    assert [type(identity(each(1))) for each in (first, second, first)] == [first, second, first]
    assert double(first(4)) == (4, 4)
    first.__mul__ = lambda self, factor: self.value * factor
    assert double(first(4)) == 8


def test_type_serves_in_signatures_arrays_and_pickles():
    vector_type = types.Dataclass([float64, float64], Vector)
    assert typeof(Vector(1.0)) is vector_type and pickle.loads(pickle.dumps(vector_type)) is vector_type
    assert vector_type.fields == ("x", "y")

    @cuda.jit(types.void(float64[::1], vector_type, int64))
    def kernel(out, vector, count):
        i = cuda.threadIdx.x
        vectors = cuda.shared.array(4, vector_type)
        vectors[i] = vector * i
        cuda.syncthreads()
        out[i] = vectors[count - 1 - i].total

    out = make_floats(4)
    pickle.loads(pickle.dumps(kernel))[1, 4](out, Vector(1, 2), 4)
    assert out.tolist() == [9, 6, 3, 0]
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 4](out, (1.0, 2.0), 4)


def test_class_that_is_pickled_by_value_keeps_its_defaults(run_python, tmp_path):
    @dataclass(frozen=True)
    class Counter:
        step: int
        count: int = field(default_factory=lambda: 5)

    function = njit(lambda step: Counter(step).count + (Counter(step) == Counter(2, 5)))
    (tmp_path / "function.pickle").write_bytes(pickle.dumps(function))
    program = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))(2))"
    assert run_python(program, str(tmp_path / "function.pickle")).stdout == "6\n"


def test_properties_of_a_global_instance_are_constants():
    @dataclass(frozen=True)
    class Layout:
        shape: tuple
        dtype: np.dtype = field(default_factory=lambda: np.dtype(np.int16))

        @property
        def size(self):
            return int(np.prod(self.shape))

        def get_extent(self, axis):
            return self.shape[axis]

    class Plain:
        dtype = np.dtype(np.int8)

    layout = Layout((2, 3))

    @cuda.jit
    def kernel(out, axis):
        out[0], out[1] = cuda.local.array(layout.size, layout).nbytes, layout.get_extent(axis)
        out[2] = cuda.local.array(5, Plain).nbytes

    out = make_floats(3)
    kernel[1, 1](out, 1)
    assert out.tolist() == [np.empty(6, layout).nbytes, 3, np.empty(5, Plain).nbytes]


@pytest.mark.skipif(not hasattr(copy, "replace"), reason="needs copy.replace")
def test_copy_replace_accepts_both_kinds():
    function = njit(lambda x: (copy.replace(Vector(1.0), y=x), copy.replace(Interval(1.0), low=x)))
    assert function(3.0) == (Vector(1.0, 3.0), Interval(3.0))


def test_post_init_runs_in_the_constructor_and_in_replace():
    def kernel(particle, mass):
        replace(particle, mass=mass)

    assert "negative mass" in get_runtime_error(ValueError, kernel, Particle(Vector(1.0)), -1.0)


@dataclass
class Mutable:
    value: float


@dataclass(frozen=True, eq=False)
class Derived:
    value: float
    square: float = 0.0
    cube = 0.0

    def __post_init__(self):
        object.__setattr__(self, "cube", self.value**3)
        object.__setattr__(self, "square", self.value**2)


@dataclass(frozen=True)
class Seeded:
    value: float
    seed: InitVar[int] = 0


@dataclass(frozen=True)
class Custom:
    value: float

    def __init__(self, value):
        object.__setattr__(self, "value", 2 * value)


def assign_field(vector):
    vector.x = 1.0


@pytest.mark.parametrize(
    "function, argument, expected",
    [
        (assign_field, Vector(1.0), "dataclasses.replace(x, x=...)"),
        (lambda vector: vector[0], Vector(1.0), "cannot index Vector"),
        (lambda vector: sum(vector), Vector(1.0), "is not iterable"),
        (lambda vector: vector * vector, Vector(1.0), "unsupported operand types for *"),
        (lambda vector: replace(vector, z=1), Vector(1.0), "Vector has no field 'z'"),
        (lambda interval: replace(interval, low=1), Interval(1.0), "has the method _replace"),
        (lambda value: Vector(), 1, "missing its argument 'x'"),
        (lambda value: Vector(value, x=1), 1, "multiple values for argument 'x'"),
        (lambda value: Particle(value, value, value), 1, "expected 2, got 3"),
        (lambda value: Particle(value, version=1), 1, "has init=False"),
        (lambda value: Mutable(value), 1, "@dataclass(frozen=True)"),
        (lambda value: Derived(value), 1, "Make it a property"),
        (lambda value: Seeded(value), 1, "InitVar"),
        (lambda value: Custom(value), 1, "Custom defines __init__"),
        (lambda derived: derived.cube, Derived(2.0), "holds only its declared fields"),
        (lambda derived: derived == derived, Derived(1.0), "compares by identity"),
    ],
)
def test_invalid_use_is_rejected_at_its_line(function, argument, expected):
    message = get_compile_error(function, argument)
    assert expected in message and "test_structs.py" in message


def test_mutable_dataclass_argument_is_rejected():
    with pytest.raises(errors.TypingError, match=r"frozen=True"):
        cuda.jit(lambda value: None)[1, 1](Mutable(1.0))
