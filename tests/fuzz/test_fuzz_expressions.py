"""Random arithmetic, with types checked against Numba's typing and values against Python and NumPy."""

import itertools
import operator
import random

import numpy as np
import pytest

from kernlet import cuda, extending, types
from support.generated import execute_source, get_seeds, select_jit_decorator

pytest.importorskip("numba")
from support import expressions


def make_type_recorder():
    """Returns a kernel function `record_type(x, k)`, and a dict in which it stores the name of x's type at key k."""
    type_names = {}

    def record_type(x, k): ...

    @extending.overload(record_type, prefer_literal=True)
    def overload_record_type(x, k):
        type_names[k.literal_value] = types.unliteral(x).name
        return lambda x, k: x

    return record_type, type_names


def generate_source(generator, cases):
    """Each case is a separate device function, so that no two cases share a product, which would affect fusion."""
    functions, calls = [], []
    for k, case in enumerate(cases):
        out = "floats" if case.type.startswith("float") else "integers"
        calls += [f"case{k}({', '.join(sorted(case.variables | {'i', out}))})"]
        functions += ["@cuda.jit", f"def {calls[-1]}:", f"    {out}[{k}, i] = record_type({case.text}, {k})"]
    parameters = [f"all_{operand.text}" for operand in generator.arrays] + [
        operand.text for operand in generator.scalars
    ]
    body = ["i, thread, size = cuda.grid(1), cuda.threadIdx.x, floats.shape[1]"]
    body += [f"{operand.text} = all_{operand.text}[i]" for operand in generator.arrays]
    header = f"def kernel(integers, floats, {', '.join(parameters)}):"
    return "\n".join([*functions, header, *("    " + line for line in body + calls)])


def describe_first_mismatch(case, inputs, integers, floats):
    is_float = case.type.startswith("float")
    expected = case.values if is_float else [expressions.convert_value(value, "int64") for value in case.values]
    for row, (actual, expected_value) in enumerate(zip((floats if is_float else integers).tolist(), expected)):
        if repr(actual) != repr(expected_value):  # repr distinguishes signed zeros, and equates NaNs.
            operands = {operand.text: operand.values[row] for operand in inputs if operand.text in case.variables}
            return f"{case.text} is {actual}, not {expected_value}, for {operands}"
    return None


@pytest.mark.parametrize("seed", get_seeds(3))
def test_random_expressions_have_expected_types_and_values(seed, monkeypatch):
    generator = expressions.ExpressionGenerator(random.Random(seed))
    cases = [generator.generate_expression(depth) for depth in [1, 2, 2, 3] * 50]
    record_type, type_names = make_type_recorder()
    kernel = execute_source(generate_source(generator, cases), cuda=cuda, types=types, record_type=record_type)[
        "kernel"
    ]
    integers, floats = (np.zeros((len(cases), expressions.ROW_COUNT), dtype) for dtype in (np.int64, np.float64))
    arguments = [np.array(operand.values, operand.type) for operand in generator.arrays]
    arguments += [np.dtype(operand.type).type(operand.values[0]) for operand in generator.scalars]
    select_jit_decorator(seed, monkeypatch)(kernel)[1, expressions.ROW_COUNT](integers, floats, *arguments)
    failures = [
        f"{case.text} is {type_names[k]}, not {case.type}" for k, case in enumerate(cases) if type_names[k] != case.type
    ]
    failures += filter(
        None, (describe_first_mismatch(case, generator.inputs, *row) for case, *row in zip(cases, integers, floats))
    )
    assert not failures, "\n".join(sorted(failures, key=len)[:8])


def differs_from_numba(function, *operands):
    """Whether Numba's result type loses the value or differs from the equivalent operator's, so Kernlet's differs."""
    if function is divmod and any(name.startswith("uint") for name in operands):
        return "bool" in operands or ("uint64" in operands and any(name.startswith("int") for name in operands))
    if function in (min, max):
        return expressions.mixes_signs(*operands)
    if function is int:
        return "int" in operands[0]
    return (function, *operands) in [
        (round, "uint64"),
        (operator.pow, "bool", "int32"),
        (operator.ipow, "bool", "int32"),
    ]


def test_result_type_matches_numba_for_every_operation_and_type_pair():
    scalars = [*expressions.TYPES, "complex64", "complex128"]
    functions = [*expressions.BINARY.values(), operator.pow, operator.iadd, operator.ipow, min, max, divmod]
    calls = [(function, *pair) for function in functions for pair in itertools.product(scalars, repeat=2)]
    calls += itertools.product([complex], expressions.TYPES, expressions.TYPES)
    calls += itertools.product([*expressions.UNARY.values(), bool, int, float, complex, round], scalars)
    calls = [call for call in calls if not differs_from_numba(*call)]
    cases = [(call, signature[0]) for call in calls if (signature := expressions.resolve_numba_signature(*call))]
    texts = [
        f"{function.__name__}({', '.join('x_' + name for name in operands)})" for (function, *operands), _ in cases
    ]
    lines = [f"def kernel({', '.join('x_' + name for name in scalars)}):"]
    lines += [f"    record_type({text}, {k})" for k, text in enumerate(texts)]
    record_type, type_names = make_type_recorder()
    functions = {function.__name__: function for function, *_ in calls}
    kernel = execute_source("\n".join(lines), record_type=record_type, **functions)["kernel"]
    cuda.jit(kernel)[1, 1](*(np.dtype(name).type(1) for name in scalars))
    failures = [
        f"{texts[k]} is {type_names[k]}, not {name}" for k, (_, name) in enumerate(cases) if type_names[k] != name
    ]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float16", "float32", "int32"])
def test_each_choice_of_float64_constants_is_converted(dtype):
    """ptxas 13.0 reused the previous conversion where only the high word of its operand had changed."""
    pytest.importorskip("ml_dtypes")  # It registers the first two dtypes.

    @cuda.jit(boundscheck=False)
    def kernel(x, out):
        for i in range(8):
            out[0, i] = 1.0 if x[i] > 0 else 0.0
        for i in range(8):
            out[1, i] = (x[i] > 0) * 2.0

    x, out = np.resize(np.float32([1, -1]), 8), np.zeros((2, 8), dtype)
    kernel[1, 1](x, out)
    np.testing.assert_array_equal(out.astype(float), np.outer([1, 2], x > 0))


def test_known_gcc_and_ptxas_miscompilations_are_avoided():
    """gcc 12 lost the sign of these zeros, and ptxas 13.0 did not wrap the negation of the minimum int16."""

    @cuda.jit
    def kernel(out, zero, fraction, minimum):
        out[0] = 0.0 - zero[0]
        out[1] = np.float64(np.int64(fraction[0]))
        out[2] = abs(minimum[0]) + zero[0]
        out[3] = -minimum[1] + zero[0]
        out[4] = np.int16(zero[0] * 0 - minimum[2]) + zero[0]
        out[5] = np.int16(abs(np.int64(minimum[3]))) + zero[0]
        out[6] = np.int16(-minimum[4]) < 0
        out[7] = abs(minimum[5])

    out = np.ones(8)
    kernel[1, 1](out, np.zeros(1, np.int64), np.full(1, -0.5), np.full(6, -32768, np.int16))
    assert repr(out.tolist()) == repr([0.0, 0.0, *[-32768.0] * 4, 1.0, -32768.0])
