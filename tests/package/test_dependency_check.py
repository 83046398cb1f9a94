"""The check of layers, cycles and C type names that `make lint` runs."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = next(directory for directory in Path(__file__).parents if (directory / "pyproject.toml").exists())


def run_check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    command = [sys.executable, ROOT / ".ci/check_dependencies.py", "."]
    return subprocess.run(command, cwd=root, capture_output=True, text=True)


def test_downward_dependencies_and_forward_declarations_are_accepted(tmp_path):
    files = {
        "python/kernlet/__init__.py": "from kernlet import types",
        "python/kernlet/errors.py": "import os",
        "python/kernlet/types.py": "from kernlet import errors",
        "src/base/a.h": '/*\n#include "python/a.h"\n*/\ntypedef struct Node Node;',
        "src/compiler/ir/a.h": '#include "base/a.h"\ntypedef struct Node { struct Node *next; } Node;',
        "src/python/a.h": '#include <Python.h>\n#include "compiler/ir/a.h"',
    }
    result = run_check(tmp_path, files)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


VIOLATIONS = {
    "import cycle through a function": (
        {"python/kernlet/cuda/a.py": "import kernlet.cuda.b", "python/kernlet/cuda/b.py": "def f(): from . import a"},
        "cycle: python/kernlet/cuda/a.py -> python/kernlet/cuda/b.py -> python/kernlet/cuda/a.py",
    ),
    "upward import": (
        {"python/kernlet/types.py": "import_module('kernlet.host')", "python/kernlet/host.py": ""},
        "types.py:1: layer types must not use layer host",
    ),
    "module in no layer": ({"python/kernlet/unlisted.py": ""}, "unlisted.py: is in no layer"),
    "upward include": (
        {"src/base/a.c": '\n#include "jit/b.h"', "src/jit/b.h": ""},
        "src/base/a.c:2: layer base must not use layer jit",
    ),
    "include between independent layers": (
        {"src/runtime/hal/cpu/a.c": '#include "../cuda/b.h"', "src/runtime/hal/cuda/b.h": ""},
        "layer runtime/hal/cpu must not use layer runtime/hal/cuda",
    ),
    "include cycle": (
        {"src/base/a.h": '#include "base/b.h"', "src/base/b.h": '#include "a.h"'},
        "cycle: src/base/a.h -> src/base/b.h -> src/base/a.h",
    ),
    "Python.h outside src/python": ({"src/jit/a.c": "#include <Python.h>"}, "only src/python may include Python.h"),
    "duplicate tag": (
        {"src/base/a.c": "typedef struct { int a, b[2]; } Job;", "src/jit/b.c": "enum Job { FIRST };"},
        "src/jit/b.c: type Job is already defined in src/base/a.c",
    ),
    "duplicate function type": (
        {"src/base/a.c": "typedef void (*Visit)(int a, int b);", "src/jit/b.c": "typedef int Visit(void (*f)(int));"},
        "src/jit/b.c: type Visit is already defined in src/base/a.c",
    ),
}


@pytest.mark.parametrize("name", VIOLATIONS)
def test_violation_is_rejected(tmp_path, name):
    files, expected = VIOLATIONS[name]
    result = run_check(tmp_path, files)
    assert result.returncode == 1 and expected in result.stdout and result.stdout.count("\n") == 1, result
