extern "C" __global__ void edit_distance(const unsigned char *__restrict__ words,
                                         const unsigned char *__restrict__ query, int *__restrict__ out) {
    int w = blockIdx.x * blockDim.x + threadIdx.x, row[QUERY + 1];
    if (w >= N) return;
    for (int j = 0; j <= QUERY; j++) row[j] = j;
    for (int i = 1; i <= WORD; i++) {
        int diagonal = row[0];
        row[0] = i;
        for (int j = 1; j <= QUERY; j++) {
            int minimum = min(min(row[j] + 1, row[j - 1] + 1), diagonal + (words[w * WORD + i - 1] != query[j - 1]));
            diagonal = row[j], row[j] = minimum;
        }
    }
    out[w] = row[QUERY];
}
