"""The type objects, signatures as objects and as strings, and the names that exist only in kernels."""

import collections
import copy
import enum
import pickle
import pydoc
import random

import numpy as np
import pytest

from kernlet import cuda, errors, types
from kernlet.types import complex64, float32, float64, from_dtype, int32, int64, typeof, uint64, void
from support.generated import get_seeds

pytestmark = pytest.mark.compiler

Point = collections.namedtuple("Point", "x y")
FloatEnum = enum.Enum("FloatEnum", {"RED": 1.5, "BLUE": 2.5}, module=__name__)
Size = enum.IntEnum("Size", "SMALL LARGE", module=__name__)
PACKED = np.dtype([("a", "i1"), ("b", "f8", (2, 3)), ("c", [("when", "M8[ms]"), ("name", "U3")])])
ALIGNED = np.dtype([("a", "i1"), ("b", "c8"), ("c", "S5")], align=True)
READ_ONLY = np.broadcast_to(np.float32(1), (2, 2))
VALUES = [
    *(True, 1, -(2**63), 2**63, 1.5, 1j, None, np.int8(1), np.longlong(1), np.float32(1), np.complex64(1)),
    *(np.datetime64("2020-01-01"), np.timedelta64(1, "us"), FloatEnum.RED, Size.LARGE, "text"),
    *((), (1, 2), (1, (2.0, None)), Point(1, 2), Point(1, 2.0), np.zeros(2, ALIGNED), np.zeros(2, ALIGNED)[0]),
    *(np.zeros(()), np.zeros((2, 3)), np.zeros((2, 3)).T, np.zeros((2, 3))[:, ::2], READ_ONLY, np.zeros(2, PACKED)[0]),
]


def test_typeof_returns_canonical_types():
    assert [typeof(value) for value in (1, 2**63, 1.5, np.complex64(1))] == [int64, uint64, float64, complex64]
    assert typeof(np.zeros((2, 3), "f4")) is float32[:, ::1]
    assert typeof(np.zeros((2, 3), "f4").T) is float32[::1, :]
    assert typeof(np.zeros(4, "f4")[::2]) is float32[:]
    assert typeof(READ_ONLY) is types.Array(float32, 2, "A", readonly=True)
    assert not typeof(np.zeros(9, "u1")[1:].view("f4")).aligned
    assert typeof((1, 2)) is types.UniTuple(int64, 2) is types.Tuple([int64, int64])
    assert typeof(Point(1, 2.0)) is types.NamedTuple([int64, float64], Point)
    assert typeof(Size.SMALL) is types.IntEnumMember(Size, int64)
    assert typeof(cuda.to_device(np.zeros((2, 3), "i4"))) is int32[:, ::1]


@pytest.mark.parametrize(
    "value, cause",
    [(2**64, "too large"), (np.zeros(1, object), "dtype object"), (np.zeros(1, ">f4"), "byte-swapped"), ([1], "list")],
)
def test_typeof_rejects_unsupported_values(value, cause):
    with pytest.raises(ValueError, match=cause):
        typeof(value)


def test_masked_array_is_rejected():
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    with pytest.raises(errors.TypingError, match="mask"):
        cuda.jit(lambda x: None)[1, 1](masked)
    with pytest.raises(errors.TypingError, match="mask"):
        cuda.jit(lambda x: print(masked[x]))[1, 1](1)


@pytest.mark.parametrize("dtype", [*"?bhilBHILefdFD", "M8", "m8[ns]", "S3", "U2", PACKED, ALIGNED])
def test_dtypes_round_trip(dtype):
    round_tripped = types.as_dtype(from_dtype(dtype))
    assert round_tripped == np.dtype(dtype) and round_tripped.isalignedstruct == np.dtype(dtype).isalignedstruct


def test_type_attributes_have_expected_values():
    record = from_dtype(ALIGNED)
    assert (record.size, record.offset("b"), record.typeof("c")) == (ALIGNED.itemsize, 4, types.CharSeq(5))
    assert from_dtype(PACKED).typeof("b").shape == (2, 3)
    assert (int32.bitwidth, int32.signed, int32.maxval, complex64.underlying_float) == (32, True, 2**31 - 1, float32)
    assert float32[:, :].copy(ndim=1, layout="C") is float32[::1]
    assert list(typeof((1, 2.0))) == [int64, float64]
    assert float32(0.1) == np.float32(0.1) and type(float32(0.1)) is np.float32


def test_pickling_and_copying_preserve_type_identity():
    constructed_types = [
        types.CPointer(int32),
        types.voidptr,
        types.optional(int32[:]),
        types.VectorType(float32, 3),
        types.bfloat16,
    ]
    for kernlet_type in [*map(typeof, VALUES), *constructed_types, from_dtype(PACKED).typeof("b")]:
        assert pickle.loads(pickle.dumps(kernlet_type)) is kernlet_type
        assert copy.deepcopy(kernlet_type) is kernlet_type
    assert pickle.loads(pickle.dumps(void(int32[:]))) == void(int32[:])
    assert pickle.loads(pickle.dumps(cuda.atomic.add)) is cuda.atomic.add


