"""A launch of an exported kernel, from C."""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Times, compile_c_baseline, get_link_arguments, register_row, require_within
from rows.launch import BATCH_SIZE, time_against_baseline

KERNEL = """
from kernlet import cuda

@cuda.jit("void(float32[::1], float64, float32[::1], float32[::1])")
def axpy(out, a, x, y):
    i = cuda.grid(1)
    if i < out.size:
        out[i] = a * x[i] + y[i]
"""

LOOP = """
#include "exported.h"

static kl_stream *stream;
static kl_array arrays[3];

int prepare(void) {
    kl_device *device;
    if (kl_device_current(&device)) return 1;
    stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    for (int i = 0; i < 3; i++)
        if (kl_array_create(stream, KL_MEMORY_DEVICE, 4, 1, (int64_t[]){32}, &arrays[i])) return 1;
    return 0;
}

int launch(int count) {
    kl_launch_shape shape = {{1, 1, 1}, {32, 1, 1}};
    for (int i = 0; i < count; i++)
        if (launch_axpy(stream, &shape, &arrays[0], 2, &arrays[1], &arrays[2])) return 1;
    return 0;
}
"""


@register_row("launch/exported", require_within("C", plus=0.2e-6))
def time_exported_launch() -> Times:
    arguments = get_link_arguments()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "exported.py").write_text(KERNEL)
        Path(directory, "loop.c").write_text(LOOP)
        command = [sys.executable, "-m", "kernlet", "export", "exported:axpy", "-o", "."]
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        library = compile_c_baseline(Path(directory, "loop.c"), f"{directory}/exported.c", *arguments)
    assert library.prepare() == 0 and library.launch(1) == 0
    return time_against_baseline({"kernlet": lambda: library.launch(BATCH_SIZE)}, 40)
