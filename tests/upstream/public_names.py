"""Prints each public module and name of NVIDIA's packages that Kernlet lacks, as `module` or `module:name`.

The packages are parsed, not imported, so they need no GPU and none of their dependencies.
"""

import ast
import functools
import importlib
import re
import warnings
from importlib.util import resolve_name

import imports
import suites

from kernlet.import_hook.paths import normalise_path

# Their purpose is to re-export, so the names that they import count too. The same holds for each `__init__`.
REEXPORTING_MODULES = {"bf16", "device_init", "extending", "fp8", "types"}


def list_modules(package, directory):
    """Maps the name of each public module under `directory` to its file."""
    modules = {}
    for path in sorted(directory.rglob("*.py")):
        parts = [part for part in path.relative_to(directory).with_suffix("").parts if part != "__init__"]
        if not any(part.startswith("_") or part == "tests" for part in parts):
            modules[".".join([package, *parts])] = path
    return modules


def walk_top_level(statements):
    for statement in statements:
        yield statement
        if isinstance(statement, ast.If | ast.Try):
            yield from walk_top_level(statement.body + statement.orelse)


def list_absences(package, directory):
    modules = list_modules(package, directory)

    def read_starred_names(module):
        if module not in modules or "simulator" in module:
            return []
        source = modules[module].read_text()
        if not re.search("^__all__ =", source, re.MULTILINE):
            return read_names(module)
        # It may be computed, by splitting a string or from globals().
        strings = [node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
        words = {word for string in strings if isinstance(string, str) for word in string.split()}
        return [name for name in read_names(module) if name in words or "in globals()" in source]

    @functools.cache
    def read_names(module):
        path, names = modules[module], set()
        is_reexporting = path.stem == "__init__" or path.stem in REEXPORTING_MODULES
        parent = module if path.stem == "__init__" else module.rpartition(".")[0]
        for statement in walk_top_level(ast.parse(path.read_bytes()).body):
            match statement:
                case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.AnnAssign(target=ast.Name(id=name)):
                    names.add(name)
                case ast.Assign(targets=targets):
                    names.update(target.id for target in targets if isinstance(target, ast.Name))
                case ast.ImportFrom(module=source, names=aliases, level=level):
                    source = resolve_name("." * level + (source or ""), parent)
                    if aliases[0].name == "*":
                        names.update(read_starred_names(source))
                    elif is_reexporting and source.startswith("numba"):
                        names.update(alias.asname or alias.name for alias in aliases)
        return sorted(name for name in names if not name.startswith("_"))

    for name in modules:
        try:
            module = importlib.import_module(name)
        except ImportError:
            yield normalise_path(name)
        else:
            absent_names = [attribute for attribute in read_names(name) if not hasattr(module, attribute)]
            yield from (f"{normalise_path(name)}:{attribute}" for attribute in absent_names)


def main():
    warnings.simplefilter("ignore")
    packages = [
        ("numba.cuda", suites.find_package_directory("numba") / "cuda"),
        ("numba.cuda", suites.find_package_directory("numba_cuda") / "numba/cuda"),
        ("numba_cuda_mlir", suites.find_package_directory("numba_cuda_mlir")),
    ]
    imports.install_import_hook()
    print(*sorted({absence for package in packages for absence in list_absences(*package)}), sep="\n")


if __name__ == "__main__":
    main()
