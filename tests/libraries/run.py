"""Runs the GPU tests of public libraries, unmodified, under the import hook. `make test-libraries` installs them first.

python tests/libraries/run.py              every library
python tests/libraries/run.py fbpic        one library
python tests/libraries/run.py --quick      the sample that CI runs

stand_ins/ replaces cuDF, and on the CPU device CuPy too, so that the libraries take their GPU code paths.
"""

import argparse
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

RUNNER_DIRECTORY = Path(__file__).parent.resolve()
LIBRARY_DIRECTORY = RUNNER_DIRECTORY.parents[1] / "build/libraries"
SOURCE_DIRECTORY = LIBRARY_DIRECTORY / "sources"
DEVICE = os.environ.get("KERNLET_DEVICE", "cuda" if os.path.exists("/dev/nvidiactl") else "cpu")


class Suite(NamedTuple):
    directory: str | None  # In the installed package, or None if the tests are only in the source distribution.
    file_patterns: list[str]
    keywords: str = ""  # For pytest's -k.
    quick_keywords: str | None = None  # None if the suite is not in the sample.
    cpu_keywords: str | None = None  # Replaces `keywords` on the CPU device.
    options: tuple[str, ...] = ()
    variables: dict[str, str] = {}


SUITES = {
    "datashader": Suite(
        "datashader/tests",
        ["test_pandas.py", "test_quadmesh.py", "test_transfer_functions.py", "test_xarray.py"],
        "not test_cudf_concat",  # It tests cuDF itself.
        "test_count_cat or test_line_manual_range or test_raster_quadmesh_autorange_reversed",
        options=("--gpu",),
    ),
    "disimpy": Suite(
        "disimpy/tests",
        ["test_simulations.py"],
        "_cuda_ or mesh or diffusion",
        "test__cuda_r",
        cpu_keywords="_cuda_ or fill_mesh or free_diffusion or ellipsoid_diffusion",  # The others take many minutes.
    ),
    "fbpic": Suite(
        None,
        # The others are long simulations, or need further packages.
        ["test_external_fields.py", "test_spin_planewave.py", "test_cpu_gpu_deposition.py"],
        variables={"FBPIC_DISABLE_THREADING": "1"},
    ),
    # Numba would take minutes to compile STUMPY's CPU functions.
    "stumpy": Suite(None, ["test_gpu_*.py"], variables={"NUMBA_DISABLE_JIT": "1"}),
    "xarray-spatial": Suite(
        "xrspatial/tests",
        ["test_*.py"],
        "(cupy or gpu) and not test_zonal",  # Zonal statistics use only CuPy.
        "cupy_qgis_data or focal_stats_gpu",
    ),
}


def fetch_source_tests(library):
    """Unpacks the source distribution of the pinned release, and returns its directory of tests."""
    lines = (RUNNER_DIRECTORY / "requirements.txt").read_text().splitlines()
    requirement = next(line for line in lines if line.startswith(f"{library}=="))
    release = requirement.replace("==", "-")
    if not (SOURCE_DIRECTORY / release).exists():
        options = ["--quiet", "--no-deps", "--no-binary", library, "--dest", SOURCE_DIRECTORY]
        subprocess.run([sys.executable, "-m", "pip", "download", *options, requirement], check=True)
        with tarfile.open(SOURCE_DIRECTORY / f"{release}.tar.gz") as archive:
            archive.extractall(SOURCE_DIRECTORY, filter="data")
    return SOURCE_DIRECTORY / release / "tests"


def make_environment():
    directories = [LIBRARY_DIRECTORY, RUNNER_DIRECTORY, RUNNER_DIRECTORY / "stand_ins/dataframes"]
    directories += [RUNNER_DIRECTORY / "stand_ins/arrays"] if DEVICE == "cpu" else []
    search_path = os.pathsep.join(map(str, [*directories, *filter(None, [os.environ.get("PYTHONPATH")])]))
    # The tests' arrays are small, so further threads of NumPy and Numba would only spin.
    threads = {"OPENBLAS_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    return os.environ | threads | {"KERNLET_DEVICE": DEVICE, "PYTHONPATH": search_path, "MPLBACKEND": "agg"}


def run_suite(library, is_quick):
    """Returns whether all the tests passed."""
    suite = SUITES[library]
    directory = LIBRARY_DIRECTORY / suite.directory if suite.directory else fetch_source_tests(library)
    files = [file for pattern in suite.file_patterns for file in sorted(directory.glob(pattern))]
    command = [sys.executable, "-m", "kernlet", "run", "-m", "pytest", "-q", "--tb=short", "--disable-warnings"]
    command += ["-c", os.devnull, "-p", "no:cacheprovider", "-p", "removed_numpy_names", *suite.options]
    keywords = suite.cpu_keywords if DEVICE == "cpu" and suite.cpu_keywords else suite.keywords
    command += ["-k", suite.quick_keywords if is_quick else keywords, *files]
    print(f"==== {library}", flush=True)
    with tempfile.TemporaryDirectory() as working_directory:  # Some tests write files.
        return subprocess.run(command, cwd=working_directory, env=make_environment() | suite.variables).returncode == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("libraries", nargs="*", metavar="LIBRARY", help=", ".join(SUITES))
    parser.add_argument("--quick", action="store_true", help="run only a sample")
    options = parser.parse_args()
    if unknown := set(options.libraries) - SUITES.keys():
        parser.error(f"there is no suite for {', '.join(sorted(unknown))}")
    libraries = [name for name in options.libraries or SUITES if SUITES[name].quick_keywords or not options.quick]
    failed = [library for library in libraries if not run_suite(library, options.quick)]
    return f"FAILED: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
