"""Renders a program as Python code for Kernlet. The worker executes the same text that a saved finding contains."""

import textwrap

from oracle.value_types import render_tuple

IMPORTS = """\
import math
from collections import namedtuple

import numpy as np

from kernlet import cuda, njit, prange
"""


def render_definition(program):
    """Code that defines `compiled`."""
    options = program.options
    callee_options = {name: value for name, value in options.items() if name != "parallel"}
    decorator = "cuda.jit" if program.is_kernel else "njit"
    if program.is_kernel:
        callee_options["device"] = True
    lines = [IMPORTS]
    for name, extra in ("device_function", {}), ("inlined_function", {"inline": "always"}):
        if f"@{name}" in program.source:
            lines.append(f"{name} = {render_decorator(decorator, callee_options | extra)}")
    return "\n".join([*lines, program.source, "", f"compiled = {render_decorator(decorator, options)}(entry)", ""])


def render_decorator(name, options):
    return f"{name}({', '.join(f'{option}={value!r}' for option, value in options.items())})"


def render_buffers(case):
    texts = {
        name: f"cuda.to_device({text})" if name in case.device_buffers else text for name, text in case.buffers.items()
    }
    return "".join(f"{name} = {text}\n" for name, text in texts.items())


def render_call(case):
    arguments = f"({', '.join(case.arguments)})"
    if case.launch:
        return f"compiled[{case.launch[0]}, {case.launch[1]}]{arguments}\ncuda.synchronize()\n"
    return f"result = compiled{arguments}\n"


def render_host_copy(case, name):
    return name + ".copy_to_host()" * (name in case.device_buffers)


def render_literal(value):
    """Renders the result of `tolist`, which leaves the array fields of records as arrays."""
    if isinstance(value, tuple):
        return render_tuple([render_literal(item) for item in value])
    if isinstance(value, list):
        return f"[{', '.join(map(render_literal, value))}]"
    return render_literal(value.tolist()) if hasattr(value, "tolist") else repr(value)


def render_checked_call(case, expected):
    text = render_buffers(case)
    if expected.exceptions:
        names = ", ".join(sorted(expected.exceptions))
        text += f"try:\n{textwrap.indent(render_call(case), '    ')}except ({names}):\n    pass\n"
        text += f"else:\n    raise SystemExit('expected {names}')\n"
    else:
        text += render_call(case)
        if not case.launch:
            text += f"np.testing.assert_equal(result, {expected.result!r})\n"
    for name, array in (expected.buffers or {}).items():
        literal = f"np.array({render_literal(array.tolist())}, {name}.dtype)"
        text += f"np.testing.assert_array_equal({render_host_copy(case, name)}, {literal})\n"
    return text


def render_script(program, outcomes, description):
    """A stand-alone program that exits with status 0 if Kernlet gives `outcomes`."""
    sections = [textwrap.indent(description, "# ", lambda line: True)]
    if program.environment:
        sections.append(f"import os\n\nos.environ.update({program.environment})")
    sections.append(render_definition(program))
    return "\n".join(sections + [render_checked_call(*each) for each in zip(program.cases, outcomes)])
