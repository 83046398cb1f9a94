"""Runs a program as plain Python on NumPy values, and checks that the run has only one right outcome."""

from oracle.reference.arithmetic import InvalidRun
from oracle.reference.interpreter import Reference
