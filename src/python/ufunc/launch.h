/* Builds one launch of a ufunc kernel: the components of its arguments, and the KernelPlan that identifies the
 * kernel. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/layout.h"
#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/kernel_cache.h"

typedef struct UfuncLaunch {
    KernelPlan plan;
    kl_memory *memories[MAX_ARGUMENTS];
    int component_count;
    uint64_t components[MAX_ARGUMENTS * (3 + 2 * KL_MAX_DIMS) + 1 + 3 * KL_MAX_DIMS];
} UfuncLaunch;

static inline int64_t divide_round_up(int64_t n, int64_t divisor) { return (n + divisor - 1) / divisor; }

/* The block size on the CPU device. A core runs whole blocks, and each block costs it one function call. */
static inline int choose_host_block_size(int64_t thread_count) { return thread_count < 4096 ? 1 : 64; }

/* Sets `plan.group_size` to 1. */
void ufunc_launch_init(UfuncLaunch *launch, const char *template, int width, int block_size);
/* Adds the scalar `value`, converted to `dtype`. */
int ufunc_launch_add_value(UfuncLaunch *launch, PyObject *value, PyArray_Descr *dtype);
/* Adds a scalar of the integer `type`. */
void ufunc_launch_add_integer(UfuncLaunch *launch, const Type *type, int64_t value);
int ufunc_launch_add_array(UfuncLaunch *launch, const ArrayView *view, uint32_t axis_mask, UfuncAccess access);
/* Adds operand `index` of `space`, with the dtype and the memory of `operand`. The last `core_ndim` axes of `operand`
 * follow those of `space`. If `core_ndim` is -1, one axis of extent 1 follows instead. Unless `keeps_all_axes` is set,
 * the array omits the axes along which it is broadcast. */
int ufunc_launch_add_operand(UfuncLaunch *launch, const ArrayView *operand, const IterationSpace *space, int index,
                             UfuncAccess access, int core_ndim, bool keeps_all_axes);
/* Adds argument `index` of `call`, as a scalar or as ufunc_launch_add_operand does. */
int ufunc_launch_add_argument(UfuncLaunch *launch, const UfuncCall *call, const IterationSpace *space, int index,
                              UfuncAccess access, int core_ndim);
/* Appends the kernel's final parameters (see DIVISOR_COMPONENTS), and launches it over the indices of `shape`. */
int ufunc_launch_submit(UfuncLaunch *launch, UfuncCall *call, int ndim, const int64_t *shape, int indices_per_block);
