"""Runs one file's tests in a forked process, and reports the start and the end of each to the parent."""

import ctypes
import faulthandler
import importlib
import os
import re
import time
import traceback
import unittest

import imports
import pytest
import suites

LOADING = "(loading)"


def _drop_capabilities():
    """Some cache tests need read-only directories, which root can write unless it drops its capabilities."""
    version_3, this_thread = 0x20080522, 0
    ctypes.CDLL(None).capset((ctypes.c_uint32 * 2)(version_3, this_thread), (ctypes.c_uint32 * 6)())


def _load_tests(file):
    os.environ[imports.TESTS_DIRECTORY] = str(file.tests_directory)
    os.environ[imports.SUPPORT_FILE] = str(suites.find_numba_cuda_tests() / "support.py")
    if file.path.stem == "test_caching":
        _drop_capabilities()
        os.environ[imports.USE_OUR_NJIT] = "1"
        if file.name.startswith("founding/"):
            importlib.import_module("numba.tests.test_caching")  # Its base classes need Numba's own njit.
    imports.install()
    importlib.import_module("numba.cuda.testing")
    module = importlib.import_module(file.module)
    functions = {name: value for name, value in vars(module).items() if name.startswith("test_") and callable(value)}
    module.Functions = type("Functions", (unittest.TestCase,), {name: staticmethod(f) for name, f in functions.items()})
    return [test for tests in unittest.defaultTestLoader.loadTestsFromModule(module) for test in tests]


def _get_test_name(test):
    return f"{type(test).__name__}.{test._testMethodName}"


def _expects_failure(test):
    marks = getattr(getattr(test, test._testMethodName), "pytestmark", [])
    return any(mark.name == "xfail" and all(mark.args) and mark.kwargs.get("condition", True) for mark in marks)


def _summarise_error(error):
    """A one-line summary of `error`, to precede its traceback."""
    first_line = re.sub(r"\x1b\[\d+m", "", str(error)).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}\n"


class _ReportingResult(unittest.TestResult):
    def __init__(self, report):
        super().__init__()
        self.report = report
        self.start_time = time.monotonic()

    def startTest(self, test):
        self.outcome, self.detail = "passed", ""
        self.report(_get_test_name(test), "running")

    def stopTest(self, test):
        self.report(_get_test_name(test), self.outcome, self.detail, time.monotonic() - self.start_time)
        self.start_time = time.monotonic()  # CPython 3.12.1 does not start a test that it skips.
        if self.outcome == "failed" and not _is_device_usable():
            self.stop()

    def addError(self, test, error):
        detail = _summarise_error(error[1]) + self._exc_info_to_string(error, test)
        if not isinstance(test, unittest.TestCase):  # In setUpClass.
            self.report(LOADING, "failed", detail)
        elif issubclass(error[0], pytest.skip.Exception):
            self.addSkip(test, str(error[1]))
        elif _expects_failure(test):
            self.addExpectedFailure(test, error)
        elif self.outcome != "failed":
            self.outcome, self.detail = "failed", detail

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)

    def addSkip(self, test, reason):
        self.outcome, self.detail = "skipped", reason

    def addExpectedFailure(self, test, error):
        self.addSkip(test, "expected to fail upstream")


def _is_device_usable():
    from kernlet import cuda

    try:
        cuda.synchronize()
    except Exception:
        return False
    return True


def run_file(file, is_selected, connection, log_path):
    """Sends (test, outcome, detail, seconds) for each test, and then None unless the run stopped early."""

    def report(test, outcome, detail="", seconds=0.0):
        connection.send((test, outcome, detail, seconds))

    os.setpgid(0, 0)
    if log_path:
        log_descriptor = os.open(log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
        os.dup2(log_descriptor, 1)
        os.dup2(log_descriptor, 2)
    faulthandler.enable()
    result = _ReportingResult(report)
    try:
        tests = _load_tests(file)
    except (unittest.SkipTest, pytest.skip.Exception) as skip:
        report(LOADING, "skipped", str(skip))
    except Exception as error:
        report(LOADING, "failed", _summarise_error(error) + traceback.format_exc())
    else:
        unittest.TestSuite(test for test in tests if is_selected(_get_test_name(test))).run(result)
    if not result.shouldStop:
        connection.send(None)
