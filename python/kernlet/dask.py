"""Kernels on a Dask cluster: ``client.register_plugin(KernletPlugin())``."""

import errno
import functools
import os
import socket
from typing import Any

from distributed import WorkerPlugin

import kernlet
from kernlet import _core


@functools.cache
def _reserve_worker_index() -> tuple[int, socket.socket]:
    """Returns the lowest index that no other worker of this user on this machine has, and the socket that reserves it.

    The socket is bound in Linux's abstract namespace, so its name is freed however the process ends. It never listens.
    """
    reservation, index = socket.socket(socket.AF_UNIX), 0
    while True:
        try:
            reservation.bind(f"\0kernlet-worker-{os.getuid()}-{index}")
            return index, reservation
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        index += 1


class KernletPlugin(WorkerPlugin):  # type: ignore[misc]
    """Assigns each worker process a device, and installs the import hook there unless ``switch`` is false.

    A machine's devices are assigned round-robin, and a worker that replaces a dead one gets the same device.
    """

    name = "kernlet"

    def __init__(self, switch: bool = True) -> None:
        self.switch = switch

    def setup(self, worker: Any) -> None:
        """Dask calls this in each worker, those that join or restart later too."""
        if self.switch:
            kernlet.install()
        _core.set_default_device(_reserve_worker_index()[0] % _core.device_count())
