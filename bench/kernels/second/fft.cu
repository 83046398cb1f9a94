extern "C" __global__ void fft(const float2 *__restrict__ source, const float2 *__restrict__ twiddles, int,
                               float2 *__restrict__ target) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x, signal = blockIdx.y * blockDim.y + threadIdx.y;
    if (i >= N / 2 || signal >= SIGNALS) return;
    unsigned k = i % SPAN, j = signal * N + i / SPAN * 2 * SPAN + k;
    float2 even = source[signal * N + i], z = source[signal * N + i + N / 2], w = twiddles[k * (N / 2 / SPAN)];
    float2 odd = {z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x};
    target[j] = make_float2(even.x + odd.x, even.y + odd.y);
    target[j + SPAN] = make_float2(even.x - odd.x, even.y - odd.y);
}
