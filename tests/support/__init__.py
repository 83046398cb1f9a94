"""Helper modules that several test files share."""
