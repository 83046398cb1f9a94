"""Helpers for seeded tests, and for tests that generate source text.

KERNLET_FUZZ=start:stop replaces each test's default seeds with that range, as in KERNLET_FUZZ=0:500.
"""

import itertools
import linecache
import os

from kernlet import cuda
from support.checks import enable_checks

_file_numbers = itertools.count()


def get_seeds(default_count, slow_seeds=()):
    """By default, `slow_seeds` are left out."""
    if seed_range := os.environ.get("KERNLET_FUZZ"):
        return range(*map(int, seed_range.split(":")))
    return [seed for seed in range(default_count) if seed not in slow_seeds]


def select_jit_decorator(seed, monkeypatch):
    """The decorator for a seed's kernel. `seed % 3` selects the default specialisation (0), the generic one (1) or a
    variant for the launch's values (2), so that all three are checked against the same expected results. With an odd
    seed, the CPU device runs the GPU's passes too.
    """
    if seed % 2:
        enable_checks(monkeypatch, "gpu-passes")
    if seed % 3 == 2:
        enable_checks(monkeypatch, "variants")
    return cuda.jit(opt=seed % 3 != 1)


def execute_source(source, **namespace):
    """Executes `source` and returns its globals. It is registered with `linecache`, so errors can quote its lines."""
    filename = f"<generated {next(_file_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    exec(compile(source, filename, "exec"), namespace)
    return namespace
