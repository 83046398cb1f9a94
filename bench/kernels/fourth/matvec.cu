extern "C" __global__ void matvec(const double *__restrict__ matrix, const double *__restrict__ vector,
                                  double *__restrict__ out) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= N) return;
    double total = 0;
    for (int k = 0; k < WIDTH; k++) total += matrix[row * WIDTH + k] * vector[k];
    out[row] = total;
}
