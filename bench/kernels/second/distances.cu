extern "C" __global__ void distances(const float *__restrict__ points, float *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    double total = 0;
    for (int k = 0; k < D; k++) {
        float difference = points[i * D + k] - points[j * D + k];
        total += difference * difference;
    }
    out[i * N + j] = sqrt(total);
}
