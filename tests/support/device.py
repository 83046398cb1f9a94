"""The device that the tests run on: the one that KERNLET_DEVICE names, or else the GPU if there is one."""

import os

DEVICE = os.environ.setdefault("KERNLET_DEVICE", "cuda" if os.path.exists("/dev/nvidiactl") else "cpu")
