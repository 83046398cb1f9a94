"""The ``kernlet`` command. Each subcommand is a module here, whose ``main`` takes the remaining arguments."""

import sys
from importlib import import_module

from kernlet.cli.usage import USAGE


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in ("run", "doctor", "cache", "export"):
        sys.exit(import_module(f"{__name__}.{name}").main(arguments))
    elif name == "--version":
        from kernlet import __version__

        print("kernlet", __version__)
    elif name in ("-h", "--help"):
        print(USAGE)
    else:
        print(f"kernlet: there is no command {name!r}\n{USAGE}", file=sys.stderr)
        sys.exit(2)
