"""Products of tiles on each generation of GPU, and the tensor maps among a launch's parameters."""

import pytest

pytestmark = pytest.mark.nvrtc


def test_each_gpu_gets_its_own_path_and_tensor_maps_are_where_the_image_expects(run_on_fake_driver):
    program = """
        import re
        import struct

        import numpy as np
        from support import fake_driver

        from kernlet import _core, cuda, float32

        @cuda.jit
        def kernel(a, b, out):
            left, total = a[cuda.blockIdx.x], cuda.tile.zeros((64, 16), float32)
            for k in range(0, b.shape[0], 32):
                right = cuda.tile.load(b, (k, 0), (32, 16))
                total = cuda.tile.mma(cuda.tile.load(left, (0, k), (64, 32)), right, total)
            cuda.tile.store(out, (0, 0), total)

        for ordinal, method in enumerate(["plain loops", "mma.sync", "wgmma"]):
            with cuda.gpus[ordinal]:
                a, b, out = (cuda.device_array(shape, np.float16) for shape in [(3, 50, 104), (104, 24), (50, 24)])
                kernel[3, 128](a, b, out)
                assert method in kernel.explain()

        [overload] = kernel.overloads.values()
        image = overload._generate_code(_core.OUTPUT_IMAGE, 90, "", True)[0]
        # Each EIATTR_KPARAM_INFO has an ordinal and an offset. The tensor maps are the last two parameters.
        records = sorted(struct.unpack("<HH", each) for each in re.findall(rb"(?s)\\x04\\x17\\x0c\\0{5}(.{4})", image))
        parameters = fake_driver.get_launch_parameters()
        maps = [struct.unpack_from("<16Q", parameters, offset) for _, offset in records[-2:]]
        assert len(parameters) == records[-1][1] + 128
        addresses = [array.__cuda_array_interface__["data"][0] for array in (a, b)]
        # The address, the data type, the rank, the swizzle, the box, five extents and the outer strides.
        assert maps[0] == (addresses[0], 1, 3, 2, 32, 64, 104, 50, 2**30, 0, 0, 208, 10400, 0, 0, 0), maps
        assert maps[1] == (addresses[1], 1, 2, 1, 16, 32, 24, 104, 0, 0, 0, 48, 0, 0, 0, 0), maps
    """
    run_on_fake_driver(program, capabilities=(75, 80, 90), KERNLET_CHECK="tiles-tma")
