"""``python -m kernlet``."""

from kernlet.cli import main

main()
