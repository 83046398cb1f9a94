__device__ double normal_cdf(double x) { return 0.5 * (1.0 + erf(x / sqrt(2.0))); }

extern "C" __global__ void black_scholes(const double *__restrict__ price, const double *__restrict__ strike,
                                         const double *__restrict__ years, double rate, double volatility,
                                         double *__restrict__ call, double *__restrict__ put) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= N) return;
    double spread = volatility * sqrt(years[i]);
    double d1 = (log(price[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread;
    double d2 = d1 - spread, discounted = strike[i] * exp(-rate * years[i]);
    call[i] = price[i] * normal_cdf(d1) - discounted * normal_cdf(d2);
    put[i] = discounted * normal_cdf(-d2) - price[i] * normal_cdf(-d1);
}
