extern "C" __global__ void count_neighbours(const float *__restrict__ x, const float *__restrict__ y, double radius,
                                            int *__restrict__ counts) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    int count = 0;
    for (int j = 0; j < N; j++) {
        float dx = x[i] - x[j], dy = y[i] - y[j];
        if (j != i && dx * dx + dy * dy < radius * radius) count++;
    }
    counts[i] = count;
}
