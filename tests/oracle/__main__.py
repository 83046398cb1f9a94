"""The command line: PYTHONPATH=tests python -m oracle FIRST:END"""

import argparse
import collections
import concurrent.futures
import multiprocessing
import os
import pathlib
import sys
import time

from oracle.comparison import check_program
from oracle.generator import generate_program
from oracle.reducer import reduce_finding
from oracle.script import render_script
from oracle.worker import Worker


def parse_seeds(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m oracle", description=sys.modules["oracle"].__doc__)
    parser.add_argument("seeds", nargs="+", type=parse_seeds, help="a seed, or FIRST:END for a range without END")
    parser.add_argument("--jobs", type=int, default=1, help="how many programs to check at a time")
    parser.add_argument("--reduce", action="store_true", help="reduce each finding before saving it")
    parser.add_argument("--show", action="store_true", help="print each program as a script, and check nothing")
    parser.add_argument(
        "--output-directory", type=pathlib.Path, default="build/oracle", help="where findings are saved"
    )
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each launch, with its compilation")
    parser.add_argument("--cc-flags", default="", help="flags that override Kernlet's for cc, as in --cc-flags=-O0")
    return parser.parse_args()


def check_seeds(seeds, arguments):
    """Prints and saves each finding. Returns a count for each of "agreed", "skipped" and "failed"."""
    counts = collections.Counter()
    with Worker(arguments.timeout, arguments.cc_flags) as worker:
        for seed in seeds:
            finding = check_program(worker, *generate_program(seed))
            status = "agreed" if not finding else "skipped" if finding.is_skipped else "failed"
            counts[status] += 1
            if status == "failed":
                if arguments.reduce:
                    finding = reduce_finding(worker, finding)
                path = arguments.output_directory / f"seed_{seed}.py"
                path.write_text(finding.render_script())
                print(f"{path}: {finding.category}", flush=True)
            if counts.total() % 1000 == 0:
                print(f"up to seed {seed}: {dict(counts)}", flush=True)
    return counts


def get_cpu_time():
    """Seconds used by this process and by the children that have ended."""
    return sum(os.times()[:4])


def main():
    arguments = parse_arguments()
    seeds = [seed for each in arguments.seeds for seed in each]
    if arguments.show:
        for seed in seeds:
            print(render_script(*generate_program(seed), f"Seed {seed}"))
        return 0
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    start_time, start_cpu_time, job_count = time.monotonic(), get_cpu_time(), arguments.jobs
    with concurrent.futures.ProcessPoolExecutor(job_count, multiprocessing.get_context("fork")) as executor:
        futures = [executor.submit(check_seeds, seeds[index::job_count], arguments) for index in range(job_count)]
        counts = sum((future.result() for future in futures), collections.Counter())
    cpu_time = get_cpu_time() - start_cpu_time
    print(
        f"{counts['agreed']} agreed, {counts['skipped']} skipped, {counts['failed']} failed in "
        f"{time.monotonic() - start_time:.0f} s; {cpu_time / len(seeds):.2f} core-seconds a program"
    )
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
