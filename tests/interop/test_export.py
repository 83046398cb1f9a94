"""``kernlet export``: its output, built into a C program that links the runtime and not Python."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kernlet import cuda
from kernlet.cli import export
from stored import ARCHIVES, open_archive

ROOT = Path(__file__).parents[2]

KERNELS = """
import numpy as np
from kernlet import cuda

TABLE = np.zeros(1000)

@cuda.jit
def running_sum(out, data, first, scale):
    for i in range(out.size):
        out[i] = data[i + first] * scale + data[0]

@cuda.jit("void(int32[:, ::1], complex64)")
def checked(table, z):
    if z.imag < 0:
        raise ValueError('a "negative" part??/')
    table[cuda.threadIdx.x, 1] = z.real + z.imag

@cuda.jit("void(float64[:])")
def captures(out):
    out[0] = TABLE[int(out[0])]

@cuda.jit("void(float32[::1], CPointer(float32))")
def add_to_pointee(out, pointer):
    for i in range(out.size):
        out[i] = pointer[1] + 1

@cuda.jit("void(CPointer(float32), float32[::1])")
def add_through_pointer(pointer, values):
    for i in range(values.size):
        pointer[i] = values[1] + 1

@cuda.jit("void(int32, float32[::1], float32)")
def store_size(size: cuda.Constant, out, offset):
    out[0] = cuda.shared.array(size, np.float32).size + offset

@cuda.jit
def running_product(values):
    for i in range(1, values.size):
        values[i] *= values[i - 1]

product_backward = cuda.grad(running_product, "values", "values")
"""

PROGRAM = r"""
#include "exported.h"
#include <stdio.h>
#include <string.h>

static void report(kl_status status) {
    if (status) printf("%s\n", kl_status_message(status));
    kl_status_free(status);
}

int main(void) {
    kl_device *device;
    report(kl_device_current(&device));
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    kl_launch_shape one = {.grid = {1, 1, 1}, .block = {1, 1, 1}}, two = {.grid = {1, 1, 1}, .block = {2, 1, 1}};
    kl_array out, data, table;
    report(kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){3}, &out));
    report(kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){4}, &data));
    report(kl_array_create(stream, KL_MEMORY_PINNED, 4, 2, (int64_t[]){2, 2}, &table));
    float *values = data.data, *results = out.data;
    for (int i = 0; i < 4; i++) values[i] = i + 1;

    for (int first = 1; first >= -1; first -= 2) {
        report(launch_running_sum(stream, &one, &out, &data, first, 10));
        report(kl_stream_synchronize(stream));
        printf("%g %g %g\n", results[0], results[1], results[2]);
    }
#ifndef BEFORE_FORMAT_3 /* Its kernels do not check indices on a GPU. */
    report(launch_running_sum(stream, &one, &out, &data, 2, 10));
    kl_status status = kl_stream_synchronize(stream);
    if (!status || !strstr(kl_status_message(status), "IndexError: index 4 is out of bounds")) return 1;
    kl_status_free(status);
#endif
    report(launch_running_sum(stream, &one, &data, &data, 0, 10));
    report(launch_checked(stream, &two, &table, 3, 4));
    report(kl_stream_synchronize(stream));
    printf("%g %g %d\n", values[0], values[3], ((int *)table.data)[3]);

    report(launch_checked(stream, &one, &table, 0, -1));
    report(kl_stream_synchronize(stream));
    report(launch_checked(stream, &one, &out, 0, 0));
    report(kl_array_transpose(&table, NULL));
    report(launch_checked(stream, &one, &table, 0, 0));
    out.shape[0] = 1000;
    report(launch_running_sum(stream, &one, &out, &data, 0, 0));
#ifndef BEFORE_FORMAT_5
    kl_array gradient, ones;
    report(kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){4}, &gradient));
    report(kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){4}, &ones));
    float *sums = gradient.data;
    for (int i = 0; i < 4; i++) values[i] = i + 1, sums[i] = 0, ((float *)ones.data)[i] = 1;
    report(launch_product_backward(stream, &one, &data, &gradient, &ones));
    report(kl_stream_synchronize(stream));
    if (sums[0] != 33 || sums[1] != 16 || sums[2] != 10 || sums[3] != 6 || values[3] != 4) return 1;
    kl_status overlap_status = launch_product_backward(stream, &one, &data, &ones, &ones);
    if (!overlap_status || !strstr(kl_status_message(overlap_status), "overlap in memory")) return 1;
