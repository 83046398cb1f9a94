extern "C" __global__ void kmeans(const double *__restrict__ points, const double *__restrict__ centres,
                                  int *__restrict__ labels) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < N; i += gridDim.x * blockDim.x) {
        int best = -1;
        double minimum = 1e308;
        for (int c = 0; c < K; c++) {
            double distance = 0;
            for (int d = 0; d < D; d++) {
                double difference = points[i * D + d] - centres[c * D + d];
                distance += difference * difference;
            }
            if (distance < minimum) best = c, minimum = distance;
        }
        labels[i] = best;
    }
}
