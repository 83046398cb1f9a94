extern "C" __global__ void nbody(const float3 *__restrict__ position, const float *__restrict__ mass, float softening,
                                 float3 *__restrict__ acceleration) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    float3 own = position[i], sum = {0, 0, 0};
    for (int j = 0; j < N; j++) {
        float dx = position[j].x - own.x, dy = position[j].y - own.y, dz = position[j].z - own.z;
        float squared = dx * dx + dy * dy + dz * dz + softening, pull = mass[j] / (squared * sqrtf(squared));
        sum.x += pull * dx, sum.y += pull * dy, sum.z += pull * dz;
    }
    acceleration[i] = sum;
}