#endif
    return 0;
}
"""


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "exported.py").write_text(KERNELS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    yield tmp_path
    sys.modules.pop("exported", None)


def find_runtime_library():
    libraries = sorted(ROOT.glob("build/*/libkernlet_runtime.a"), key=os.path.getmtime)
    return libraries[-1] if libraries else pytest.skip("needs a build of the C library in build/")


def export_kernels(output_directory):
    signatures = ["--signature", "void(f4[::1], f4[:], i2, f4)", "--signature", "void(int32[:, ::1], complex64)"]
    signatures += ["--signature", "void(f4[::1], f4[::1], f4[::1])"]
    kernels = ["exported:running_sum", "exported:checked", "exported:product_backward"]
    assert export.main([*kernels, *signatures, "--arch", "sm_80", "-o", output_directory]) == 0


def build_and_run(program):
    """Returns the output of a C program that is linked with the kernels in "out put"."""
    Path("main.c").write_text(program)
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", f"-I{ROOT}/include", "-Iout put"]
    subprocess.run(
        ["cc", *flags, "main.c", "out put/exported.c", find_runtime_library(), "-pthread", "-ldl", "-lm"], check=True
    )
    return subprocess.run(["./a.out"], check=True, capture_output=True, text=True, timeout=60).stdout


@pytest.mark.parametrize("archive", [pytest.param(None, marks=pytest.mark.nvrtc, id="new"), *ARCHIVES], ids=str)
def test_c_program_runs_exported_kernels(working_directory, archive):
    if archive:
        open_archive(archive).extractall("out put")
    else:
        export_kernels("out put")
    macros = [f"#define BEFORE_FORMAT_{version}\n" for version in (3, 5) if archive in ARCHIVES[: version - 1]]
    output = build_and_run("".join(macros) + PROGRAM)
    assert output.splitlines()[:3] == ["21 31 41", "41 11 21", "11 51 7"]
    for text in [
        'a "negative" part??/',
        "ValueError",
        "table has 1 dimensions, not 2",
        "table is not contiguous in C order",
        "do not lie within",
    ]:
        assert text in output


POINTER_PROGRAM = r"""
#include "exported.h"
#include <stdio.h>

int main(void) {
    kl_device *device;
    kl_array array;
    if (kl_device_current(&device)) return 1;
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    kl_launch_shape shape = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    if (kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){3}, &array)) return 1;
    float *values = array.data;
    for (int writes_pointer = 0; writes_pointer < 2; writes_pointer++) {
        values[0] = values[1] = values[2] = 1;
        kl_status status = writes_pointer ? launch_add_through_pointer(stream, &shape, values, &array)
                                          : launch_add_to_pointee(stream, &shape, &array, values);
        if (status || kl_stream_synchronize(stream)) return 1;
        printf("%g %g %g\n", values[0], values[1], values[2]);
    }
    return 0;
}
"""


@pytest.mark.nvrtc
@pytest.mark.parametrize("version", [1, 5])
def test_pointer_argument_can_alias_an_array_argument(working_directory, version):
    kernels = ["exported:add_to_pointee", "exported:add_through_pointer"]
    assert export.main([*kernels, "--arch", "sm_80", "-o", "out put"]) == 0
    if version == 1:  # Version 1 has no parameter kind for pointers, and no relations.
        source = working_directory / "out put" / "exported.c"
        source.write_text(source.read_text().replace("'p'", "'u'").replace("kernel = {{{{5,", "kernel = {{{{1,"))
    assert build_and_run(POINTER_PROGRAM).splitlines() == ["2 2 3", "2 2 3"]


CONSTANT_PROGRAM = r"""
#include "exported.h"
#include <stdio.h>

int main(void) {
    kl_device *device;
    kl_array array;
    if (kl_device_current(&device)) return 1;
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    kl_launch_shape shape = {.grid = {1, 1, 1}, .block = {1, 1, 1}};
    if (kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){1}, &array)) return 1;
    if (launch_store_size(stream, &shape, &array, 0.5f) || kl_stream_synchronize(stream)) return 1;
    printf("%g", *(float *)array.data);
    return 0;
}
"""


@pytest.mark.nvrtc
def test_constant_parameter_is_compiled_in(working_directory):
    assert export.main(["exported:store_size", "--constant", "size=16", "--arch", "sm_80", "-o", "out put"]) == 0
    assert build_and_run(CONSTANT_PROGRAM) == "16.5"


@pytest.mark.parametrize(
    "arguments, text",
    [
        (["exported:store_size"], "give --constant size=VALUE"),
        (["exported:store_size", "--constant", "size=1.5"], "cannot represent 1.5"),
        (["exported:checked", "--constant", "size=1"], "no signature has a parameter for --constant size"),
        (["exported:running_sum"], "needs --signature"),
        (["exported:TABLE"], "is not a kernel"),
        (["absent:kernel"], "No module named 'absent'"),
        (["exported:captures"], "make that an argument"),
        (["exported:running_sum", "--signature", "void(f4, f4, i2, f4)"], "size"),
        (["exported:checked", "exported:checked"], "same name"),
    ],
)
def test_invalid_export_reports_an_error_and_writes_nothing(working_directory, capsys, arguments, text):
    assert export.main([*arguments, "-o", "out"]) == 1
    assert text in capsys.readouterr().err and not (working_directory / "out").exists()


TUNED_KERNEL = """
import numpy as np
from kernlet import cuda

