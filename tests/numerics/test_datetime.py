"""datetime64 and timedelta64, against NumPy."""

import numpy as np
import pytest

from kernlet import errors
from support.elementwise import assert_expressions_match, assert_matches_numpy, evaluate_expressions, make_pairs

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")

TICK_COUNTS = np.array([0, 1, -1, 7, -30, 59, 362, 11016, 11017, -25508, 47541, np.iinfo(np.int64).min])
COMPARISONS = ["<", "<=", ">", ">=", "==", "!="]


@pytest.mark.parametrize("units", ["s s", "D ms", "h W", "Y M"])
def test_timedelta_operations_match_numpy(units):
    x, y = make_pairs(*(TICK_COUNTS.view(f"m8[{unit}]") for unit in units.split()))
    texts = [f"x {symbol} y" for symbol in ["+", "-", "/", "//", "%", *COMPARISONS]]
    texts += ["-x", "+x", "abs(x)", "x * 3", "2.5 * x", "x / 4", "x // 4", "x / 0", "x / -0.3", "x * np.inf", "x + 1"]
    texts += ["np.isnat(x)", "np.maximum(x, y)", "np.fmin(x, y)", "np.subtract(x, y)", "x.view(np.int64)"]
    texts += ["np.isfinite(x)", "np.isinf(x)", "x.astype(np.int64)"]
    assert_matches_numpy(texts, x=x, y=y)
    assert_matches_numpy(["np.sign(x) / np.sign(abs(x))"], x=x[~np.isnat(x)])  # NumPy 2.5 changed the sign of NaT.


@pytest.mark.parametrize("units", ["D D", "M h", "Y W", "s D"])
def test_datetime_operations_match_numpy(units):
    first, second = units.split()
    x, y = make_pairs(TICK_COUNTS.view(f"M8[{first}]"), TICK_COUNTS.view(f"M8[{second}]"))
    delta = y.view(f"m8[{second}]")
    texts = [f"x {symbol} y" for symbol in ["-", *COMPARISONS]] + [
        "x + delta",
        "delta + x",
        "x - delta",
        "np.minimum(x, y)",
    ]
    assert_matches_numpy([*texts, "x + np.timedelta64(90, 'm')"], x=x, y=y, delta=delta)


def test_calendar_unit_conversions_match_numpy():
    days = np.append(np.arange(-150000, 150000, 7), TICK_COUNTS).view("M8[D]")
    months = days.astype("M8[M]")
    expected = {f"np.datetime64(days, '{unit}')": days.astype(f"M8[{unit}]") for unit in "YMWs"}
    assert_expressions_match(
        expected | {"np.datetime64(months, 'D')": months.astype("M8[D]")}, days=days, months=months
    )


@pytest.mark.parametrize(("text", "message"), [("date + date", "datetime64"), ("date + months", "vary in length")])
def test_undefined_datetime_operations_are_rejected(text, message):
    with pytest.raises(errors.TypingError, match=message):
        evaluate_expressions({text: "M8[D]"}, date=TICK_COUNTS.view("M8[D]"), months=TICK_COUNTS.view("m8[M]"))
