"""Seeded random sequences of launches, copies, frees, callbacks, exports and graphs, on several threads and streams.

Results are compared with NumPy, so memory that is reused too early shows as a wrong value.
"""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kernlet import cuda
from support.generated import get_seeds
from support.runtime import ArrayInterfaceWrapper

SIZES = 64, 1000, 40_000  # Few sizes, so that freed blocks are soon reused.


@cuda.jit
def mix(target, source, salt):
    for i in range(cuda.grid(1), target.size, cuda.gridsize(1)):
        target[i] = source[i] * 3 + salt


class RandomStreamProgram:
    """Each step uses an array on a random stream, after that stream waits for the step that produced the array."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.streams = [cuda.stream(), cuda.stream(), cuda.default_stream(), cuda.per_thread_default_stream()]
        self.live_arrays = []  # (array, expected values, event)
        self.results = []  # (pinned array, expected values)

    def upload(self, stream):
        values = np.arange(self.rng.choice(SIZES)) + self.rng.randrange(1000)
        source = values.copy()
        if self.rng.random() < 0.5:
            source = cuda.pinned_array_like(values)
            source[:] = values
        return cuda.to_device(source, stream), values

    def launch(self, stream, array, values):
        salt, target = self.rng.randrange(100), cuda.device_array_like(array, stream)
        mix[2, 32, stream](target, self.rng.choice([array, ArrayInterfaceWrapper(array.bind())]), salt)
        return target, values * 3 + salt

    def reverse(self, stream, array, values):
        target = cuda.device_array_like(array, stream)
        target.setitem(slice(None, None, -1), array, stream)
        return target, values[::-1]

    def share_by_dlpack(self, stream, array, values):
        return cuda.from_dlpack(array.bind(stream), stream), values

    def replay_graph(self, stream, array, values):
        with cuda.graph() as graph:
            temporary, target = cuda.device_array_like(array), cuda.device_array_like(array)
            mix[2, 32](temporary, array, 1)
            target.copy_to_device(temporary)
        graph.launch(stream)
        return target, values * 3 + 1

    def download(self, stream, array, values):
        self.results.append((array.copy_to_host(cuda.pinned_array_like(values), stream), values))
        return array, values

    def run_step(self):
        rng, stream = self.rng, self.rng.choice(self.streams)
        if rng.random() < 0.1:
            stream.add_callback(lambda *_: time.sleep(0.001), cuda.device_array(rng.choice(SIZES)))
        if rng.random() < 0.05:
            self.streams[0] = cuda.stream()
        if not self.live_arrays or rng.random() < 0.2:
            array, values = self.upload(stream)
        else:
            array, values, produced = self.live_arrays.pop(rng.randrange(len(self.live_arrays)))
            produced.wait(stream)
            operation = rng.choice(
                [self.launch, self.launch, self.reverse, self.share_by_dlpack, self.replay_graph, self.download]
            )
            array, values = operation(stream, array, values)
        done = cuda.event(timing=False)
        done.record(stream)
        self.live_arrays.append((array, values, done))
        if len(self.live_arrays) > 6:
            array, values, produced = self.live_arrays.pop(0)
            produced.wait(stream)
            self.download(stream, array, values)

    def run(self):
        for _ in range(300):
            self.run_step()
        cuda.synchronize()
        for result, expected in self.results:
            assert_array_equal(result, expected)
        return len(self.results)


@pytest.mark.parametrize("seed", get_seeds(2))
@pytest.mark.threads
def test_random_stream_programs_on_three_threads_match_numpy(seed):
    with ThreadPoolExecutor(3) as threads:
        assert min(threads.map(lambda n: RandomStreamProgram(3 * seed + n).run(), range(3))) > 50
