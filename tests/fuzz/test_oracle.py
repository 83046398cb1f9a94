"""Generated programs against plain Python, and tests of the oracle that compares them."""

import textwrap
from dataclasses import replace

import pytest

from oracle.comparison import check_program
from oracle.generator import generate_program
from oracle.program import Case, Program
from oracle.reducer import reduce_finding
from oracle.reference import InvalidRun, Reference
from oracle.script import render_script
from oracle.worker import Worker
from support.generated import get_seeds


@pytest.fixture(scope="module")
def worker():
    with Worker() as worker:
        yield worker


@pytest.mark.parametrize("seed", get_seeds(25))
def test_generated_program_agrees_with_python(seed, worker):
    finding = check_program(worker, *generate_program(seed))
    if finding and finding.is_skipped:
        pytest.skip(finding.details)
    assert not finding, finding.render_script()


def create_program(body, launch=None, **options):
    source = "def entry(a):\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
    case = Case({"buffer": "np.arange(1, 5)"}, ("buffer",), launch=launch)
    return Program(source, launch is not None, (case,), options)


def run_reference(program):
    return tuple(map(Reference(program).run, program.cases))


@pytest.mark.parametrize(
    "body, reason",
    [
        ("a[0] += 1", "data race"),
        ("a[cuda.grid(1)] = a[3 - cuda.grid(1)]", "data race"),
        ("a[cuda.grid(1)] = 0; cuda.syncthreads(); a[3 - cuda.grid(1)]", "data race"),
        ("cuda.atomic.add(a, 0, 1); cuda.atomic.max(a, 0, 1)", "data race"),
        ("cuda.syncthreads() if cuda.threadIdx.x else cuda.syncthreads()", "different barriers"),
        ("v = cuda.local.array(2, np.int64); v[0] = 1; v.sum()", "uninitialised"),
        ("int(a[3]) * 2**62", "overflows"),
        ("np.uint8(200) + np.uint8(100)", "overflow"),
        ("int(np.uint64(1)) - 2", "overflow"),
        ("a[0] / 3", "rounded"),
        ("if a[0] > 9:\n    v = 1\nv + 1", "UnboundLocalError"),
        ("while True:\n    pass", "too many steps"),
    ],
)
def test_reference_discards_run_without_one_right_outcome(body, reason):
    with pytest.raises(InvalidRun, match=reason):
        run_reference(create_program(body, launch=((2, 1), (2, 1))))


def test_reference_orders_threads_at_barriers():
    body = "i = cuda.grid(1); value = a[3 - i]; cuda.syncthreads(); a[i] = value"
    [outcome] = run_reference(create_program(body, launch=((1, 1), (4, 1))))
    assert outcome.buffers["buffer"].tolist() == [4, 3, 2, 1]


@pytest.mark.parametrize(
    "body, category",
    [
        ("a[2**44] = 0", "SIGSEGV"),
        ("while a[0]:\n    a[1] += 1", "timeout"),
        ("a[0] = {}", "Unsupported"),
        ("a[0] = 7", "wrong memory"),
        ("return 7", "wrong result"),
        ("raise KeyError('generated')", "KeyError, expected no exception"),
    ],
)
def test_failure_is_reported_and_worker_continues(body, category, worker, monkeypatch):
    correct_program = create_program("pass")
    expected = run_reference(correct_program)
    assert not check_program(worker, correct_program, expected)
    with monkeypatch.context() as patch:
        patch.setattr(worker, "timeout", 2 if category == "timeout" else worker.timeout)
        assert check_program(worker, create_program(body, boundscheck=False), expected).category.startswith(category)
    assert not check_program(worker, correct_program, expected)


class FaultyWorker:
    """Behaves as a compiler that compiles `min` as `max`."""

    def run(self, program):
        return run_reference(replace(program, source=program.source.replace("min(", "max(")))


def test_reducer_keeps_only_the_failing_statement():
    program = create_program("""
        total = 0
        for index in range(a.size):
            total += a[index] * 3
            if total > 2:
                a[1] = min(a[0] + 50, total) - 4
        return a[2]
    """)
    finding = check_program(FaultyWorker(), program, run_reference(program))
    reduced = reduce_finding(FaultyWorker(), finding)
    assert reduced.category == "wrong memory"
    assert "min(" in reduced.program.source
    assert len(reduced.program.source.splitlines()) <= 3


def test_script_checks_the_expected_outcome(run_python):
    program = create_program("a[0] = 5", launch=((1, 1), (1, 1)))
    expected = run_reference(program)
    run_python(render_script(program, expected, "Passes"))
    wrong_program = replace(program, source=program.source.replace("5", "6"))
    assert "Arrays are not equal" in run_python(render_script(wrong_program, expected, "Fails"), status=1).stderr
