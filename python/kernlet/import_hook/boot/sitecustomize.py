"""Installs the import hook in a child process at the first import that it affects, so other children are not slowed."""

import os
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader


def _list_affected_packages() -> list[str]:
    paths = type(sys)("paths")
    SourceFileLoader("paths", os.path.join(os.path.dirname(os.path.dirname(__file__)), "paths.py")).exec_module(paths)
    return ["numba", "numba_cuda_mlir", paths.ROOT, *paths.list_excluded_packages()]


class _LazyInstaller:
    is_pending = True
    packages = _list_affected_packages()

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name not in self.packages or not self.is_pending:
            return None
        self.is_pending = False
        from importlib.util import find_spec

        if not find_spec("kernlet"):  # The child runs in an environment without Kernlet.
            return None
        import kernlet

        kernlet.install()
        return find_spec(name)


def _run_shadowed_sitecustomize() -> None:
    """This file shadows any other sitecustomize module, which must still run."""
    boot_directory = os.path.dirname(__file__)
    sys.path[:] = [directory for directory in sys.path if directory != boot_directory]
    this_module = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


sys.meta_path.insert(0, _LazyInstaller())
_run_shadowed_sitecustomize()
