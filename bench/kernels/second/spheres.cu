extern "C" __global__ void spheres(const float4 *__restrict__ scene, float *__restrict__ depth) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= N || y >= N) return;
    float u = (double)x / N - 0.5, v = (double)y / N - 0.5, length = sqrtf(u * u + v * v + 1);
    float3 direction = {u / length, v / length, 1 / length};
    float nearest = 100;
    for (int i = 0; i < SPHERES; i++) {
        float4 s = scene[i];
        float along = s.x * direction.x + s.y * direction.y + s.z * direction.z;
        float inside = s.w * s.w - (s.x * s.x + s.y * s.y + s.z * s.z - along * along);
        if (inside > 0) nearest = fminf(nearest, along - sqrtf(inside));
    }
    depth[y * N + x] = nearest;
}
