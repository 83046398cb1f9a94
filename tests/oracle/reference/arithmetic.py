"""Operators and conversions that give NumPy's result only where it is exact, so that operand widths cannot matter."""

import operator

import numpy as np

# Within these limits, a sum or a product in float64 is exact if its rounded result is within them too.
FLOAT_SCALE = 2**10
FLOAT64_LIMIT = 2**32
FLOAT32_LIMIT = 2**14
INTEGER_TYPES = (int, np.integer, np.bool_)
DIVISIONS = (operator.floordiv, operator.mod, operator.truediv)


class InvalidRun(Exception):
    """The run has no single right outcome."""


def require(condition, reason):
    if not condition:
        raise InvalidRun(reason)


def check_float(value, limit=FLOAT64_LIMIT):
    for part in value.real, value.imag:
        require(abs(part) < limit and part * FLOAT_SCALE % 1 == 0, "a float may be rounded")


def check_float_array(values):
    """The limit applies to the sum of magnitudes, so that every order of addition is exact."""
    parts = np.abs([values.real, values.imag], dtype=np.float64) * FLOAT_SCALE
    limit = FLOAT64_LIMIT if values.dtype == np.float64 else FLOAT32_LIMIT
    require(parts.sum() < limit * FLOAT_SCALE and not (parts % 1).any(), "a float array may be rounded")


def convert_to_python(value):
    return value.item() if isinstance(value, np.generic) else value


def apply_operator(function, *operands):
    """Applies `function` to NumPy or Python scalars, and checks the result against unbounded arithmetic."""
    exact_operands = [convert_to_python(operand) for operand in operands]
    if function in (operator.lshift, operator.pow):
        require(exact_operands[1] < 64, "a shift count or an exponent is too large")
    result, exact = function(*operands), function(*exact_operands)
    require(convert_to_python(result) == exact, "NumPy's result is not exact")
    if isinstance(exact, int):
        require(isinstance(result, INTEGER_TYPES), "NumPy converts integers to floats")
        require(isinstance(result, np.uint64) or -(2**63) <= exact < 2**63, "an integer overflows 64 bits")
        return result
    for operand in exact_operands:
        check_float(operand)
    check_float(exact, FLOAT32_LIMIT if isinstance(exact, complex) else FLOAT64_LIMIT)
    if type(result) is float:
        require(float(np.float32(result)) == result, "a Python float may be a float32 in the kernel")
    return result


def convert_value(value, dtype):
    """Converts a scalar or an array as a store or a cast does: integers wrap."""
    require(value is not None, "None is converted")
    if dtype.kind not in "iufc":
        return value
    if isinstance(value, INTEGER_TYPES) and dtype.kind in "iu":
        # A constant with more bits than `dtype` raises OverflowError, and any Python int may be a constant. So may
        # a uint64, which is what apply_cast gives for `int` of one.
        limit = 1 << 8 * dtype.itemsize
        may_be_constant = type(value) in (int, np.uint64)
        require(not may_be_constant or -limit // 2 <= int(value) < limit, "a Python int is too wide for its element")
        return np.uint64(int(value) % 2**64).astype(dtype)
    values = np.asarray(value)
    require(values.dtype.kind in "biuf" or values.dtype.kind == dtype.kind, "a value is not a real number")
    if values.dtype.kind == "f" and dtype.kind in "iu":
        limits = np.iinfo(dtype)
        require(((limits.min <= values) & (values < limits.max)).all(), "a float is out of an integer's range")
    elif values.dtype.kind in "iu" and dtype.kind in "fc":
        require((np.abs(values.astype(np.float64)) < 2**53).all(), "an integer may be rounded twice")
    return values.astype(dtype)[()]


def apply_cast(scalar_type, value):
    if scalar_type is not int:
        return convert_value(value, np.dtype(scalar_type))
    # A uint64 stays unsigned, so that a later subtraction below zero is discarded.
    return value if isinstance(value, np.uint64) else int(convert_value(value, np.dtype(np.int64)))
