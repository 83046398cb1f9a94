"""Times Kernlet against its peers, checks that their results match, and prints the ratios and the targets.

python bench/run.py                    every row
python bench/run.py launch kernels/first/heat   the rows whose names start with these prefixes

To compare with another commit, build it in another directory, and run it first:

PYTHONPATH=OTHER/python python bench/run.py kernels --no-peers --json other.json
python bench/run.py kernels --baseline other.json
"""

import argparse
import importlib
import json
import os
import statistics
import sys
import tempfile
import time
import traceback
from pathlib import Path

from harness import MEANS, ROWS, SETTINGS, SkipRow, SpeedTarget, Times, format_seconds

NAME_WIDTH = 36


def print_result(name: str, times: Times, targets: tuple[SpeedTarget, ...]) -> None:
    kernlet_time = times["kernlet"]
    peers = [
        f"{peer} {format_seconds(seconds)} ({seconds / kernlet_time:.2f}x)"
        for peer, seconds in times.items()
        if peer != "kernlet"
    ]
    verdicts = [f"[{'met' if met else 'MISSED'}: {t.text}]" for t in targets if (met := t.is_met(times)) is not None]
    print(f"{name:{NAME_WIDTH}} {format_seconds(kernlet_time):>10}", *peers, *verdicts, sep="  ", flush=True)


def print_means(results: dict[str, Times]) -> None:
    for mean_name, mean in MEANS.items():
        rows = [times for name, times in results.items() if name.startswith(mean.prefixes)]
        if len(rows) > 1:
            common = [peer for peer in rows[0] if all(peer in times for times in rows)]
            means = {peer: statistics.geometric_mean(times[peer] for times in rows) for peer in common}
            print_result(f"{mean_name} (mean of {len(rows)})", means, mean.targets)


def run_rows(prefixes: tuple[str, ...], baseline: dict[str, Times], results: dict[str, Times], json_path: Path) -> bool:
    """Returns whether every row ran, or was skipped, without an error."""
    succeeded = True
    for row in ROWS:
        if not row.name.startswith(prefixes):
            continue
        try:
            results[row.name] = row.measure()
            if row.name in baseline:
                results[row.name]["baseline"] = baseline[row.name]["kernlet"]
            json_path.write_text(json.dumps(results, indent=1))
            print_result(row.name, results[row.name], row.targets)
        except SkipRow as reason:
            print(f"{row.name:{NAME_WIDTH}} skipped: {reason}")
        except Exception:
            print(f"{row.name:{NAME_WIDTH}} FAILED\n{traceback.format_exc(limit=-3)}", flush=True)
            succeeded = False
    return succeeded


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefixes", nargs="*", metavar="NAME", default=[""])
    parser.add_argument("--list", action="store_true", help="print the rows' names and targets, and run nothing")
    parser.add_argument("--json", type=Path, default=os.devnull, metavar="FILE", help="also save the times")
    parser.add_argument(
        "--baseline", type=Path, metavar="FILE", help="add Kernlet's times from this --json file as the peer 'baseline'"
    )
    parser.add_argument("--no-peers", action="store_true", help="skip numba-cuda, CuPy, torch and PoCL")
    parser.add_argument(
        "--warmup",
        type=float,
        default=SETTINGS.warmup_seconds,
        metavar="SECONDS",
        help="how long each kernel is launched for the tuner before it is timed (default: %(default)s)",
    )
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="for the CPU device on a loaded machine: use one worker thread, and measure CPU time",
    )
    options = parser.parse_args()
    if options.cpu_time:
        os.environ.update(KERNLET_CPU_THREADS="1", POCL_MAX_PTHREAD_COUNT="1")
        SETTINGS.read_clock = time.process_time
    SETTINGS.has_peers, SETTINGS.warmup_seconds = not options.no_peers, options.warmup
    try:
        baseline = json.loads(options.baseline.read_text()) if options.baseline else {}
    except (OSError, ValueError) as error:
        parser.error(f"cannot read --baseline {options.baseline}: {error}")

    results: dict[str, Times] = {}
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(KERNLET_CACHE_DIR=cache_directory, CUDA_CACHE_DISABLE="1")
        for path in sorted(Path(__file__).parent.glob("rows/*.py")):
            importlib.import_module(f"rows.{path.stem}")
        for prefix in options.prefixes:
            if not any(row.name.startswith(prefix) for row in ROWS):
                parser.error(f"no row's name begins with {prefix!r}; --list shows them")
        if options.list:
            for row in ROWS:
                print(f"{row.name:{NAME_WIDTH}}", *(target.text for target in row.targets), sep="  ")
            return 0
        print(f"{'':{NAME_WIDTH}} {'kernlet':>10}  each peer's time (as a multiple of Kernlet's)")
        succeeded = run_rows(tuple(options.prefixes), baseline, results, options.json)
    print_means(results)
    return 0 if succeeded else 1


if __name__ == "__main__":
    sys.exit(main())
