"""Code that is linked with kernels, from files or from memory."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any

from kernlet import errors

# In the order of kl_input_kind.
_EXTENSIONS = ("cu", "ptx", "cubin", "fatbin", "ltoir", "o", "a")


class LinkableCode:
    """Code to link, as text, bytes, a StringIO or a BytesIO. A stream is read each time that a kernel is compiled.

    `setup_callback` is called with each module that contains the code, before that module's first launch.
    `teardown_callback` is called with it when the device is reset, or at exit.
    """

    kind: str
    setup_callback: Callable[..., Any] | None = None
    teardown_callback: Callable[..., Any] | None = None

    def __init__(
        self,
        data: Any,
        name: str | None = None,
        setup_callback: Callable[..., Any] | None = None,
        teardown_callback: Callable[..., Any] | None = None,
    ) -> None:
        for parameter, callback in ("setup_callback", setup_callback), ("teardown_callback", teardown_callback):
            if callback is not None and not callable(callback):
                raise TypeError(f"{parameter} must be callable or None, got {type(callback).__name__}")
        self.setup_callback, self.teardown_callback = setup_callback, teardown_callback
        self._data = data
        self.name = name or f"<unnamed-{self.kind}>"

    @property
    def data(self) -> Any:
        """The code, as text or bytes."""
        return self._data.getvalue() if hasattr(self._data, "getvalue") else self._data

    @staticmethod
    def from_path(path: str | os.PathLike[str]) -> LinkableCode:
        """Reads a file, whose extension determines its kind."""
        path = os.fspath(path)
        extension = os.path.splitext(path)[1]
        if extension[1:] not in _EXTENSIONS:
            what = f"extension {extension}" if extension else "no extension"
            raise RuntimeError(f"Don't know how to link file with {what}: {path}. Known are {', '.join(_EXTENSIONS)}.")
        try:
            with open(path, "rb") as file:
                data = file.read()
        except FileNotFoundError:
            raise errors.LinkerError(f"{path} not found") from None
        kinds = {kind.kind: kind for kind in LinkableCode.__subclasses__() if kind.__module__ == __name__}
        return kinds[extension[1:]](data, os.path.abspath(path))

    @staticmethod
    def from_path_or_obj(path_or_obj: object) -> LinkableCode:
        """Converts an item of ``link=``, which is a path or a LinkableCode."""
        if isinstance(path_or_obj, LinkableCode):
            return path_or_obj
        if not isinstance(path_or_obj, (str, os.PathLike)):
            raise TypeError(f"Expected path to file or a LinkableCode object, got {type(path_or_obj).__name__}")
        return LinkableCode.from_path(path_or_obj)

    def _to_linker_input(self) -> tuple[int, str, bytes]:
        data = self.data.encode() if isinstance(self.data, str) else bytes(self.data)
        if self.kind in ("cu", "ptx"):
            data = data.removeprefix(b"\xef\xbb\xbf")  # The byte order mark that some editors write.
        return _EXTENSIONS.index(self.kind), self.name, data


class CUSource(LinkableCode):
    """CUDA C or C++ source."""

    kind = "cu"


class PTXSource(LinkableCode):
    """PTX source."""

    kind = "ptx"


class Cubin(LinkableCode):
    """A relocatable cubin."""

    kind = "cubin"


class Fatbin(LinkableCode):
    """A fatbin."""

    kind = "fatbin"


class LTOIR(LinkableCode):
    """LTO IR."""

    kind = "ltoir"


class Object(LinkableCode):
    """A host object file that holds relocatable device code."""

    kind = "o"


class Archive(LinkableCode):
    """A static library of such object files."""

    kind = "a"


def normalise_links(link: Any) -> list[Any]:
    """Converts a ``link=`` argument, which is None, one item or a collection, to a list."""
    if isinstance(link, set):
        return sorted(link, key=lambda item: str(getattr(item, "data", item)))  # The same order in every process.
    return list(link) if isinstance(link, (list, tuple)) else [] if link is None else [link]


def list_links_with_callbacks(links: Iterable[Any]) -> list[LinkableCode]:
    """The distinct objects in several ``link=`` arguments that have a setup or a teardown callback."""
    items = [item for link in links for item in normalise_links(link) if isinstance(item, LinkableCode)]
    return [code for code in dict.fromkeys(items) if code.setup_callback or code.teardown_callback]


def read_links(links: Iterable[Any]) -> list[LinkableCode]:
    """Reads the code that several ``link=`` arguments name, without duplicates."""
    items = [item for link in links for item in normalise_links(link)]
    return list({code._to_linker_input(): code for code in map(LinkableCode.from_path_or_obj, items)}.values())
