"""An unpickled function computes what it would have computed when it was pickled."""

import pickle

import numpy as np
import pytest

from kernlet import cuda
from support.generated import execute_source

pytestmark = pytest.mark.compiler

WORKER = """
    import pickle, sys
    import numpy as np

    # All are unpickled before any is typed.
    for kernel in [pickle.loads(payload) for payload in pickle.load(open(sys.argv[1], "rb"))]:
        out = np.zeros(1, int)
        kernel[1, 1](out)
        print(out[0])
"""


@pytest.fixture
def run_in_worker(run_python, tmp_path):
    """Runs `source`, which sets `payloads` to pickles of kernels, and returns what each stores in another process."""

    def run_source(source):
        path = tmp_path / "payloads.pickle"
        header = "import pickle, sys\nfrom kernlet import cuda, types\n"
        run_python(f"{header}{source}\npickle.dump(payloads, open(sys.argv[1], 'wb'))", path)
        return [int(line) for line in run_python(WORKER, path).stdout.split()]

    return run_source


def test_pickle_captures_the_globals_at_pickling_time(run_in_worker):
    source = """
FACTOR, OFFSET = 1, 10

@cuda.jit(device=True)
def get_offset():
    return OFFSET

@cuda.jit
def store_sum(out):
    out[0] = FACTOR + get_offset()

payloads = [pickle.dumps(store_sum)]
FACTOR = 2
store_sum.recompile()
payloads.append(pickle.dumps(store_sum))
OFFSET = 20
payloads += [pickle.dumps(store_sum), payloads[0]]
"""
    assert run_in_worker(source) == [11, 12, 22, 11]


def test_pickle_made_before_recompile_keeps_the_old_globals():
    names = execute_source("def store_factor(out):\n    out[0] = FACTOR", FACTOR=1, __name__="__main__")
    kernel, out = cuda.jit("void(int64[:])")(names["store_factor"]), np.zeros(1, int)
    payload = pickle.dumps(kernel)
    names["FACTOR"] = 2
    kernel.recompile()
    pickle.loads(payload)[1, 1](out)
    assert out[0] == 1


def test_registered_overloads_are_pickled_with_their_callers(run_in_worker):
    source = """
import operator, threading
from kernlet.extending import overload, overload_attribute, register_jitable

@register_jitable
def add_one(value):
    return value + 1

def get_ten(): ...

@overload(get_ten)
def choose_ten():
    return lambda: add_one(9)

@overload_attribute(types.Array, "scale")
def choose_scale(array):
    return lambda array: SCALE

@overload(operator.matmul)
def choose_matmul(left, right):
    return lambda left, right: left * increment(right - 1)

lock = threading.Lock()

@overload(operator.lshift)
def choose_unpicklable(left, right):
    with lock:
        return None

@cuda.vectorize(["int64(int64)"])
def increment(value):
    return add_one(value)

@cuda.jit
def store_sum(out):
    out[0] = increment(get_ten()) + out.scale @ 2

SCALE = 100
payloads = [pickle.dumps(store_sum)]
SCALE = 200
payloads.append(pickle.dumps(store_sum))
"""
    assert run_in_worker(source) == [211, 411]


def test_unpickling_imports_the_module_that_registers_an_overload(run_in_worker, tmp_path):
    (tmp_path / "array_attributes.py").write_text("""
from kernlet import extending, types

@extending.overload_attribute(types.Array, "answer")
def choose_answer(array):
    return lambda array: 42
""")
    source = """
import array_attributes

@cuda.jit
def store_answer(out):
    out[0] = out.answer

payloads = [pickle.dumps(store_answer)]
"""
    assert run_in_worker(source) == [42]


def test_unpickled_functions_share_a_captured_device_array(run_in_worker):
    source = """
scratch = cuda.to_device([0])

@cuda.jit(device=True)
def write_scratch():
    scratch[0] = 5

@cuda.jit
def store_scratch(out):
    write_scratch()
    out[0] = scratch[0]

payloads = [pickle.dumps(store_scratch)]
"""
    assert run_in_worker(source) == [5]
