extern "C" __global__ void scan(const float2 *__restrict__ values, float2 *__restrict__ sums) {
    __shared__ float tree[2 * THREADS];
    int t = threadIdx.x, offset = 1;
    float2 pair = values[blockIdx.x * THREADS + t];
    tree[2 * t] = pair.x, tree[2 * t + 1] = pair.y;
    for (int active = THREADS; active > 0; active /= 2, offset *= 2) {
        __syncthreads();
        if (t < active) tree[offset * (2 * t + 2) - 1] += tree[offset * (2 * t + 1) - 1];
    }
    if (t == 0) tree[2 * THREADS - 1] = 0;
    for (int active = 1; active < 2 * THREADS; active *= 2) {
        offset /= 2;
        __syncthreads();
        if (t < active) {
            int left = offset * (2 * t + 1) - 1, right = offset * (2 * t + 2) - 1;
            float carried = tree[left];
            tree[left] = tree[right];
            tree[right] += carried;
        }
    }
    __syncthreads();
    sums[blockIdx.x * THREADS + t] = make_float2(tree[2 * t], tree[2 * t + 1]);
}
