extern "C" __global__ void leaky_relu(const float *__restrict__ x, double slope, float *__restrict__ out) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x)
        out[i] = x[i] > 0 ? x[i] : slope * x[i];
}
