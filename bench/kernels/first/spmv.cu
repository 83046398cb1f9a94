extern "C" __global__ void spmv(const int *__restrict__ indptr, const int *__restrict__ indices,
                                const double *__restrict__ data, const double *__restrict__ x, double *__restrict__ y) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= N) return;
    double total = 0;
    for (int k = indptr[row]; k < indptr[row + 1]; k++) total += data[k] * x[indices[k]];
    y[row] = total;
}
