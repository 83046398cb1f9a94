extern "C" __global__ void tiled_matmul(const float *__restrict__ a, const float *__restrict__ b,
                                        float *__restrict__ c) {
    __shared__ float tile_a[TILE][TILE], tile_b[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y, x = blockIdx.x * TILE + tx, y = blockIdx.y * TILE + ty;
    float total = 0;
    for (int start = 0; start < N; start += TILE) {
        tile_a[ty][tx] = y < N && tx + start < N ? a[y * N + tx + start] : 0;
        tile_b[ty][tx] = x < N && ty + start < N ? b[(ty + start) * N + x] : 0;
        __syncthreads();
        for (int k = 0; k < TILE; k++) total += tile_a[ty][k] * tile_b[k][tx];
        __syncthreads();
    }
    if (y < N && x < N) c[y * N + x] = total;
}
