extern "C" __global__ void matmul(const double *__restrict__ a, const double *__restrict__ b, double *__restrict__ c) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    double total = 0;
    for (int k = 0; k < N; k++) total += a[i * N + k] * b[k * N + j];
    c[i * N + j] = total;
}
