"""Complex numbers and cmath, against Python."""

import cmath

import numpy as np
import pytest

from support.elementwise import (
    assert_expressions_match,
    assert_matches_numpy,
    evaluate_expressions,
    evaluate_in_python,
    make_pairs,
    make_samples,
)

COMPLEX_DTYPES = [np.complex64, np.complex128]
FUNCTIONS = "acos acosh asin asinh atan atanh cos cosh exp log log10 sin sinh sqrt tan tanh".split()

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def make_finite_samples(dtype):
    z = make_samples(dtype, 16)
    overflowing = [complex(sign * np.log(np.finfo(dtype).max) * 1.001, 0.8) for sign in (1, -1)]
    return np.concatenate([z[np.isfinite(z)], np.array([*overflowing, 0.6 + 0.8j, 0.7071 + 0.7071j], dtype)])


@pytest.mark.parametrize("dtype", COMPLEX_DTYPES)
def test_cmath_is_accurate_over_the_finite_range(dtype):
    z = make_finite_samples(dtype)
    wide = z.astype(np.clongdouble)
    expected = {}
    for name in FUNCTIONS:
        ufunc = getattr(np, "arc" + name[1:] if name[0] == "a" else name)
        expected[f"cmath.{name}(z)"] = ufunc(wide).astype(dtype)
    expected["abs(z)"] = expected["cmath.polar(z)[0]"] = abs(wide).astype(z.real.dtype)
    expected["cmath.phase(z)"] = expected["cmath.polar(z)[1]"] = np.angle(wide).astype(z.real.dtype)
    assert_expressions_match(expected, ulps=10, z=z)


def test_infinities_and_nans_match_cmath():
    real, imaginary = make_pairs(np.array([0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]))
    z = evaluate_in_python(complex, np.complex128, real, imaginary)
    # Python 3.14 changed the results for a zero in one part and a NaN in the other.
    z = z[~np.isfinite(z) & ~(np.isnan(z) & ((real == 0) | (imaginary == 0)))]
    texts = [f"cmath.{name}(z)" for name in FUNCTIONS] + ["cmath.rect(z.real, z.imag)"]
    actual = evaluate_expressions(dict.fromkeys(texts, np.complex128), z=z)
    expected = {
        text: evaluate_in_python(eval("lambda z: " + text), np.complex128, z, fallback=actual[text]) for text in texts
    }
    expected |= {f"cmath.{name}(z)": getattr(np, name)(z) for name in ("isnan", "isinf", "isfinite")}
    assert_expressions_match(expected, ulps=2, z=z)


@pytest.mark.parametrize("dtype", COMPLEX_DTYPES)
def test_complex_operators_match_numpy(dtype):
    z, w = make_pairs(np.array([1, -2.5, 1j, 3 - 4j, -0.3 + 0.7j, 1e-3 + 20j], dtype))
    texts = ["z + w", "z - w", "z * w", "z / w", "-z", "+z", "z == w", "z != w", "z.real", "z.imag", "z.conjugate()"]
    assert_matches_numpy([*texts, "z * w.real", "w.imag - z", "z / np.float64(3)", "z.real.imag"], ulps=3, z=z, w=w)
    actual = evaluate_expressions(dict.fromkeys(["z ** w", "cmath.log(w, z + z)"], dtype), z=z, w=w)
    np.testing.assert_allclose(actual["z ** w"], z**w, rtol=200 * np.finfo(dtype).eps)
    np.testing.assert_allclose(actual["cmath.log(w, z + z)"], np.log(w) / np.log(z + z), rtol=8 * np.finfo(dtype).eps)


def test_integer_powers_of_complex_numbers_are_exact():
    z, n = make_pairs(np.array([1j, 1 + 1j, 2 - 3j, -2]), np.arange(8))
    actual = evaluate_expressions(dict.fromkeys(["z ** n", "z ** 2", "z ** -2"], np.complex128), z=z, n=n)
    assert list(actual["z ** n"]) == [complex(a) ** int(b) for a, b in zip(z, n, strict=True)]
    assert list(actual["z ** 2"]) == list(z * z)
    np.testing.assert_allclose(actual["z ** -2"], z**-2, rtol=1e-15)


def test_a_power_does_not_overflow_before_its_result():
    z = np.array([-2.5 - 1e300j, 1e200j, 1e-200j, -3 + 0j])
    w = np.array([-1 + 710j, 2 + 500j, 2 - 500j, 700 + 240j])
    np.testing.assert_allclose(evaluate_expressions({"z ** w": np.complex128}, z=z, w=w)["z ** w"], z**w, rtol=1e-9)


def test_sign_of_an_infinite_complex_number_matches_numpy():
    real, imaginary = make_pairs(np.array([0.0, 3.0, -4.0, np.inf, -np.inf, np.nan]))
    assert_matches_numpy(["np.sign(z)"], ulps=2, z=evaluate_in_python(complex, np.complex128, real, imaginary))


def test_division_neither_overflows_nor_traps():
    z = np.array([1e300 + 1e300j, 1e-300 - 1e-300j, 1 + 0j])
    assert_matches_numpy(["z / w"], ulps=2, z=z, w=z * [2, 4, 0])
    with pytest.raises(ZeroDivisionError):
        evaluate_expressions({"z / 0j": np.complex128}, {"debug": True, "opt": False}, z=z)


def test_complex_constructor_infers_precision():
    f = np.array([1.5], np.float32)
    c8, c16 = np.complex64, np.complex128
    expected = {
        "complex(f, f)": c8(1.5 + 1.5j),
        "complex(f)": c8(1.5),
        "complex(f, 2)": c16(1.5 + 2j),
        "complex()": c16(0),
    }
    expected |= {"complex(imag=f)": c8(1.5j), "complex(f, f) * 2": c16(3 + 3j), "cmath.sqrt(-4)": c16(cmath.sqrt(-4))}
    assert_expressions_match({text: np.array([value]) for text, value in expected.items()}, f=f)