@cuda.jit
def transpose(out, values):
    i, j = cuda.grid(2)
    if i < values.shape[0] and j < values.shape[1]:
        out[j, i] = values[i, j]

def launch():
    transpose[(10, 13), (4, 4)](cuda.device_array((50, 38), np.int32), cuda.device_array((38, 50), np.int32))
"""

TUNED_PROGRAM = r"""
#include "exported.h"
#include <stdio.h>

int main(void) {
    kl_device *device;
    kl_array out, values;
    if (kl_device_current(&device)) return 1;
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    for (int height = 38; height >= 37; height--) { /* The variant is for the first. */
        if (kl_array_create(stream, KL_MEMORY_PINNED, 4, 2, (int64_t[]){50, height}, &out)) return 1;
        if (kl_array_create(stream, KL_MEMORY_PINNED, 4, 2, (int64_t[]){height, 50}, &values)) return 1;
        for (int i = 0; i < 50 * height; i++) ((int *)values.data)[i] = i;
        if (launch_transpose(stream, &(kl_launch_shape){{10, 13, 1}, {4, 4, 1}, 0, {0}}, &out, &values)) return 1;
        if (kl_stream_synchronize(stream)) return 1;
        for (int i = 0; i < 50 * height; i++) printf("%d ", ((int *)out.data)[i]);
        printf("\n");
    }
    return 0;
}
"""


@pytest.mark.nvrtc
def test_tuned_variants_are_exported_with_their_geometry(working_directory, monkeypatch):
    monkeypatch.setenv("KERNLET_CHECK", "gpu-passes,variants")
    Path("exported.py").write_text(TUNED_KERNEL)
    options = ["--signature", "void(i4[:, ::1], i4[:, ::1])", "--tune", "exported:launch", "--arch", "sm_80"]
    assert export.main(["exported:transpose", *options, "-o", "out put"]) == 0
    assert re.search(r"\{\{[1-9]\d*, 1, 1\}, \{[1-9]\d*, 1, 1\}\}", Path("out put/exported.c").read_text())
    for line, height in zip(build_and_run(TUNED_PROGRAM).splitlines(), (38, 37), strict=True):
        assert list(map(int, line.split())) == np.arange(50 * height).reshape(height, 50).T.ravel().tolist()


CLUSTER_KERNEL = """
from kernlet import cuda, int32

@cuda.jit("void(int32[::1])")
def rotate(out):
    cluster, tile = cuda.cg.this_cluster(), cuda.shared.array(1, int32)
    tile[0] = cuda.blockIdx.x
    cluster.sync()
    out[cuda.blockIdx.x] = cluster.map_shared_rank(tile, (cluster.block_rank() + 1) % cluster.num_blocks())[0]
"""

CLUSTER_PROGRAM = r"""
#include "exported.h"
#include <stdio.h>

int main(void) {
    kl_device *device;
    kl_array out;
    if (kl_device_current(&device)) return 1;
    kl_stream *stream = kl_device_stream(device, KL_STREAM_DEFAULT);
    if (kl_array_create(stream, KL_MEMORY_PINNED, 4, 1, (int64_t[]){6}, &out)) return 1;
    if (launch_rotate(stream, &(kl_launch_shape){{6, 1, 1}, {1, 1, 1}, .cluster = {3}}, &out)) return 1;
    if (kl_stream_synchronize(stream)) return 1;
    for (int i = 0; i < 6; i++) printf("%d", ((int *)out.data)[i]);
    return 0;
}
"""


@pytest.mark.nvrtc
def test_exported_kernels_launch_with_clusters(working_directory):
    if not cuda.get_current_device().CLUSTER_LAUNCH:
        pytest.skip("needs compute capability 9.0")
    Path("exported.py").write_text(CLUSTER_KERNEL)
    assert export.main(["exported:rotate", "--arch", "sm_90", "-o", "out put"]) == 0
    assert build_and_run(CLUSTER_PROGRAM) == "120453"
