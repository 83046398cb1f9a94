extern "C" __global__ void column_sums(const short *__restrict__ matrix, int *sums) {
    int i = blockIdx.x * blockDim.x + threadIdx.y, j = blockIdx.y * blockDim.y + threadIdx.x;
    if (i < N && j < WIDTH) atomicAdd(&sums[j], (int)matrix[i * WIDTH + j]);
}
