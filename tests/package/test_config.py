"""Settings from the environment, the options of decorators, and the exception classes."""

import pickle

import numpy as np
import pytest

import kernlet
from kernlet import cuda, errors, extending


@pytest.mark.compiler
def test_settings_are_read_from_numba_environment_variables(run_python):
    result = run_python(
        """
        from kernlet import config
        print(config.FORCE_CUDA_CC, config.CUDA_DEALLOCS_RATIO, config.CUDA_WARN_ON_IMPLICIT_COPY, config.BOUNDSCHECK)
        """,
        NUMBA_FORCE_CUDA_CC="8.6",
        NUMBA_CUDA_MAX_PENDING_DEALLOCS_RATIO="0.5",
        NUMBA_CUDA_WARN_ON_IMPLICIT_COPY="0",
    )
    assert result.stdout == "(8, 6) 0.5 0 None\n"


def test_invalid_numba_setting_is_reported_and_ignored(run_python):
    result = run_python("from kernlet import config; print(config.FORCE_CUDA_CC)", NUMBA_FORCE_CUDA_CC="hopper")
    assert result.stdout == "None\n"
    assert "NUMBA_FORCE_CUDA_CC='hopper'" in result.stderr


def test_driver_error_survives_pickling():
    error = pickle.loads(pickle.dumps(errors.CudaAPIError(2, "out of memory")))
    assert (error.code, error.msg, str(error)) == (2, "out of memory", "[2] out of memory")


@pytest.mark.parametrize(
    "name, value, message",
    [
        ("KERNLET_CHECK", "gpu,race", "lists 'race'"),
        ("KERNLET_CHECK", "noraces", "lists 'noraces'"),
        ("KERNLET_VARIANTS", "off", "is 'off'"),
        ("KERNLET_CPU_THREADS", "2x", "is '2x'"),
        ("KERNLET_CPU_DEVICES", "0", "is '0'"),
        ("KERNLET_CPU_VECTOR_BITS", "avx2", "is 'avx2'"),
        ("KERNLET_CACHE_SIZE", "1G", "is '1G'"),
        ("KERNLET_CHEKC", "races", "is not a setting; did you mean KERNLET_CHECK?"),
    ],
)
def test_invalid_kernlet_setting_raises(run_python, name, value, message):
    result = run_python("from kernlet import cuda; cuda.device_array(1)", status=1, **{name: value})
    assert f"ValueError: {name} {message}" in result.stderr


def test_setting_changed_after_startup_is_validated(monkeypatch):
    out = cuda.to_device(np.zeros(1))
    kernel = cuda.jit(lambda out: out.fill(1))
    monkeypatch.setenv("KERNLET_CHECK", "varaints")
    with pytest.raises(ValueError, match="lists 'varaints'"):
        kernel[1, 1](out)
    monkeypatch.setenv("KERNLET_CHECK", ",variants")
    monkeypatch.setenv("KERNLET_PROJECT_ROOT", "unrelated")
    kernel[1, 1](out)
    assert out[0] == 1


@pytest.mark.parametrize(
    "decorator, options, message",
    [
        (cuda.jit, {"inline": "allways"}, "inline must be"),
        (cuda.jit, {"fastmath": "False"}, "fastmath must be"),
        (cuda.jit, {"cache": "no"}, "cache must be"),
        (cuda.jit, {"fastmath": {"contrat"}}, "unknown flags"),
        (kernlet.njit, {"promotion": "NumPy"}, "promotion must be"),
        (kernlet.njit, {"error_model": "nmupy"}, "error_model must be"),
        (kernlet.njit, {"boundchek": False}, "'boundchek'"),
        (cuda.vectorize, {"promotion": "nmupy"}, "promotion must be"),
        (cuda.vectorize, {"identity": "reorderble"}, "identity must be"),
        (extending.register_jitable, {"target": "cdua"}, "target must be"),
        (extending.register_jitable, {"prefer_litteral": True}, "prefer_litteral"),
    ],
)
def test_misspelt_option_raises(decorator, options, message):
    with pytest.raises((TypeError, ValueError, errors.UnsupportedError), match=message):
        decorator(**options)(lambda value: value)


def test_promotion_is_preserved_by_every_entry_point():
    def add_small(x, y):
        return (x + 1e-9) - y

    def call_in_kernel(function):
        out = np.zeros(1)
        cuda.jit(lambda out, ones: out.fill(function(ones[0], ones[1])))[1, 1](out, ones)
        return out[0]

    ones = np.ones(2, np.float32)
    expected = add_small(*ones)  # 0, because the sum is rounded to float32.
    assert call_in_kernel(cuda.jit(add_small)) != expected
    jitted = cuda.jit(add_small, device=True, promotion="numpy")
    assert call_in_kernel(cuda.jit(jitted)) == expected
    assert call_in_kernel(cuda.jit(jitted, promotion="numba")) != expected
    assert kernlet.njit(jitted)(*ones) == expected
    ufunc = cuda.vectorize(jitted)
    assert ufunc(ones, ones)[0] == call_in_kernel(ufunc) == pickle.loads(pickle.dumps(ufunc))(ones, ones)[0] == expected
    assert cuda.reduce(jitted)(ones[:1], init=1) == expected
    assert call_in_kernel(extending.register_jitable(promotion="numpy")(add_small)) == expected

    def placeholder(x, y): ...

    extending.overload(placeholder)(lambda x, y: jitted)
    assert call_in_kernel(placeholder) == expected
