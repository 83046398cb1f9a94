extern "C" __global__ void histogram(const float *__restrict__ values, double low, double high, int *counts) {
    __shared__ int local[BINS];
    for (int b = threadIdx.x; b < BINS; b += blockDim.x) local[b] = 0;
    __syncthreads();
    double width = (high - low) / BINS;
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x) {
        int b = (values[i] - low) / width;
        if (0 <= b && b < BINS) atomicAdd(&local[b], 1);
    }
    __syncthreads();
    for (int b = threadIdx.x; b < BINS; b += blockDim.x) atomicAdd(&counts[b], local[b]);
}
