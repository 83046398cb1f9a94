"""``cuda.tensor_map`` and ``cuda.experimental.tcgen05_descriptors``, which are unsupported."""

import functools

from kernlet.import_hook.mlir import unsupported

__getattr__ = functools.partial(unsupported.get_stub, "numba_cuda_mlir", hint=unsupported.BLACKWELL_HINT)
