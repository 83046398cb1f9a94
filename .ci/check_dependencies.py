"""Checks that every dependency points one way: ``python .ci/check_dependencies.py [ROOT]``.

It reports C includes and Python imports that go against the layer order or form a cycle, CPython's headers outside
src/python, and C type names that are defined in more than one file.
"""

import ast
import graphlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

# In both tables, `a < b` lets b use a and all that a may use, and names with only a space between them are independent.
# A name is a directory, or a file without its extension. A file is in the layer with the longest matching name.

C_LAYERS = """
base < abi < system < toolchain < runtime/hal < runtime/hal/cpu runtime/hal/cuda < runtime/core < runtime/interop
toolchain < programs
abi < compiler/ir < compiler/program < compiler/frontend/bytecode compiler/frontend/values < compiler/frontend/builtins
compiler/frontend/builtins < compiler/frontend/lowering < compiler
compiler/program < compiler/analysis < compiler/transforms < compiler/targets/gpu compiler/targets/cpu
compiler/transforms < compiler/tiles < compiler
compiler/targets/gpu compiler/targets/cpu < compiler/codegen < compiler
compiler runtime/interop < jit < python/support < python/runtime < python/resolver < python/kernel < python/ufunc
python/ufunc < python/operations < python
python/kernel < python/frameworks < python
"""

# `__init__` and `cuda/__init__` only gather the public names, so they are above the modules beside them.
PYTHON_LAYERS = """
_core config errors < types special linking < _jit < overloads < pickling < dispatcher < host extending
host extending < cuda/cudadrv < cuda < ufunc < cuda/vectorizers < cuda/__init__
overloads < import_hook
cuda/__init__ < import_hook/mlir import_hook/simulator
ufunc import_hook < __init__ < import_hook/boot dask
cuda/__init__ __init__ < cli < __main__
cuda/__init__ __init__ < operators < torch jax
"""

PACKAGE = "kernlet"
# The text of generated kernels. It is not compiled with the library, and defines its types once for each target.
PRELUDE_DIRECTORY = "src/compiler/codegen/prelude"


class Dependency(NamedTuple):
    source: Path
    line: int
    target: Path


# ---- Layers and cycles ----


def parse_layers(table: str) -> dict[str, set[str]]:
    """Maps each layer to the layers that it may use, itself included."""
    direct: dict[str, set[str]] = defaultdict(set)
    for row in table.strip().splitlines():
        ranks = [rank.split() for rank in row.split("<")]
        for lower, upper in zip([[], *ranks], ranks):
            for layer in upper:
                direct[layer].update(lower)
    allowed: dict[str, set[str]] = {}
    for layer in graphlib.TopologicalSorter(direct).static_order():
        allowed[layer] = {layer}.union(*(allowed[lower] for lower in direct[layer]))
    return allowed


def check_layers(directory: Path, files: list[Path], dependencies: list[Dependency], table: str) -> Iterator[str]:
    allowed = parse_layers(table)
    layers = {}
    for file in files:
        name = file.relative_to(directory).with_suffix("")
        if layer := next((str(prefix) for prefix in (name, *name.parents) if str(prefix) in allowed), None):
            layers[file] = layer
        else:
            yield f"{file}: is in no layer of {Path(__file__).name}"
    for source, line, target in dependencies:
        if source in layers and target in layers and layers[target] not in allowed[layers[source]]:
            yield f"{source}:{line}: layer {layers[source]} must not use layer {layers[target]} ({target})"


def check_cycles(dependencies: list[Dependency]) -> Iterator[str]:
    graph: dict[Path, list[Path]] = defaultdict(list)
    for source, _, target in sorted(dependencies):
        if target not in graph[source]:
            graph[source].append(target)
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            yield f"{cycle[0]}: dependency cycle: {' -> '.join(map(str, cycle))}"
            graph[cycle[0]].remove(cycle[1])


# ---- Python ----


