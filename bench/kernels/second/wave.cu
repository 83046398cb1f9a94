extern "C" __global__ void wave(const float *__restrict__ now, const float *__restrict__ before,
                                const float *__restrict__ speed, const float *__restrict__ weights,
                                float *__restrict__ after) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z, index = (z * N + y) * N + x;
    if (!(2 <= z && z < N - 2 && 2 <= y && y < N - 2 && 2 <= x && x < N - 2)) return;
    float laplacian = weights[0] * now[index];
    for (int r = 1; r < 3; r++) {
        float ring = now[index - r * N * N] + now[index + r * N * N] + now[index - r * N] + now[index + r * N];
        laplacian += weights[r] * (ring + now[index - r] + now[index + r]);
    }
    after[index] = now[index] + now[index] - before[index] + speed[index] * laplacian;
}
