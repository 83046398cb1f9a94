"""The heat equation on a plate, cut into strips of rows, one for each MPI process.

    mpirun -n 2 python examples/heat_mpi.py [result.npy]

Each step sends a strip's edge rows to its neighbours. The inner rows need none of those, so they are computed on a
second stream meanwhile. The rows travel through pinned memory, so any MPI will do, CUDA-aware or not.
"""

import sys

import numpy as np
from mpi4py import MPI

from kernlet import cuda

ROWS, COLUMNS, STEPS = 201, 256, 200


@cuda.jit
def relax(new, old):
    """One step for all but the outermost rows and columns."""
    j, i = cuda.grid(2)
    if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
        new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


def relax_rows(new, old, rows: slice, stream) -> None:
    """`rows` includes one row on each side that is only read."""
    blocks = -(-COLUMNS // 32), -(-len(old[rows]) // 8)
    relax[blocks, (32, 8), stream](new[rows], old[rows])


def exchange_halos(world: MPI.Comm, strip, buffers, stream) -> None:
    above = world.rank - 1 if world.rank > 0 else MPI.PROC_NULL
    below = world.rank + 1 if world.rank < world.size - 1 else MPI.PROC_NULL
    outgoing, incoming = buffers
    strip[1].copy_to_host(outgoing[0], stream)
    strip[-2].copy_to_host(outgoing[1], stream)
    stream.synchronize()
    world.Sendrecv(outgoing[0], above, recvbuf=incoming[1], source=below)
    world.Sendrecv(outgoing[1], below, recvbuf=incoming[0], source=above)
    if above != MPI.PROC_NULL:
        strip[0].copy_to_device(incoming[0], stream)
    if below != MPI.PROC_NULL:
        strip[-1].copy_to_device(incoming[1], stream)


def simulate(world: MPI.Comm, plate: np.ndarray) -> np.ndarray:
    """This process's rows after the last step."""
    local_rows = np.array_split(np.arange(1, ROWS - 1), world.size)[world.rank]
    old, new = (cuda.to_device(plate[local_rows[0] - 1 : local_rows[-1] + 2]) for _ in range(2))
    buffers = cuda.pinned_array((2, 2, COLUMNS))
    inner, edges = cuda.stream(), cuda.stream()
    for _ in range(STEPS):
        relax_rows(new, old, slice(1, -1), inner)
        exchange_halos(world, old, buffers, edges)
        relax_rows(new, old, slice(None, 3), edges)
        relax_rows(new, old, slice(-3, None), edges)
        cuda.synchronize()
        old, new = new, old
    return old[1:-1].copy_to_host()


def main() -> None:
    world = MPI.COMM_WORLD
    cuda.select_device(world.Split_type(MPI.COMM_TYPE_SHARED).rank % len(cuda.gpus))
    plate = np.zeros((ROWS, COLUMNS))
    plate[:, 0] = 100.0
    plate[80:110, 100:150] = 500.0
    strips = world.gather(simulate(world, plate))
    if strips is not None:
        plate[1:-1] = np.concatenate(strips)
        print(f"{world.size} processes, {STEPS} steps: the mean temperature is {plate.mean():.6f}")
        if len(sys.argv) > 1:
            np.save(sys.argv[1], plate)


if __name__ == "__main__":
    main()
