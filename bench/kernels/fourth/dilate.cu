extern "C" __global__ void dilate(const unsigned char *__restrict__ image, unsigned char *__restrict__ out) {
    int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= N || column >= N) return;
    int largest = 0;
    for (int r = row - 1; r <= row + 1; r++)
        for (int c = column - 1; c <= column + 1; c++)
            if (0 <= r && r < N && 0 <= c && c < N && image[r * N + c] > largest) largest = image[r * N + c];
    out[row * N + column] = largest;
}
