"""Python constructs whose bytecode differs between versions. PYTEST_DONT_REWRITE: a kernel contains an assert."""

import ast
import math
import sys
import textwrap

import numpy as np
import pytest

from kernlet import cuda, errors
from support.generated import execute_source

pytestmark = pytest.mark.compiler


def assert_matches_cpython(function, size=32):
    """Asserts that `function(out, n)` writes the same `out` in a kernel as in CPython."""
    expected, actual = np.zeros(size), np.zeros(size)
    function(expected, 3)
    cuda.jit(function)[1, 1](actual, 3)
    assert expected.any() and actual.tolist() == expected.tolist()


def test_expressions_and_statements_match_cpython():
    def body(out, n):
        out[0] = +n + ~n - (not n)
        out[1] = 1 < n <= 3 != 4
        out[2] = (n in [1, 2], n in {1, 2, 3}, n not in (n + 1, 7))[n - 2]
        out[3:5] = 7
        out[5:9:2] = out[3:5]
        out[9:][0] = out[:4][-1]
        first, *middle, last = n, 2.0, 3.0, -n
        out[10], out[11] = first + middle[1], last
        nothing = None
        out[12] = (nothing is None) + 2 * (n is not None)
        for i in [13, 14]:
            out[i] += (twice := 2 * i) + twice
        out[15] = max(*(n, 1), *(5, 2))
        out[16] = [10, 20, 30, 40][n]
        out[17] = len([1, 2] if n > 1 else [3, 4])
        value: int = 4
        out[18] = value
        assert n, "never"
        if n > 5:
            raise ValueError("never") from None
        import math as maths
        import os.path
        from math import pi

        out[19] = maths.floor(pi) + os.path.os.SEEK_END

    assert_matches_cpython(body)


def test_inner_functions_match_cpython():
    scale = 10

    def body(out, n):
        count = 0

        def step(by=1, *, twice=n > 2):
            def add():
                nonlocal count
                count += by

            add()
            if twice:
                add()
            return count * scale

        out[0] = step()
        out[1] = step(n, twice=False)
        n += 1
        out[2] = (lambda x: x + n)(count)

    assert_matches_cpython(body)


def test_bytecode_with_extended_arguments_matches_cpython():
    """Long tuple displays and calls are built through lists and dicts, and large operands need EXTENDED_ARG."""
    count = 300
    names = [f"v{i}" for i in range(count)]
    source = textwrap.dedent(f"""
        def body(out, n):
            def total(*items, {", ".join(f"{name}=0" for name in names[:40])}):
                return items[-1] + len(items) + v0 + 2 * v39
            for repeat in range(2):
                {"; ".join(f"{name} = n + {1000 + i}" for i, name in enumerate(names))}
                out[0] += ({", ".join(names)}, n if repeat else 0, 1)[n + {count - 3}]
                out[1] += total({", ".join(names[:50])})
                out[2] += total(n, {", ".join(f"{name}={name}" for name in names[:40])})
    """)
    assert_matches_cpython(execute_source(source)["body"])


def test_traced_and_quickened_bytecode_compiles():
    def body(out, n):
        for i in range(len(out)):
            out[i] = math.sqrt(i * i) + n

    previous = sys.gettrace()
    sys.settrace(lambda *event: None)
    try:
        for _ in range(100):
            body([0] * 20, 1)
    finally:
        sys.settrace(previous)
    assert_matches_cpython(body)


def test_function_without_source_positions_compiles():
    tree = ast.parse("def body(out, n):\n for i in range(n):\n  if i: out[i] = i")
    for node in ast.walk(tree):
        node.lineno = node.end_lineno = 1
        node.col_offset = node.end_col_offset = 0
    names = {}
    exec(compile(tree, "<tree>", "exec"), names)
    assert_matches_cpython(names["body"])


