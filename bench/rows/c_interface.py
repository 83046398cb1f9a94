"""The calls of the C interface, compared with the equivalent driver calls."""

import ctypes
import functools
import re
from pathlib import Path

from harness import (
    Times,
    compile_c_baseline,
    get_cuda_modules,
    get_link_arguments,
    register_row,
    require_within,
    time_interleaved,
)

SOURCE = Path(__file__).with_suffix(".c")
BATCH_SIZE = 100


@functools.cache
def load_library() -> ctypes.CDLL:
    library = compile_c_baseline(SOURCE, *get_link_arguments())
    assert library.prepare() == 0
    return library


def time_pair(name: str) -> Times:
    loops = {"kernlet": load_library()[f"kernlet_{name}"], "C": load_library()[f"driver_{name}"]}
    calls = {library_name: functools.partial(loop, BATCH_SIZE) for library_name, loop in loops.items()}
    assert not any(call() for call in calls.values())
    times = time_interleaved(calls, get_cuda_modules()["kernlet"].synchronize, seconds=0.03)
    return {library_name: seconds / BATCH_SIZE for library_name, seconds in times.items()}


for name in re.findall(r"^PAIR\((\w+)", SOURCE.read_text(), re.M):
    register_row(f"c/{name.replace('_', '-')}", require_within("C", plus=0.2e-6))(functools.partial(time_pair, name))
