extern "C" __global__ void life(const int *__restrict__ cells, int *__restrict__ next_cells) {
    unsigned column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y * blockDim.y + threadIdx.y;
    if (row >= N || column >= N) return;
    int neighbours = 0;
    for (int dr = -1; dr < 2; dr++)
        for (int dc = -1; dc < 2; dc++)
            if (dr != 0 || dc != 0) neighbours += cells[(row + dr + N) % N * N + (column + dc + N) % N];
    next_cells[row * N + column] = neighbours == 3 || (neighbours == 2 && cells[row * N + column] == 1);
}
