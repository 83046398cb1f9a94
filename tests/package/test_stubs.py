"""The generated type stubs. `make lint` and `.ci/run` give typed/program.py to mypy and to pyright."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import kernlet
from kernlet import cuda

ROOT = Path(__file__).parents[2]


def test_stubs_are_current():
    result = subprocess.run([sys.executable, ROOT / ".ci/generate_stubs.py", "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def list_declared_names(module):
    for node in ast.parse(Path(module.__file__).with_suffix(".pyi").read_text()).body:
        match node:
            case ast.ImportFrom(names=aliases):
                yield from (alias.asname for alias in aliases if alias.asname == alias.name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name
            case ast.Assign(targets=[ast.Name(id=name)]):
                yield name


@pytest.mark.parametrize("module", [kernlet, cuda], ids=["kernlet", "cuda"])
def test_stub_declares_exactly_the_names_that_exist(module):
    declared_names = set(list_declared_names(module))
    assert [name for name in declared_names if not hasattr(module, name)] == []
    public_names = {name for name, value in vars(module).items() if name[0] != "_" and type(value) is not type(sys)}
    assert public_names - declared_names <= {"Any", "import_module"}


def test_typed_program_runs(run_python):
    assert run_python((ROOT / "tests/package/typed/program.py").read_text()).stdout == ""
