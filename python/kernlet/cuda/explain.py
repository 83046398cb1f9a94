"""The text of ``kernel.explain()``."""

import linecache
from collections.abc import Iterator
from typing import Any

from kernlet._jit.compiled import CompiledOverload

_VARIANT_LABELS = {"accepted": ", variant with constants", "rejected": ", variant that was no faster"}


def _quote_lines(locations: list[tuple[str, int]], indent: str) -> Iterator[str]:
    for file, line in sorted(set(locations)):
        yield f"{indent}{file}:{line}: {linecache.getline(file, line).strip()}"


def _describe_specialisation(number: int, info: dict[str, Any]) -> Iterator[str]:
    label = _VARIANT_LABELS.get(info["role"], "")
    yield f"  specialisation {number}{label}, on {info['device']}: {info['launches']} launches"
    if info["on_gpu"]:
        yield f"    {info['registers']} registers; {info['local']} bytes of local memory (arrays and spills) per thread"
        yield f"    {info['shared']} bytes of static shared memory per block"
        if info["block"]:
            yield f"    occupancy {info['occupancy']:.0%} with blocks of {info['block']} threads"
    if info["is_tuning"]:
        yield "    is still being tuned"
    yield from (f"    {note}" for note in info["notes"])
    assumptions = info["assumptions"].splitlines()
    yield "    assumes, and checks at each launch:" if assumptions else "    assumes nothing"
    yield from (f"      {assumption.strip()}" for assumption in assumptions)
    yield "    checks indices on these lines:" if info["bounds_checks"] else "    has no bounds checks"
    yield from _quote_lines(info["bounds_checks"], "      ")


def explain_overload(overload: CompiledOverload) -> Iterator[str]:
    yield f"{overload.py_func.__name__}({', '.join(map(str, overload.argument_types))})"
    number = 0
    for info in overload._describe_kernels():
        number += info["role"] not in _VARIANT_LABELS  # A variant has the number of the specialisation it refines.
        yield from _describe_specialisation(number, info)
    if overload._widenings:
        yield "  float32 is widened to float64, which float32() or promotion='numpy' avoids, on these lines:"
    yield from _quote_lines(overload._widenings, "    ")
