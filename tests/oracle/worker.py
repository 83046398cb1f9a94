"""Runs compiled code in a child process, so that a crash or an infinite loop ends only that process."""

import multiprocessing
import os
import pathlib
import shlex
import shutil
import signal
import tempfile
import warnings

from oracle import script
from oracle.program import Outcome, convert_result

PROGRAMS_PER_PROCESS = 1000  # Limits the effect of memory that a faulty program has corrupted.


class WorkerError(Exception):
    """The child process died or timed out."""


def execute_case(namespace, case):
    from kernlet import errors

    exec(script.render_buffers(case), namespace)
    failure = {}
    try:
        exec(script.render_call(case), namespace)
    except errors.CudaDriverError:
        raise
    except Exception as exception:
        # A compile error may be of a built-in type. Its message has a traceback, unlike a run-time error's.
        is_rejection = type(exception).__module__ == errors.__name__ or '\n  File "' in str(exception)
        failure = {"exceptions": frozenset([type(exception).__name__]), "message": str(exception)}
        failure["is_rejection"] = is_rejection
    buffers = {name: eval(script.render_host_copy(case, name), namespace) for name in case.buffers}
    return Outcome(buffers, convert_result(namespace.pop("result", None)), **failure)


def serve_requests(connection, environment):
    """The child's main function: receives programs, and sends an Outcome for each case."""
    os.environ.update(environment)
    warnings.simplefilter("ignore")
    from support.generated import execute_source

    base_environment = dict(os.environ)
    while True:
        try:
            program = connection.recv()
        except EOFError:
            return
        os.environ.update(program.environment)
        namespace = execute_source(script.render_definition(program))
        for case in program.cases:
            connection.send(execute_case(namespace, case))
        for name in program.environment:
            del os.environ[name]
        os.environ.update({name: base_environment[name] for name in program.environment if name in base_environment})


def write_cc_wrapper(directory, cc_flags):
    """Returns a value of PATH under which `cc` appends `cc_flags` to its arguments."""
    wrapper = pathlib.Path(directory, "cc")
    wrapper.write_text(f'#!/bin/sh\nexec {shlex.quote(shutil.which("cc"))} "$@" {cc_flags}\n')
    wrapper.chmod(0o700)
    return directory + os.pathsep + os.environ["PATH"]


class Worker:
    """A context manager. `timeout` is in seconds for each case, and `cc_flags` follow Kernlet's own flags for `cc`."""

    def __init__(self, timeout=60, cc_flags=""):
        self.timeout = timeout
        self.cc_flags = cc_flags
        self.process = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        # A private cache lets the run with variants reuse the specialisations that the default run has compiled.
        self.directory = tempfile.mkdtemp(prefix="kernlet-oracle-")
        environment = {"KERNLET_CACHE_DIR": self.directory, "KERNLET_CACHE_SIZE": "32"}
        if self.cc_flags:
            environment["PATH"] = write_cc_wrapper(self.directory, self.cc_flags)
        context = multiprocessing.get_context("spawn")
        self.connection, child_connection = context.Pipe()
        self.process = context.Process(target=serve_requests, args=(child_connection, environment), daemon=True)
        self.process.start()
        child_connection.close()
        self.program_count = 0

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.connection.close()
            shutil.rmtree(self.directory, ignore_errors=True)
            self.process = None

    def receive_outcome(self):
        if not self.connection.poll(self.timeout):
            raise WorkerError("timeout")
        try:
            return self.connection.recv()
        except (EOFError, ConnectionError):
            self.process.join(self.timeout)
            status = self.process.exitcode or 0
            raise WorkerError(signal.Signals(-status).name if status < 0 else f"exit status {status}") from None

    def run(self, program):
        """Returns an Outcome for each case. If the child dies or times out, the last item is a WorkerError."""
        if self.process and self.program_count >= PROGRAMS_PER_PROCESS:
            self.stop()
        if not self.process:
            self.start()
        self.program_count += 1
        self.connection.send(program)
        outcomes = []
        try:
            for _ in program.cases:
                outcomes.append(self.receive_outcome())
        except WorkerError as error:
            self.stop()
            outcomes.append(error)
        return outcomes
