extern "C" __global__ void fir_filter(const double *__restrict__ signal, const double *__restrict__ taps,
                                      double *__restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    double total = 0;
    for (int k = 0; k < TAP_COUNT; k++)
        if (i - k >= 0) total += taps[k] * signal[i - k];
    out[i] = total;
}
