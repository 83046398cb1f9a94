"""Makes the test files in Numba's wheels importable, unmodified, under Kernlet's import hook.

Environment variables say which wheel provides ``numba.cuda.tests``, so that child processes inherit the choice.
"""

import builtins
import importlib
import importlib.machinery
import importlib.util
import os
import sys
import types

RUNNER_DIRECTORY = os.path.dirname(os.path.abspath(__file__))
TESTS_DIRECTORY = "UPSTREAM_TESTS_DIRECTORY"
SUPPORT_FILE = "UPSTREAM_SUPPORT_FILE"
USE_OUR_NJIT = "UPSTREAM_USE_OUR_NJIT"

# Private upstream names, and their equivalents in Kernlet.
SUBSTITUTES = {
    "cuda.core._utils.cuda_utils.CUDAError": "kernlet.errors.CudaAPIError",
    "cuda.core._utils.cuda_utils.NVRTCError": "kernlet.errors.NvrtcError",
    "numba.cuda.HAS_NUMBA": "numba.cuda.testing.HAS_NUMBA",
    "numba.cuda.utils.PYVERSION": "numba.cuda.testing.PYVERSION",
    "numba.cuda.typing.cffi_utils": "numba.cuda.testing.cffi_utils",
    "numba.cuda.vector_types.vector_types": "numba.cuda.testing.vector_types",
    "numba.cuda.tests.support.MemoryLeakMixin": "numba.cuda.testing.MemoryLeakMixin",
}


class Placeholder:
    """A stub for a name that Kernlet lacks. It accepts any use during an import, and raises if a test uses it."""

    import_depth = 0

    def __init__(self, name):
        self._name = name

    def __repr__(self):
        return f"<missing {self._name}>"

    def __call__(self, *arguments, **keywords):
        if not Placeholder.import_depth:
            raise ImportError(f"Kernlet has no {self._name}")
        return self

    def __getattr__(self, name):
        if name.startswith("__"):
            raise AttributeError(name)
        return self()

    def __mro_entries__(self, bases):
        return ()


def _import_name(module, name):
    path = f"{module}.{name}"
    if path in SUBSTITUTES:
        module, _, name = SUBSTITUTES[path].rpartition(".")
    try:
        return getattr(builtins.__import__(module, fromlist=[name]), name)
    except (ImportError, AttributeError):
        return Placeholder(path)


def _import_with_placeholders(module, globals=None, locals=None, fromlist=(), level=0):
    if module.endswith("extensions_usecases"):  # It defines a type by lowering it to LLVM.
        return types.SimpleNamespace(**{name: Placeholder(f"{module}.{name}") for name in fromlist})
    if level or not fromlist or "*" in fromlist or module.partition(".")[0] not in ("numba", "cuda"):
        return builtins.__import__(module, globals, locals, fromlist, level)
    return types.SimpleNamespace(**{name: _import_name(module, name) for name in fromlist})


class _UpstreamLoader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module):
        module.__builtins__ = vars(builtins) | {"__import__": _import_with_placeholders}
        Placeholder.import_depth += 1
        try:
            super().exec_module(module)
        finally:
            Placeholder.import_depth -= 1


def install_import_hook():
    """Installs Kernlet's import hook without NVIDIA's originals, so that a test passes only by Kernlet's own code."""
    import kernlet
    from kernlet.import_hook import originals

    kernlet.install()
    for package in "numba.cuda", "numba_cuda_mlir":
        originals.directories.pop(package, None)
    sys.meta_path.sort(key=lambda finder: not isinstance(finder, _UpstreamFinder))


class _UpstreamFinder:
    has_seen_numba = False

    def find_spec(self, name, path, target=None):
        if name == "numba" and not self.has_seen_numba:  # A child may set NUMBA_* variables before this import.
            self.has_seen_numba = True
            install_import_hook()
        if name == "numba.cuda.testing":
            return importlib.util.spec_from_file_location(name, os.path.join(RUNNER_DIRECTORY, "testing.py"))
        if name.split(".")[:3] != ["numba", "cuda", "tests"]:
            return None
        location = os.path.join(os.environ[TESTS_DIRECTORY], *name.split(".")[3:])
        if os.path.isdir(location):  # Their __init__ files only drive Numba's own runner.
            spec = importlib.machinery.ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [location]
            return spec
        file = os.environ[SUPPORT_FILE] if name == "numba.cuda.tests.support" else location + ".py"
        if not os.path.exists(file):
            return None
        return importlib.util.spec_from_file_location(name, file, loader=_UpstreamLoader(name, file))


def install():
    sys.meta_path.insert(0, _UpstreamFinder())
    if os.environ.get(USE_OUR_NJIT):
        import numba

        import kernlet

        numba.njit = kernlet.njit
        importlib.import_module("numba.cuda").HAS_NUMBA = True  # For the modules that the cache tests copy.
