"""The methods and operators of a user's named tuple or enum are called, or the kernel is rejected."""

import enum
from typing import NamedTuple

import pytest

from kernlet import cuda
from support.language import assert_matches_python, get_compile_error, make_floats


class Vector(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __mul__(self, factor):
        return Vector(self.x * factor, self.y * factor)

    def __rmul__(self, factor):
        return Vector(factor * self.x, 0.0)

    def __lt__(self, other):
        return self.y < other.y

    def __eq__(self, other):
        return self.x == other.x

    def __len__(self):
        return 0

    def __getitem__(self, index):
        return self.x + index

    def dot(self, other):
        return self.x * other.x + self.y * other.y

    @property
    def total(self):
        return self.x + self.y


class Doubled(Vector):
    def __new__(cls, x, y):
        return super().__new__(cls, 2 * x, 2 * y)


class Reversed(Vector):
    def __iter__(self):
        return iter((self.y, self.x))


class Flag(enum.IntEnum):
    OFF = 0
    ON = 1

    def __add__(self, other):
        return 100


def test_special_methods_methods_and_properties_are_called():
    def kernel(out, first):
        second = Vector(0.5, 3.0)
        first += second
        x, y = first
        out[0], out[1], out[2] = x, (first * 2).y, (2 * first).total
        out[3], out[4], out[5] = second < first, first == Vector(x, -y), (first, 1) == (Vector(x, 0.0), 1)
        out[6], out[7], out[8] = bool(first), first[5], first.dot(second)
        out[9], out[10] = Flag.ON + 1, first > second

    assert_matches_python(kernel, (make_floats(11), Vector(1.0, 2.0)))


def test_classes_with_the_same_name_keep_their_own_methods():
    def make_class(scale):
        class ScaledValue(NamedTuple):
            value: float

            def __neg__(self):
                return self.value * scale

        return ScaledValue

    def kernel(out, first, second):
        out[0], out[1] = -first, -second

    assert_matches_python(kernel, (make_floats(2), make_class(2)(1.0), make_class(3)(1.0)))


def test_isinstance_follows_inheritance():
    def kernel(out, vector, doubled):
        out[0], out[1] = isinstance(doubled, Vector), isinstance(vector, Doubled)

    assert_matches_python(kernel, (make_floats(2), Vector(1.0, 2.0), Doubled(1.0, 2.0)))


def test_unsupported_special_methods_are_rejected():
    def construct(out):
        out[0] = Doubled(1.0, 2.0).x

    def unpack(out):
        out[0], _ = Reversed(1.0, 2.0)

    assert "Doubled defines __new__" in get_compile_error(construct, make_floats(1))
    assert "Reversed defines __iter__" in get_compile_error(unpack, make_floats(1))


@pytest.mark.parametrize("base, value", [(int, 1), (float, 1.0), (tuple, (1, 2))])
def test_subclass_of_a_builtin_type_with_its_own_operator_is_rejected(base, value):
    subclass = type("Custom", (base,), {"__mul__": lambda self, other: 0})
    with pytest.raises(Exception, match="Custom defines __mul__"):
        cuda.jit(lambda value: None)[1, 1](subclass(value))
