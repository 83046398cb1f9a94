"""``kernlet run``: replaces this process by Python with the import hook enabled, so that nothing else differs."""

import os
import sys

from kernlet.cli.usage import USAGE
from kernlet.import_hook import enable_in_child_processes


def main(arguments: list[str]) -> int:
    if arguments[:1] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return 0 if arguments else 2
    enable_in_child_processes()
    os.execv(sys.executable, [sys.executable, *arguments])
