"""Kernels in several processes: on a Dask cluster, and under MPI."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda

ROOT = Path(__file__).parents[2]


def test_dask_job_survives_a_killed_worker(run_python, device, tmp_path):
    pytest.importorskip("distributed")
    source = """
        import os, signal, sys
        from pathlib import Path

        import numpy as np
        from distributed import Client

        from kernlet import cuda
        from kernlet.dask import KernletPlugin

        @cuda.jit
        def square(out, a):
            i = cuda.grid(1)
            if i < a.size:
                out[i] = a[i] * a[i]

        def square_chunk(chunk, marker):
            if chunk[0] == 500 and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            out = cuda.device_array_like(chunk)
            square.forall(chunk.size)(out, chunk)
            return out

        def describe_worker():
            from concurrent.futures import ThreadPoolExecutor
            import numba.cuda
            with ThreadPoolExecutor() as threads:
                return numba.cuda.__name__, threads.submit(numba.cuda.get_current_device).result().id

        if __name__ == "__main__":
            marker = Path(sys.argv[1], "killed")
            options = dict(host="127.0.0.1", dashboard_address=None, local_directory=sys.argv[1])
            with Client(n_workers=2, threads_per_worker=2, **options) as client:
                client.register_plugin(KernletPlugin())
                chunks = [client.submit(cuda.to_device, chunk) for chunk in np.split(np.arange(800), 8)]
                results = client.gather([client.submit(square_chunk, chunk, marker) for chunk in chunks])
                values = np.concatenate([result.copy_to_host() for result in results])
                print(marker.exists(), np.array_equal(values, np.arange(800) ** 2))
                client.wait_for_workers(2)
                print(sorted(client.run(describe_worker).values()))
    """
    output = run_python(source, str(tmp_path), KERNLET_CPU_DEVICES="2").stdout.splitlines()
    second_device_id = 1 if device == "cpu" or len(cuda.gpus) > 1 else 0
    assert output == ["True True", str([("kernlet.cuda", 0), ("kernlet.cuda", second_device_id)])]


def test_mpi_heat_example_matches_numpy(tmp_path):
    pytest.importorskip("mpi4py")
    search_path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    mpirun = shutil.which("mpirun", path=search_path) or pytest.skip("needs mpirun")
    settings = {
        "KERNLET_CPU_DEVICES": "2",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    }
    expected = np.zeros((201, 256))
    expected[:, 0] = 100
    expected[80:110, 100:150] = 500
    for _ in range(200):
        expected[1:-1, 1:-1] = 0.25 * (
            expected[:-2, 1:-1] + expected[2:, 1:-1] + expected[1:-1, :-2] + expected[1:-1, 2:]
        )
    for process_count in "12":
        command = [
            mpirun,
            "-n",
            process_count,
            sys.executable,
            ROOT / "examples/heat_mpi.py",
            tmp_path / f"{process_count}.npy",
        ]
        result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0 and result.stdout.startswith(f"{process_count} processes"), (
            result.stdout + result.stderr
        )
        assert_array_equal(np.load(tmp_path / f"{process_count}.npy"), expected)
