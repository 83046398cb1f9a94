"""Built-in operations on device arrays."""
