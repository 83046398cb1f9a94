/* Lets the kernels' CUDA C be compiled as OpenCL C. cpu.py adds the address spaces. */
#define __device__
#define __restrict__ restrict
#define __shared__ __local
#define __syncthreads() barrier(CLK_LOCAL_MEM_FENCE)
#define local local_
#define half half_

typedef struct {
    int x, y, z;
} Axes;
#define AXES(get) ((Axes){get(0), get(1), get(2)})
#define threadIdx AXES(get_local_id)
#define blockIdx AXES(get_group_id)
#define blockDim AXES(get_local_size)
#define gridDim AXES(get_num_groups)

typedef struct {
    float x, y, z;
} PackedFloat3;
#define float3 PackedFloat3

#define make_float2(x, y) ((float2)(x, y))

__attribute__((overloadable)) void atomicAdd(__global int *cell, int value) { atomic_add(cell, value); }
__attribute__((overloadable)) void atomicAdd(__local int *cell, int value) { atomic_add(cell, value); }
__attribute__((overloadable)) void atomicAdd(__global double *cell, double value) {
    volatile __global long *bits = (__global long *)cell;
    for (long old = *bits, seen; (seen = atom_cmpxchg(bits, old, as_long(as_double(old) + value))) != old;) old = seen;
}

#define atomicMin atomic_min
#define atomicMax atomic_max
#define atomicCAS atomic_cmpxchg
#define sqrtf sqrt
#define expf exp
#define logf log
#define sinf sin
#define cosf cos
#define fabsf fabs
#define floorf floor
#define fminf fmin
#define fmaxf fmax
