"""Importing this package registers every construct. `oracle.context` describes the three kinds."""

from oracle.constructs import (
    array_expressions,
    arrays,
    control_flow,
    functions,
    generators,
    numbers,
    records,
    rounding,
    strings,
    structs,
    tables,
    threads,
    tuples,
    variables,
)
