"""Generates whole programs, runs them as plain Python and with Kernlet, and reduces those whose results differ."""
