__device__ double uniform(long *state) {
    *state = (1103515245 * *state + 12345) & 2147483647;
    return (*state + 1) / 2147483649.0;
}

extern "C" __global__ void asian_option(const long *__restrict__ seeds, double price, double strike, double drift,
                                        double volatility, int, double *__restrict__ payoffs) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    long state = seeds[i];
    double total = 0;
    for (int step = 0; step < STEPS; step++) {
        double u = uniform(&state), v = uniform(&state);
        price *= exp(drift + volatility * (sqrt(-2 * log(u)) * cos(2 * 3.141592653589793 * v)));
        total += price;
    }
    payoffs[i] = fmax(total / STEPS - strike, 0.0);
}
