"""Bytes and fixed-width strings, and copies of records."""

import itertools

import numpy as np
import pytest

from kernlet import cuda, njit
from support.language import assert_matches_python, get_compile_error, get_runtime_error, make_ints

WORDS = ["", "a", "ab", "abab", "b", "a\0b", "ba", "é", "abc"]
TABLE = bytes(range(200, 0, -1)) + b"\0\0"


@pytest.mark.parametrize("encode", [str, str.encode])
def test_order_and_search_match_python(encode):
    constant = encode("ab")

    @cuda.jit
    def kernel(out, smaller, lefts, rights):
        i = cuda.grid(1)
        x, y = lefts[i], rights[i]
        out[i] = x < y, x <= y, x > y, x >= y, x in y, y in x, constant in x, x in constant, x < constant
        smaller[i, 0], smaller[i, 1] = x if x <= y else y, min(y, x)

    pairs = [(encode(x), encode(y)) for x, y in itertools.product(WORDS, [*WORDS, "cababab"])]
    lefts, rights = map(np.array, zip(*pairs))
    out, smaller = np.zeros((len(pairs), 9), bool), np.zeros((len(pairs), 2), rights.dtype)
    kernel[1, len(pairs)](out, smaller, lefts, rights)
    assert out.tolist() == [
        [x < y, x <= y, x > y, x >= y, x in y, y in x, constant in x, x in constant, x < constant] for x, y in pairs
    ]
    assert smaller.tolist() == [[min(pair)] * 2 for pair in pairs]


def test_indexing_and_iteration_match_python():
    def kernel(out, characters, texts, data, index):
        text, raw = texts[0], data[0]
        out[0], out[1], out[2], out[3] = ord(text[index]), raw[index], ord("AC€T"[index]), b"ACGT"[index]
        out[4], out[5], out[6] = TABLE[index], len(TABLE), ord("A") + ord(b"z") + len(b"a\0")
        out[7], out[8] = sum(ord(character) for character in text), sum(raw)
        out[9], out[10], out[11] = text[index] == "é", text[index] in "xyzé", 97 in raw
        out[12], out[13], out[14] = 0 in raw, "abc" < "abd", len(text[index])
        characters[0], characters[1] = text[index], chr(0x20AC + index)
        longest = None
        for k in range(index):
            longest = texts[0] if k else characters[1]
        out[15] = -1 if longest is None else len(longest)

    arrays = make_ints(16), np.zeros(2, "U1"), np.array(["aé\0z"], "U6"), np.array([b"a\xffb"], "S5")
    assert_matches_python(kernel, *[(*arrays, index) for index in (0, 1, 2, -1, -3)])
    assert njit(lambda texts: ord(texts[0][-1]))(np.array(["xy", "abc"])) == ord("y")
    assert njit(lambda data, index: data[index])(b"ab\0", -2) == ord("b")


def test_invalid_operands_raise_as_in_python():
    def kernel(out, texts, mode):
        out[0] = ord(texts[0][2]) if mode == 0 else ord(texts[0]) if mode == 1 else len(chr(-mode))

    for mode, error in enumerate([IndexError, TypeError, ValueError]):
        with pytest.raises(error):
            kernel(make_ints(1), np.array(["ab", "abc"]), mode)
        get_runtime_error(error, kernel, make_ints(1), np.array(["ab", "abc"]), mode)
    assert 'b"..."' in get_compile_error(lambda data: data[0] == "a", np.array([b"a"]))


def test_print_shows_strings_as_python_does(run_python):
    program = r"""
        import dataclasses
        import numpy as np
        from kernlet import cuda

        @dataclasses.dataclass(frozen=True)
        class Point:
            x: int

        def show(texts, data, i):
            print(texts[i], data[i], b"%s\0", [i, 2], Point(i))

        show_row = cuda.jit(device=True)(show)
        arrays = np.array(["", "aé€😀", "100%s", "x"]), np.array([b"", b"it's", b"'\"\\\n", b"\0\x7f\xff\t"])
        cuda.jit(lambda texts, data: show_row(texts, data, cuda.grid(1) % 4))[1, 16](*arrays)
        cuda.synchronize()
        for i in range(16):
            show(*(array.tolist() for array in arrays), i % 4)
    """
    lines = run_python(program, PYTHONIOENCODING="utf-8").stdout.splitlines()
    assert len(lines) == 32 and sorted(lines[:16]) == sorted(lines[16:])


@pytest.mark.parametrize("is_aligned", [False, True])
def test_record_copy_is_independent_and_writable(is_aligned):
    dtype = np.dtype([("key", "i1"), ("weight", "f8"), ("name", "S3"), ("samples", "i2", (2,))], align=is_aligned)
    items = np.array([(k, k / 2, b"n%d" % k, (k, -k)) for k in range(4)], dtype)
    constants = items.copy()

    def kernel(items):
        items[0], items[1] = items[1].copy(), items[0].copy()
        previous = constants[3].copy()
        previous["samples"][1] = 9
        for i in range(len(items)):
            current = items[i].copy()
            items[i] = previous
            previous = current

    assert_matches_python(kernel, (items,))
