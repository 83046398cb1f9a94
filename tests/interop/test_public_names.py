"""Compares the public names of NVIDIA's packages with Kernlet's, and with the list of known absences."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def read_listed_absences():
    """Each entry of absent.txt, as `module` or `module:name`."""
    text = (ROOT / "tests/upstream/absent.txt").read_text()
    _, *groups = re.split(r"^\[.+\]$", text, flags=re.MULTILINE)
    for line in "".join(groups).replace("\n    ", " ").splitlines():
        module, separator, names = line.rpartition(":")
        yield from (module + separator + name for name in names.split())


@pytest.mark.skipif(not (ROOT / "build/numba-cuda-mlir").exists(), reason="`make test` fetches NVIDIA's packages")
def test_every_absent_name_is_listed_with_a_reason():
    script = ROOT / "tests/upstream/public_names.py"
    absences = set(subprocess.run([sys.executable, script], check=True, capture_output=True, text=True).stdout.split())
    listed = set(read_listed_absences())
    submodule_prefixes = tuple(f"{entry}." for entry in listed if ":" not in entry)
    assert sorted(absence for absence in absences - listed if not absence.startswith(submodule_prefixes)) == []
    assert sorted(listed - absences) == [], "Kernlet has these now: remove them from absent.txt"
