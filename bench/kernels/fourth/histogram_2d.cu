extern "C" __global__ void histogram_2d(const float *__restrict__ x, const float *__restrict__ y, double low,
                                        double high, int *counts) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    int row = (y[i] - low) / (high - low) * BIN_COUNT, column = (x[i] - low) / (high - low) * BIN_COUNT;
    if (0 <= row && row < BIN_COUNT && 0 <= column && column < BIN_COUNT)
        atomicAdd(&counts[row * BIN_COUNT + column], 1);
}