UNSUPPORTED_STATEMENTS = [
    ("try: out[0] = 1\n    except ValueError: pass", "'try' is not supported"),
    ("try: out[0] = 1\n    finally: out[0] = 2", "'try' is not supported"),
    ("with n: pass", "'with' is not supported"),
    ("raise", "bare 'raise'"),
    ("out[0] = [i for i in range(n)][0]", "comprehensions"),
    ("out[0] = sum([i for i in range(n)])", "comprehensions"),
    ("out[0] = len(tuple(i for i in range(n)))", "can only be reduced"),
    ("x = {i: i for i in range(n)}", "comprehensions"),
    ("x = []; x.append(n)", "lists cannot be built up"),
    ("x = [0] * 3; x[0] = n", "lists cannot be built up"),
    ("x = y = [n]; x += [1]", "lists cannot be built up"),
    ("x = [0] if n else [1]; out[x] = 1", "a list cannot be an index"),
    ("x = {1: n}", "dicts are not supported"),
    ("x = {'a': n, 'b': 2} if n else 1", "dicts are not supported"),
    ("x = {n, 1}", "sets are not supported"),
    ("max(1, **n)", r"'\*\*' arguments"),
    ("print(f'{n:3}')", "strings cannot be formatted"),
    ("print(f'n is {n!r}.')", "strings cannot be formatted"),
    ("global g; g = n", "cannot assign to a global"),
    ("del out[0]", "cannot be deleted"),
    ("class C: pass", "classes cannot be defined"),
    ("from . import x", "relative imports"),
]


@pytest.mark.parametrize("statement, message", UNSUPPORTED_STATEMENTS)
def test_unsupported_statement_error_quotes_the_line(statement, message):
    kernel = cuda.jit(execute_source(f"def kernel(out, n):\n    out[0] = 0\n    {statement}\n")["kernel"])
    with pytest.raises(errors.NumbaError, match=message) as caught:
        kernel[1, 1](np.zeros(1), 1)
    assert statement.split("\n")[0] in str(caught.value)


@pytest.mark.parametrize(
    "source, message",
    [
        ("def kernel(n):\n    yield n", "generators"),
        ("async def kernel(n):\n    pass", "coroutines"),
        ("def kernel(n):\n    match n:\n        case (a, b): pass", "'match' in kernels takes only"),
    ],
)
def test_generators_coroutines_and_sequence_patterns_are_rejected(source, message):
    with pytest.raises(errors.NumbaError, match=message):
        cuda.jit(execute_source(source)["kernel"])[1, 1](1)


def test_reading_a_deleted_variable_raises():
    kernel = cuda.jit(execute_source("def kernel(out, n):\n    del n\n    out[0] = n")["kernel"])
    with pytest.raises(UnboundLocalError, match="'n'"):
        kernel[1, 1](np.zeros(1), 1)


def test_captured_object_whose_getattr_raises_key_error_compiles():
    class Settings(dict):
        __getattr__ = dict.__getitem__

    settings = Settings(scale=4)

    def body(out, n):
        out[0] = settings.scale * n

    assert_matches_cpython(body)


def test_unsupported_construct_in_unreachable_code_is_accepted():
    verbose = False

    def body(out, n):
        if verbose:
            print(f"{n} {[i for i in range(n)]}")
        out[0] = n

    assert_matches_cpython(body)


def test_barriers_duplicated_by_cpython_still_synchronise():
    """CPython copies a short `return` into each predecessor, so threads reach different copies of one barrier."""

    @cuda.jit
    def block_sum(value):
        partial = cuda.shared.array(64, np.int64)
        partial[cuda.threadIdx.x] = value
        cuda.syncthreads()
        return partial.sum() + cuda.shfl_xor_sync(0xFFFFFFFF, value, 1)

    @cuda.jit
    def signed_sum(i):
        if i % 3:
            value = i
        else:
            value = -i
        return block_sum(value)

    @cuda.jit
    def kernel(out):
        out[cuda.threadIdx.x] = signed_sum(cuda.threadIdx.x)

    out, i = np.zeros(64, np.int64), np.arange(64)
    kernel[1, 64](out)
    values = np.where(i % 3, i, -i)
    assert out.tolist() == (values.sum() + values[i ^ 1]).tolist()
