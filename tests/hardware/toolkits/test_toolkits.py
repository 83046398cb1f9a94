"""NVIDIA's wheels of several CUDA versions, on the fake driver. `make test-toolkits` installs them and runs this."""

import shutil
import textwrap
from pathlib import Path

import pytest

TOOLKITS_DIRECTORY = Path(__file__).parents[3] / "build/toolkits"
OLDEST, MIDDLE, NEWEST = "12.0", "12.4", "13.5"
CAPABILITIES = (70, 75, 80, 86, 89, 90, 100, 120)

PREAMBLE = '''
import numpy as np, pytest
from kernlet import cuda, errors
from support import fake_driver

# An old NVRTC compiles it only with its own headers, since those of CUDA 12.8 and later declare the enumerator too.
SOURCE = """
#include <library_types.h>
#if __CUDACC_VER_MAJOR__ == 12
enum { CUDA_R_4F_E2M1 };
#endif
extern "C" __device__ int twice(int x) { return 2 * x; }
"""

def launch(*link, **options):
    twice = cuda.declare_device("twice", "int32(int32)", abi="c") if link else abs

    def kernel(a):
        a[0] = twice(a[0])

    cuda.jit(kernel, link=link, **options)[1, 1](cuda.device_array(1, np.int32))

def compile_twice(**keywords):
    return cuda.compile(lambda x: 2 * x, "int32(int32)", abi_info={"abi_name": "twice"}, **keywords)[0]

def print_loaded_versions():
    print(*[path.partition("/nvidia/")[0].rpartition("/")[2] for path in fake_driver.list_loaded_toolkit_libraries()])
'''


@pytest.fixture
def run_program(run_on_fake_driver):
    """`toolkits` are versions or directories, in the order of Python's path."""

    def run_script(source, toolkits, capabilities, driver_version=13000):
        packages = [TOOLKITS_DIRECTORY / toolkit for toolkit in toolkits]
        assert all(map(Path.is_dir, packages)), "run `make test-toolkits`"
        source = PREAMBLE + textwrap.dedent(source)
        process = run_on_fake_driver(
            source, packages=packages, capabilities=capabilities, driver_version=driver_version
        )
        return process.stdout.split()

    return run_script


def make_environment(directory, *library_paths):
    """A directory of packages that has only the given wheels, each as a path such as "12.0/nvidia/nvjitlink"."""
    for path in library_paths:
        shutil.copytree(TOOLKITS_DIRECTORY / path, directory / path.partition("/")[2])
    return directory


# ---- The sample ----


@pytest.mark.parametrize(("toolkit", "capability"), [(OLDEST, 70), (NEWEST, 120)])
def test_every_library_function_loads(run_program, toolkit, capability):
    source = """
        from support import toolkit_sample
        toolkit_sample.launch_library_functions()
        print(*fake_driver.get_launch_counts())
    """
    assert run_program(source, [toolkit], [capability]) == ["1"]


@pytest.mark.parametrize(
    ("toolkit", "capability"),
    [(OLDEST, capability) for capability in CAPABILITIES] + [(NEWEST, capability) for capability in CAPABILITIES[1:]],
)
def test_sample_loads_on_the_oldest_possible_driver(run_program, toolkit, capability):
    source = """
        from support import toolkit_sample
        for launch_kernels in toolkit_sample.SAMPLE:
            previous_counts = fake_driver.get_launch_counts()
            launch_kernels()
            assert fake_driver.get_launch_counts() > previous_counts
        print_loaded_versions()
    """
    if toolkit == OLDEST and capability > 90:  # A toolkit that has the GPU would be chosen for a driver of CUDA 13.
        driver_version = 12080
    else:
        driver_version = int(toolkit[:2]) * 1000
    assert run_program(source, [toolkit], [capability], driver_version) == [toolkit] * 2


# ---- Linking ----


@pytest.mark.parametrize("toolkit", [OLDEST, MIDDLE, NEWEST])
def test_each_kind_of_input_links(run_program, toolkit):
    source = """
        for code in cuda.CUSource(SOURCE), cuda.PTXSource(compile_twice()), cuda.LTOIR(compile_twice(output="ltoir")):
            for lto in False, True:
                launch(code, lto=lto)
        for invalid in cuda.Cubin(b"not a cubin"), cuda.CUSource(""):
            with pytest.raises(errors.LinkerError):
                launch(invalid)
        print_loaded_versions()
    """
    assert run_program(source, [toolkit], [90]) == [toolkit] * 2


