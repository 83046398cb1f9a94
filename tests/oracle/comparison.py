"""Runs a program in each specialisation, and compares the outcomes with the reference's."""

import os
import re
from dataclasses import dataclass, replace

import numpy as np

from oracle.program import Program
from oracle.script import render_script
from oracle.worker import WorkerError
from support.device import DEVICE

# A compile error whose message matches is a limit of the language, so the program is skipped.
ALLOWED_REJECTIONS = re.compile(
    "storage|assigns a nonlocal variable, so only|argument is an empty sequence|and an operand is larger"
)
SKIPPED = "skipped"


@dataclass(frozen=True)
class Finding:
    category: str  # Two findings fail in the same way if their categories are equal.
    details: str
    program: Program  # With the options of the failing specialisation. The last case is the one that fails.
    expected: tuple

    @property
    def is_skipped(self):
        return self.category == SKIPPED

    def render_script(self):
        return render_script(self.program, self.expected, f"{self.category}\n{self.details}".strip())


def describe_difference(expected, actual):
    """Returns a category and details, or None if `actual` is right."""
    expected_names = " or ".join(sorted(expected.exceptions)) or "no exception"
    if isinstance(actual, WorkerError):
        return f"{actual}, expected {expected_names}", ""
    raised = "".join(actual.exceptions)
    if raised == "RecursionError" and DEVICE == "cuda":  # Frames with large local arrays exceed a thread's stack.
        return SKIPPED, actual.message
    if actual.is_rejection:
        summary = actual.message.partition("\n")[0]
        category = (
            SKIPPED if ALLOWED_REJECTIONS.search(actual.message) else f"{raised}: {re.sub(r'[0-9]+', 'N', summary)}"
        )
        return category, actual.message
    if not (raised in expected.exceptions if expected.exceptions else not raised):
        return f"{raised or 'no exception'}, expected {expected_names}", actual.message
    if actual.result != expected.result:
        return "wrong result", f"actual {actual.result}, expected {expected.result}"
    for name, array in (expected.buffers or {}).items():
        is_specified = expected.specified_elements[name] if expected.specified_elements else ...
        if not np.array_equal(actual.buffers[name][is_specified], array[is_specified]):
            return "wrong memory", f"{name}: actual {actual.buffers[name].tolist()}, expected {array.tolist()}"
    return None


def compare_outcomes(worker, program, expected):
    """Returns the Finding for the first case that differs, or None."""
    for index, actual in enumerate(worker.run(program)):
        if difference := describe_difference(expected[index], actual):
            return Finding(*difference, replace(program, cases=program.cases[: index + 1]), expected[: index + 1])
    return None


def enable_checks(program, *names):
    checks = ",".join(filter(None, [os.environ.get("KERNLET_CHECK"), *names]))
    return replace(program, environment=program.environment | {"KERNLET_CHECK": checks})


def list_specialisations(program, expected):
    """Yields (program, expected) pairs. The cases of the first make it compile wider specialisations."""
    yield program, expected
    if not program.is_kernel:
        return
    yield replace(program, options=program.options | {"opt": False}), expected
    if DEVICE == "cpu":
        yield enable_checks(program, "gpu-passes"), expected
    # Each case would compile a variant of its own, so the source selects one.
    index, uses_gpu_passes = divmod(len(program.source) % (2 * len(expected)), 2)
    variant = enable_checks(program, "variants", "gpu-passes" * uses_gpu_passes)
    variant.environment["KERNLET_CANDIDATE"] = str(len(program.source))
    yield replace(variant, cases=program.cases[index : index + 1]), expected[index : index + 1]


def check_program(worker, program, expected):
    """Returns the first Finding in any specialisation, or None."""
    findings = (compare_outcomes(worker, *pair) for pair in list_specialisations(program, expected))
    return next(filter(None, findings), None)
