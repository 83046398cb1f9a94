"""Compares array expressions with NumPy: their values, shapes and dtypes."""

import numpy as np

from kernlet import cuda, njit
from support.generated import execute_source


def compile_and_run(function, *arguments, mode="kernel"):
    """`mode` is "kernel", "generic" for a kernel that takes nothing from its launch, or "njit"."""
    if mode == "njit":
        njit(function)(*arguments)
    else:
        cuda.jit(function, opt=mode != "generic")[1, 1](*arguments)


def assert_arrays_match_numpy(texts, mode="kernel", rtol=0, **arguments):
    """Evaluates all of `texts` in one function. A tolerance applies to floats, and is at least 4 ulps of each."""
    with np.errstate(all="ignore"):
        expected = [np.asarray(eval(text, {"np": np} | arguments)) for text in texts]
    lines = [f"def function({', '.join(arguments)}, matches, *outputs):"]
    for index, (text, values) in enumerate(zip(texts, expected, strict=True)):
        lines += [
            f"result = np.asarray({text})",
            f"outputs[{index}][:] = result",
            f"matches[{index}] = result.dtype == outputs[{index}].dtype and result.shape == {values.shape}",
        ]
    matches, outputs = np.zeros(len(texts), bool), [np.zeros(each.shape or 1, each.dtype) for each in expected]
    function = execute_source("\n    ".join(lines), np=np)["function"]
    compile_and_run(function, *arguments.values(), matches, *outputs, mode=mode)
    assert [text for text, is_match in zip(texts, matches, strict=True) if not is_match] == [], "dtype or shape"
    for text, output, values in zip(texts, outputs, expected, strict=True):
        if rtol and values.dtype.kind in "fc":
            tolerance = max(rtol, 4 * float(np.finfo(values.dtype).eps))
            scale = np.abs(np.where(np.isfinite(values), values, 0)).max(initial=0)
            np.testing.assert_allclose(output.reshape(values.shape), values, tolerance, tolerance * scale, err_msg=text)
        else:
            np.testing.assert_array_equal(output.reshape(values.shape), values, err_msg=text)