@pytest.mark.parametrize("toolkit", [OLDEST, MIDDLE])
def test_linking_for_a_gpu_that_is_newer_than_nvrtc(run_program, toolkit):
    source = """
        ptx = cuda.PTXSource(compile_twice(), name="twice.ptx")
        for gpu in cuda.gpus:
            with gpu:
                launch(cuda.CUSource(SOURCE), lto=False)
                launch(cuda.LTOIR(compile_twice(output="ltoir")))
        launch(ptx)  # A cubin for sm_80 runs on sm_88.
        with cuda.gpus[1], pytest.raises(errors.CCSupportError, match="too old to link twice.ptx for .* 12.0"):
            launch(ptx)
        print(*fake_driver.get_launch_counts())
    """
    assert run_program(source, [toolkit], [88, 120], 12090) == ["3", "2"]


def test_nvjitlink_that_is_older_than_nvrtc_is_named_in_the_error(run_program, tmp_path):
    environment = make_environment(tmp_path / "mixed", f"{MIDDLE}/nvidia/cuda_nvrtc", f"{OLDEST}/nvidia/nvjitlink")
    source = """
        for lto in False, True:
            with pytest.raises(errors.LinkerError, match="nvJitLink 12.0 is older than NVRTC 12.4"):
                launch(cuda.CUSource(SOURCE.partition("#endif")[2]), lto=lto)
        launch()
        print(*fake_driver.get_launch_counts())
    """
    assert run_program(source, [environment], [90], 12040) == ["1"]


# ---- The choice of toolkit ----


@pytest.mark.parametrize(
    ("toolkits", "capability", "driver_version", "expected"),
    [
        ((NEWEST, OLDEST), 90, 13000, NEWEST),
        ((OLDEST, NEWEST), 90, 13000, OLDEST),
        ((NEWEST, OLDEST), 90, 12040, OLDEST),
        ((NEWEST, OLDEST), 70, 13000, OLDEST),
        ((OLDEST, NEWEST), 120, 13000, NEWEST),
    ],
)
def test_toolkit_suits_the_driver_and_the_gpu(run_program, toolkits, capability, driver_version, expected):
    source = f"""
        ptx = compile_twice(cc=divmod({capability}, 10))
        assert not fake_driver.is_initialised()
        launch()
        launch(cuda.CUSource(SOURCE))
        launch(cuda.PTXSource(ptx))
        print_loaded_versions()
    """
    assert run_program(source, toolkits, [capability], driver_version) == [expected] * 2


def test_one_kernel_runs_on_gpus_that_need_different_toolkits(run_program):
    source = """
        twice = cuda.declare_device("twice", "int32(int32)", link=cuda.CUSource(SOURCE), abi="c")

        @cuda.jit
        def kernel(a):
            a[0] = twice(a[0])

        for gpu in cuda.gpus:
            with gpu:
                kernel[1, 1](cuda.device_array(1, np.int32))
        print_loaded_versions()
    """
    assert run_program(source, [NEWEST, OLDEST], [70, 120]) == [OLDEST, OLDEST, NEWEST, NEWEST]


def test_nvrtc_without_nvjitlink_is_passed_over_for_linking(run_program, tmp_path):
    environment = make_environment(tmp_path / "partial", f"{MIDDLE}/nvidia/cuda_nvrtc")
    source = """
        launch(cuda.CUSource(SOURCE))
        print_loaded_versions()
    """
    assert run_program(source, [environment, OLDEST], [90], 12040) == [OLDEST] * 2


# ---- Limits ----


@pytest.mark.parametrize(
    ("toolkit", "driver_version", "expected"),
    [(OLDEST, 12040, "upgrade NVRTC."), (MIDDLE, 12000, "upgrade the driver."), (MIDDLE, 12010, "launched")],
)
def test_parameters_over_4_kib_need_cuda_12_1(run_program, toolkit, driver_version, expected):
    source = """
        @cuda.jit
        def look_up(a, table):
            a[0] = table[a[0]]

        try:
            look_up[1, 1](cuda.device_array(1, np.int64), tuple(range(600)))
            print("launched")
        except errors.UnsupportedError as error:
            print(error)
    """
    assert " ".join(run_program(source, [toolkit], [70], driver_version)).endswith(expected)


def test_ptx_with_parameters_over_4_kib_is_rejected_by_cuda_12_0(run_program):
    source = """
        def look_up(a, table):
            a[0] = table[a[0]]

        try:
            cuda.compile_ptx(look_up, "void(int64[::1], UniTuple(int64, 600))")
        except errors.UnsupportedError as error:
            print(error)
    """
    assert "are too large" in " ".join(run_program(source, [OLDEST], [70], 12000))
