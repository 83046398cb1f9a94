extern "C" __global__ void heat(const double *__restrict__ u, double alpha, double *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x, index = i * N + j;
    if (0 < i && i < N - 1 && 0 < j && j < N - 1)
        out[index] = u[index] + alpha * (u[index - N] + u[index + N] + u[index - 1] + u[index + 1] - 4 * u[index]);
}
