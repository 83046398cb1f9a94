"""Interactive use: help(), and notebook cells."""

import inspect

import pytest

import kernlet
from kernlet import cuda, errors, extending, types
from kernlet.cuda import libdevice, random


def list_public_members(owner):
    for name, member in inspect.getmembers_static(owner):
        definition = getattr(member, "__objclass__", None) or getattr(member, "fget", member)
        module = getattr(definition, "__module__", type(definition).__module__)
        if not name.startswith("_") and module.startswith("kernlet") and not inspect.ismemberdescriptor(member):
            yield name, getattr(owner, name)


def test_every_public_name_has_help():
    instances = [
        cuda.jit(lambda: 0),
        cuda.device_array(1),
        cuda.stream(),
        cuda.event(),
        cuda.graph(),
        cuda.current_context(),
    ]
    instances += [kernlet.njit(lambda: 0), kernlet.vectorize(lambda x: x), cuda.reduce(lambda a, b: a + b)]
    owners = [kernlet, cuda, errors, extending, types, libdevice, random, *map(type, instances)]
    owners += [
        member for module in (cuda, types) for _, member in list_public_members(module) if inspect.isclass(member)
    ]
    members = {f"{owner.__name__}.{name}": member for owner in owners for name, member in list_public_members(owner)}
    assert len(members) > 700 and [name for name, member in members.items() if not inspect.getdoc(member)] == []


def test_cells_redefine_kernels_and_errors_show_their_line(run_python, tmp_path):
    pytest.importorskip("IPython")
    source = r"""
        from IPython.core.interactiveshell import InteractiveShell

        run = InteractiveShell.instance(colors="nocolor").run_cell
        run("import numpy as np\nfrom kernlet import cuda\nout = np.zeros(1)", True)
        for value in "1", "2", "out.missing":
            run(f"@cuda.jit(cache=True)\ndef kernel(out):\n    out[0] = {value}", True)
            run("kernel[1, 1](out); print('got', out[0])", True)
    """
    output = run_python(source, IPYTHONDIR=str(tmp_path)).stdout
    assert output.startswith("got 1.0\ngot 2.0\n") and "line 3" in output
    assert "    out[0] = out.missing\n             ^" in output