def list_imported_names(node: ast.AST, package: str) -> list[str]:
    """The dotted names that `node` imports, if it is an import statement or ``import_module("literal")``."""
    match node:
        case ast.Import(names=aliases):
            return [alias.name for alias in aliases]
        case ast.ImportFrom(module=module, names=aliases, level=level):
            parent = resolve_name("." * level + (module or ""), package)
            return [f"{parent}.{alias.name}" for alias in aliases]
        case ast.Call(
            func=ast.Name(id="import_module") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            return [resolve_name(name, package)]
    return []


def check_python(directory: Path) -> Iterator[str]:
    """Imports count wherever they are, in functions and under TYPE_CHECKING too."""
    extension_stubs = [stub for stub in directory.rglob("*.pyi") if not stub.with_suffix(".py").exists()]
    files = sorted([*directory.rglob("*.py"), *extension_stubs])
    modules = {
        ".".join(file.relative_to(directory.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in files
    }
    dependencies = []
    for file in files:
        if file.suffix == ".pyi":  # The extension's stub names the Python classes whose instances it returns.
            continue
        package = ".".join(file.parent.relative_to(directory.parent).parts)
        for node in ast.walk(ast.parse(file.read_bytes(), file)):
            for name in list_imported_names(node, package):
                while name and name not in modules:
                    name = name.rpartition(".")[0]
                if name:
                    dependencies.append(Dependency(file, getattr(node, "lineno", 0), modules[name]))
    yield from check_layers(directory, files, sorted(set(dependencies)), PYTHON_LAYERS)
    yield from check_cycles(dependencies)


# ---- C ----

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)\)")
TAG_DEFINITION = re.compile(r"\b(?:struct|union|enum)\s+(\w+)\s*\{")
# `result (*Name)(parameters)` or `result Name(parameters)`.
FUNCTION_DECLARATOR = re.compile(r"[^(]*?(?:\(\s*\*\s*(\w+)\s*\)|(\w+)\s*\((?!\s*\*).*\)\s*$)", re.DOTALL)
FORWARD_DECLARATION = re.compile(r"\s*(?:struct|union|enum)\s+(\w+)\s+\1\s*")


def remove_comments(text: str) -> str:
    """Keeps the line numbers."""
    return COMMENT_OR_LITERAL.sub(lambda match: match[0] if match[0][0] != "/" else "\n" * match[0].count("\n"), text)


def read_declaration(code: str, start: int) -> str:
    """The text from `start` to the semicolon that ends the declaration, without what is in braces or brackets."""
    depth, text = 0, ""
    for character in code[start:]:
        if character == ";" and depth == 0:
            break
        depth += character in "{["
        text += " " if depth else character
        depth -= character in "}]"
    return text


def list_defined_types(text: str) -> set[str]:
    """The tags that have a body and the typedef names. ``typedef struct A A;`` only declares A."""
    code = ATTRIBUTE.sub(" ", DIRECTIVE.sub("", COMMENT_OR_LITERAL.sub(" ", text)))
    names = set(TAG_DEFINITION.findall(code))
    for keyword in re.finditer(r"\btypedef\b", code):
        declaration = read_declaration(code, keyword.end())
        if function := FUNCTION_DECLARATOR.match(declaration):
            names.add(function[1] or function[2])
        elif not FORWARD_DECLARATION.fullmatch(declaration):
            names.update(re.findall(r"(\w+)\s*(?:,|$)", declaration))
    return names


def check_type_names(files: list[Path]) -> Iterator[str]:
    definitions = defaultdict(list)
    for file in files:
        for name in sorted(list_defined_types(file.read_text())):
            definitions[name].append(file)
    for name, (first, *others) in definitions.items():
        yield from (f"{file}: type {name} is already defined in {first}" for file in others)


def check_c(root: Path) -> Iterator[str]:
    directory = root / "src"
    files = sorted(directory.rglob("*.[ch]"))
    dependencies = []
    for file in files:
        for line, text in enumerate(remove_comments(file.read_text()).split("\n"), 1):
            if not (include := INCLUDE.match(text)):
                continue
            if Path(include[1]).name == "Python.h" and not file.is_relative_to(directory / "python"):
                yield f"{file}:{line}: only src/python may include Python.h"
            candidates = (Path(os.path.normpath(base / include[1])) for base in (file.parent, directory))
            if target := next((candidate for candidate in candidates if candidate.is_file()), None):
                dependencies.append(Dependency(file, line, target))
    yield from check_layers(directory, files, dependencies, C_LAYERS)
    yield from check_cycles(dependencies)
    compiled_files = [file for file in files if not file.is_relative_to(root / PRELUDE_DIRECTORY)]
    yield from check_type_names(sorted(root.glob("include/*.h")) + compiled_files)


def main() -> int:
    root = Path(os.path.relpath(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1]))
    problems = [*check_python(root / "python" / PACKAGE), *check_c(root)]
    for problem in problems:
        print(problem)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