def test_types_equal_their_numba_counterparts():
    numba = pytest.importorskip("numba")
    from kernlet._jit.numba_types import to_numba

    for value in VALUES:
        kernlet_type, numba_type = typeof(value), numba.typeof(value)
        assert (kernlet_type, kernlet_type.name, to_numba(kernlet_type)) == (numba_type, numba_type.name, numba_type)
    signature = numba.void(
        numba.float32[:, ::1], numba.types.UniTuple(numba.int64, 2), numba.types.CPointer(numba.int32)
    )
    args, result = types.normalize_signature(signature)
    assert result is void and args[0] is float32[:, ::1]
    assert {args: "found"}[signature.args] == "found"
    with pytest.raises(errors.TypingError, match="cannot use Numba's type"):
        types.normalize_signature((numba.types.ListType(numba.int32),))


def test_launch_does_not_import_numba(run_python):
    run_python(
        """
        import sys
        import numpy as np
        from kernlet import cuda, extending

        @cuda.jit("void(float64[:])")
        def kernel(x):
            x[0] = 2

        kernel[1, 1](np.zeros(1))
        assert "numba" not in sys.modules
        """
    )


# ---- Signature strings ----


def generate_type_text(rng, depth):
    scalar = rng.choice(
        [name for name in types.__all__ if isinstance(getattr(types, name), types.Number | types.Boolean)]
    )
    slices = ", ".join(rng.choices([":", "::1", "::"], k=rng.randint(1, 3)))
    candidates = [
        scalar,
        f"{scalar}[{slices}]",
        f"Array({scalar}, 2, 'F', readonly=True)",
        f'Array({scalar},ndim=0,layout="C")',
    ]
    candidates += [f"CPointer({scalar})", "voidptr", "NPDatetime('ms')[:]", "NPTimedelta('')", "none"]
    if depth:
        inner = generate_type_text(rng, depth - 1)
        candidates += [
            f"UniTuple({inner}, 3)",
            f"Tuple(({inner}, {scalar}))",
            f"Tuple([{inner}])",
            f"optional( {inner} )",
        ]
    return rng.choice(candidates)


def generate_signature_text(rng):
    parameters = "".join(generate_type_text(rng, 2) + rng.choice([",", ", ", " ,"]) for _ in range(rng.randrange(4)))
    return rng.choice(
        [f"({parameters})", f"void({parameters})", f"{generate_type_text(rng, 1)}({parameters})", parameters or "()"]
    )


def evaluate_signature(text):
    return types.normalize_signature(eval(text, vars(types).copy()))


@pytest.mark.parametrize("seed", get_seeds(1))
def test_signature_parser_matches_python_eval(seed):
    rng = random.Random(seed)
    for _ in range(500):
        text = generate_signature_text(rng)
        assert types.normalize_signature(text) == evaluate_signature(text), text


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("seed", get_seeds(1))
def test_corrupted_signature_string_is_rejected_or_matches_python_eval(seed):
    rng = random.Random(seed)
    for _ in range(2000):
        text = generate_signature_text(rng)
        index = rng.randrange(len(text))
        text = text[:index] + rng.choice([*"()[],:'\"= 19é%\0", "", "", "999999999"]) + text[index + rng.randrange(3) :]
        try:
            parsed = types.normalize_signature(text)
        except (errors.TypingError, errors.UnsupportedError):
            continue
        try:
            expected = evaluate_signature(text.strip())
        except (TypeError, SyntaxError):  # Python requires a comma after a single type, and is stricter elsewhere too.
            continue
        assert parsed == expected, text


@pytest.mark.parametrize(
    "text, message",
    [
        ("void(flaot32[:])", "expected the name of a type at 'flaot32"),
        ("void(float32[:]", r"expected '\)' at its end"),
        ("void(float32[3])", "expected ':'"),
        ("void(none[:])", "an array cannot hold none"),
        ("void(Array(f4, 1, 'X'))", "layout is 'C', 'F' or 'A'"),
        ("void(Array(f4, 1000, 'C'))", "from 0 to 64 dimensions"),
        ("optional(" * 100_000, "nest at most 32 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_signature_string_error_names_its_cause(text, message):
    with pytest.raises(errors.TypingError, match=message):
        types.normalize_signature(text)


# ---- Names that exist only in kernels ----


def test_kernel_only_names_have_help_and_raise_on_the_host():
    assert {"add", "cas", "max"} <= set(dir(cuda.atomic))
    assert "cuda.grid(ndim)" in pydoc.render_doc(cuda.grid)
    assert "array" in cuda.shared.__doc__
    with pytest.raises(NotImplementedError, match="cuda.syncthreads cannot be called from host code"):
        cuda.syncthreads()
    with pytest.raises(AttributeError, match="'w'"):
        cuda.threadIdx.w
