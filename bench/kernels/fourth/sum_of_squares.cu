extern "C" __global__ void sum_of_squares(const double *__restrict__ values, double *result) {
    __shared__ double cache[THREADS];
    int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    cache[t] = i < N ? values[i] * values[i] : 0;
    __syncthreads();
    for (int stride = 1; stride < THREADS; stride *= 2) {
        if (t % (2 * stride) == 0) cache[t] += cache[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(result, cache[0]);
}
