extern "C" __global__ void cross_spectrum(const float2 *__restrict__ first, const float2 *__restrict__ second,
                                          float2 *__restrict__ out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    float2 a = first[i], b = second[i];
    out[i] = make_float2(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y);
}
