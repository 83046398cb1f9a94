"""Enables values of KERNLET_CHECK for one test."""

import os


def enable_checks(monkeypatch, *names):
    """Keeps the checks that are already enabled, such as `gpu`."""
    monkeypatch.setenv("KERNLET_CHECK", ",".join([os.environ.get("KERNLET_CHECK", ""), *names]))
