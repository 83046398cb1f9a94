"""Installs the test's import hooks in the child processes that an upstream test starts."""

import imports

imports.install()
