"""Runs test files in parallel, one process each. After a crash or a timeout, a file resumes in a new process."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import time
import traceback
from typing import NamedTuple

import worker


class UpstreamResult(NamedTuple):
    file: str
    test: str
    outcome: str
    detail: str
    seconds: float

    @property
    def name(self):
        return f"{self.file}::{self.test}"


class _FileJob:
    def __init__(self, file, is_selected, log_directory):
        self.file, self.is_selected = file, is_selected
        self.log_path = log_directory and log_directory / file.name.replace("/", "-")
        self.started_tests = set()

    def start(self):
        self.connection, child_connection = multiprocessing.Pipe(duplex=False)
        self.running_test, self.last_message_time, self.is_finished = worker.LOADING, time.monotonic(), False
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            try:
                worker.run_file(self.file, self._is_pending, child_connection, self.log_path)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(0)
        child_connection.close()

    def _is_pending(self, test):
        return test not in self.started_tests and self.is_selected(f"{self.file.name}::{test}")

    def receive_results(self):
        """Yields the outcomes that have arrived. Raises EOFError when the worker has finished or exited."""
        while self.connection.poll():
            message = self.connection.recv()
            self.last_message_time = time.monotonic()
            if message is None:
                self.is_finished = True
                raise EOFError
            test, outcome = message[:2]
            self.started_tests.add(test)
            self.running_test = test if outcome == "running" else None
            if outcome != "running":
                yield UpstreamResult(self.file.name, *message)

    def stop(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)
        self.connection.close()
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def make_crash_result(self, cause):
        output = self.log_path.read_text(errors="replace")[-3000:] if self.log_path else ""
        return UpstreamResult(
            self.file.name, self.running_test, "failed", f"{cause}\n{output}", time.monotonic() - self.last_message_time
        )


def _poll_job(job, timeout):
    """Yields a job's new outcomes, restarts it after a crash or a timeout, and returns whether it is still running."""
    try:
        yield from job.receive_results()
        if time.monotonic() - job.last_message_time < timeout:
            return True
        job.stop()
        cause = f"timed out after {timeout} s"
    except EOFError:
        cause = f"the process ended with status {job.stop()}"
    if job.is_finished:
        return False
    if job.running_test:
        yield job.make_crash_result(cause)
    if job.running_test == worker.LOADING:
        return False
    job.start()
    return True


def run_files(files, is_selected, job_count, timeout, log_directory):
    """Yields an UpstreamResult for each test, as it finishes."""
    waiting = [
        _FileJob(file, is_selected, log_directory) for file in sorted(files, key=lambda file: file.path.stat().st_size)
    ]
    running = []
    try:
        while waiting or running:
            while waiting and len(running) < job_count:
                running.append(waiting.pop())
                running[-1].start()
            multiprocessing.connection.wait([job.connection for job in running], timeout=1)
            for job in list(running):
                if not (yield from _poll_job(job, timeout)):
                    running.remove(job)
    finally:
        for job in running:
            job.stop()
