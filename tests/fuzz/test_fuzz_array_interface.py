"""CUDA Array Interface dictionaries with randomly corrupted entries."""

import random

import numpy as np
import pytest

from kernlet import cuda, errors
from support.generated import get_seeds

EDGE_VALUES = [None, -1, 0, 1, 3, 2**31, 2**63, -(2**63), 2**64, 1.5, "", "<f8", "|V0", b"x", (), [], {}, [("", "|V8")]]


@pytest.mark.parametrize("seed", get_seeds(2))
def test_corrupted_interface_is_imported_faithfully_or_rejected(seed):
    rng, array, accepted_count = random.Random(seed), cuda.device_array((4, 6)), 0
    for _ in range(3000):
        interface = array[:, ::2].__cuda_array_interface__
        for key in rng.sample([*interface, "descr", "mask"], rng.randint(1, 2)):
            interface[key] = rng.choice([rng.choice(EDGE_VALUES), tuple(rng.choices(EDGE_VALUES, k=rng.randint(1, 2)))])
        try:
            view = cuda.from_cuda_array_interface(interface, sync=False)
        except (TypeError, ValueError, NotImplementedError, errors.CudaDriverError):
            continue
        accepted_count += 1
        assert view.shape == tuple(np.ravel(interface["shape"]).tolist())
    assert accepted_count > 50
