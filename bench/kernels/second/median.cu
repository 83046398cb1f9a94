extern "C" __global__ void median(const unsigned char *__restrict__ image, unsigned char *__restrict__ out) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= N || y >= N) return;
    unsigned char window[9];
    for (int c = 0; c < 3; c++) {
        int count = 0;
        for (int dy = -1; dy < 2; dy++)
            for (int dx = -1; dx < 2; dx++)
                window[count++] = image[(min(max(y + dy, 0), N - 1) * N + min(max(x + dx, 0), N - 1)) * 3 + c];
        for (int i = 0; i < 5; i++)
            for (int j = i + 1; j < 9; j++)
                if (window[j] < window[i]) {
                    unsigned char moved = window[i];
                    window[i] = window[j], window[j] = moved;
                }
        out[(y * N + x) * 3 + c] = window[4];
    }
}
