"""What a launch with clusters passes to the driver, on GPUs with and without them."""

PROGRAM = """
    import numpy as np
    from kernlet import cuda, errors
    from support import fake_driver

    @cuda.jit
    def kernel(out):
        cluster, tile = cuda.cg.this_cluster(), cuda.shared.array(1, np.int32)
        tile[0] = cluster.block_rank()
        cluster.sync()
        out[0] = cluster.map_shared_rank(tile, 0)[0]

    for ordinal in 0, 1:
        with cuda.gpus[ordinal]:
            out = cuda.device_array(1)
            kernel[(4, 6), 32](out)
            try:
                kernel[(4, 6), 32, 0, 0, (2, 3)](out)
                print(fake_driver.get_last_cluster_shape())
            except errors.CudaAPIError as error:
                print(error)
    print(fake_driver.get_launch_counts())
"""


def test_only_sm_90_launches_clusters(run_on_fake_driver):
    shape, error, launch_counts = run_on_fake_driver(PROGRAM, capabilities=(90, 80)).stdout.splitlines()
    assert shape == "(2, 3, 1)" and launch_counts == "[2, 1]"
    assert "clusters need compute capability 9.0, but GPU 1 has 8.0" in error
