extern "C" __global__ void symmetrise(const double *__restrict__ a, double *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N && j < N) out[i * N + j] = 0.5 * (a[i * N + j] + a[j * N + i]);
}
