extern "C" __global__ void knapsack(const int *__restrict__ previous, const int *__restrict__ weights,
                                    const int *__restrict__ values, int item, int, int *__restrict__ current) {
    unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= N) return;
    int sack = index / (CAPACITY + 1), room = index % (CAPACITY + 1);
    int best = previous[index], weight = weights[sack * ITEMS + item];
    if (weight <= room) best = max(best, previous[index - weight] + values[sack * ITEMS + item]);
    current[index] = best;
}
