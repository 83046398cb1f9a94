extern "C" __global__ void normalise_image(const unsigned char *__restrict__ image, const float *__restrict__ means,
                                           const float *__restrict__ deviations, float *__restrict__ planes) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= WIDTH || y >= HEIGHT) return;
    for (int c = 0; c < 3; c++)
        planes[(c * HEIGHT + y) * WIDTH + x] = (image[(y * WIDTH + x) * 3 + c] / 255.0 - means[c]) / deviations[c];
}
