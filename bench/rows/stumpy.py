"""A real program, unmodified: STUMPY's matrix profile, which launches one small kernel for each point."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import SkipRow, Times, assert_results_match, get_cuda_modules, is_using_gpu, register_row, require_speedup

PROGRAM = """
import sys, time, warnings
import numpy as np
vars(np).setdefault("row_stack", np.vstack)
if sys.argv[1] == "kernlet":
    import kernlet
    kernlet.install()
import stumpy
warnings.simplefilter("ignore")
series = np.random.default_rng(0).random(32768)
stumpy.gpu_stump(series[:512], 50)
input("compiled\\n")
start = time.perf_counter()
profile = stumpy.gpu_stump(series, 50)
print(time.perf_counter() - start)
np.save(sys.argv[2], profile[:, 0].astype(float))
"""


@register_row("stumpy/gpu_stump", require_speedup("numba-cuda", 10))
def time_gpu_stump() -> Times:
    if not is_using_gpu() or importlib.util.find_spec("stumpy") is None:
        raise SkipRow("needs a GPU, and `pip install stumpy`")
    with tempfile.TemporaryDirectory() as directory:
        # Compiling STUMPY's CPU functions dominates, so the children compile in parallel, and are timed one by one.
        children = {
            name: subprocess.Popen(
                [sys.executable, "-P", "-c", PROGRAM, name, Path(directory, name)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
            for name in get_cuda_modules()
        }
        for child in children.values():
            assert child.stdout
            child.stdout.readline()
        times = {name: float(child.communicate("\n")[0]) for name, child in children.items()}
        assert_results_match({name: np.load(Path(directory, f"{name}.npy")) for name in children}, 1e-9)
    return times
