extern "C" __global__ void pagerank(const int2 *__restrict__ edges, const double *__restrict__ rank,
                                    const int *__restrict__ degree, double damping, double *new_rank) {
    for (int e = blockIdx.x * blockDim.x + threadIdx.x; e < EDGES; e += gridDim.x * blockDim.x) {
        int2 edge = edges[e];
        atomicAdd(&new_rank[edge.y], damping * rank[edge.x] / degree[edge.x]);
    }
}
