extern "C" __global__ void row_argmax(const float *__restrict__ scores, long *__restrict__ labels) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    int best = 0;
    float best_score = scores[i * WIDTH];
    for (int j = 1; j < WIDTH; j++)
        if (scores[i * WIDTH + j] > best_score) best_score = scores[i * WIDTH + j], best = j;
    labels[i] = best;
}
