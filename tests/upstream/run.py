"""Runs the CUDA tests in Numba's wheels on Kernlet, and compares the outcomes with excused.txt.

python tests/upstream/run.py                       all tests, with a table of results by file
python tests/upstream/run.py math -k sqrt -v       tests of test_math.py with "sqrt" in their names, with tracebacks
python tests/upstream/run.py 'founding/*'          the five files of the numba wheel
"""

import argparse
import collections
import json
import os
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path

import imports
import pool
import suites

RUNNER_DIRECTORY = Path(__file__).parent
OUTCOMES = ["passed", "failed", "excused", "skipped"]


def read_excused(device):
    """The patterns that apply to `device`. Each line is `pattern reason text`; see the header of excused.txt."""
    lines = (RUNNER_DIRECTORY / "excused.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return [pattern for pattern, reason, *_ in rows if reason != "gpu-only" or device == "cpu"]


def apply_exclusions(result, excused):
    if any(fnmatchcase(result.name, pattern) for pattern in excused) and result.outcome != "skipped":
        if result.outcome == "passed":
            return result._replace(outcome="failed", detail="the test passes: remove it from excused.txt")
        return result._replace(outcome="excused")
    return result


def print_table(results):
    rows = collections.defaultdict(list)
    for result in results:
        rows[result.file].append(result)
    print(f"\n{'':52}" + "".join(f"{outcome:>9}" for outcome in [*OUTCOMES, "seconds"]))
    for file, row in [*sorted(rows.items()), ("total", results)]:
        counts = collections.Counter(result.outcome for result in row)
        seconds = sum(result.seconds for result in row)
        print(f"{file:52}" + "".join(f"{counts[outcome] or '.':>9}" for outcome in OUTCOMES) + f"{seconds:9.1f}")


def prepare_process(temporary_directory):
    """Imports the slow modules once, before forking the workers. No import initialises a device."""
    os.environ.setdefault("KERNLET_DEVICE", "cuda" if os.path.exists("/dev/nvidiactl") else "cpu")
    os.environ.pop("KERNLET_CACHE_DIR", None)  # The cache tests expect the default cache location.
    os.environ["XDG_CACHE_HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = temporary_directory
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([str(RUNNER_DIRECTORY / "boot"), str(RUNNER_DIRECTORY), *inherited])
    imports.install_import_hook()
    import numba.cuda  # noqa: F401


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", default=["*"], help="names such as `math`, or patterns")
    parser.add_argument("-k", dest="keyword", default="", help="only tests whose names contain this")
    parser.add_argument("-v", dest="verbose", action="store_true", help="print tracebacks")
    parser.add_argument("-s", dest="uncaptured", action="store_true", help="do not capture the tests' output")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--timeout", type=float, default=180, help="timeout for each test, in seconds")
    parser.add_argument("--json", default=os.devnull, help="output file, with one JSON line for each test")
    return parser.parse_args()


def main():
    options = parse_arguments()
    patterns = [template.format(name) for name in options.files for template in ("{}", "*/{}", "*/test_{}")]
    files = [file for file in suites.list_files() if any(fnmatchcase(file.name, pattern) for pattern in patterns)]
    if not files:
        sys.exit(f"no file is named {' or '.join(options.files)}")
    results = []
    with (
        tempfile.TemporaryDirectory(prefix="upstream-") as temporary_directory,
        open(options.json, "w", buffering=1) as json_file,
    ):
        prepare_process(temporary_directory)
        excused = read_excused(os.environ["KERNLET_DEVICE"])
        log_directory = None if options.uncaptured else Path(temporary_directory)
        for result in pool.run_files(
            files, lambda name: options.keyword in name, options.jobs, options.timeout, log_directory
        ):
            results.append(result := apply_exclusions(result, excused))
            print(json.dumps(result._asdict()), file=json_file)
            if result.outcome == "failed":
                detail = result.detail if options.verbose else result.detail.partition("\n")[0]
                print("FAILED", result.name, detail)
    print_table(results)
    return any(result.outcome == "failed" for result in results)


if __name__ == "__main__":
    sys.exit(main())
