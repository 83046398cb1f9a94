extern "C" __global__ void brighten(const unsigned char *__restrict__ image, int amount,
                                    unsigned char *__restrict__ out) {
    int i = blockIdx.y * blockDim.y + threadIdx.y, j = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N || j >= N) return;
    for (int channel = 0; channel < 3; channel++) {
        int value = image[(i * N + j) * 3 + channel] + amount;
        out[(i * N + j) * 3 + channel] = value > 255 ? 255 : value < 0 ? 0 : value;
    }
}
