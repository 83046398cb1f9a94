extern "C" __global__ void covariance(const double *__restrict__ samples, const double *__restrict__ means,
                                      double *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    double total = 0;
    for (int k = 0; k < SAMPLE_COUNT; k++) total += (samples[k * N + i] - means[i]) * (samples[k * N + j] - means[j]);
    out[i * N + j] = total / (SAMPLE_COUNT - 1);
}
