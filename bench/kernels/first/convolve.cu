extern "C" __global__ void convolve(const float *__restrict__ image, const float *__restrict__ mask,
                                    float *__restrict__ result) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (y >= N || x >= N) return;
    float total = 0;
    for (int k = 0; k < K; k++)
        for (int m = 0; m < K; m++) {
            int row = y + k - K / 2, column = x + m - K / 2;
            if (row >= 0 && row < N && column >= 0 && column < N) total += mask[k * K + m] * image[row * N + column];
        }
    result[y * N + x] = total;
}
