extern "C" __global__ void manhattan(const float *__restrict__ queries, const float *__restrict__ references,
                                     float *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    double total = 0;
    for (int k = 0; k < WIDTH; k++) total += fabsf(queries[i * WIDTH + k] - references[j * WIDTH + k]);
    out[i * N + j] = total;
}
