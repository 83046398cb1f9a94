#include "python/ufunc/launch.h"

#include "python/kernel/overload.h"
#include "python/resolver/dtype.h"
#include "python/runtime/layout.h"
#include "python/ufunc/call.h"
#include "python/ufunc/iteration_space.h"
#include "python/ufunc/kernel_cache.h"
#include "python/ufunc/scalars.h"

void ufunc_launch_init(UfuncLaunch *launch, const char *template, int width, int block_size) {
    launch->plan.template = template;
    launch->plan.width = width;
    launch->plan.block_size = block_size;
    launch->plan.group_size = 1;
    launch->plan.operand_count = launch->component_count = 0;
}

static const Type *add_operand(UfuncLaunch *launch, PyArray_Descr *dtype, kl_memory *memory, PlanOperand operand) {
    operand.element = type_from_dtype(dtype);
    launch->memories[launch->plan.operand_count] = memory;
    launch->plan.operands[launch->plan.operand_count++] = operand;
    return operand.element;
}

int ufunc_launch_add_value(UfuncLaunch *launch, PyObject *value, PyArray_Descr *dtype) {
    const Type *type = add_operand(launch, dtype, NULL, (PlanOperand){.access = ACCESS_VALUE});
    if (!type) return -1;
    if (PyDataType_ISFLEXIBLE(dtype)) return PyErr_Format(PyExc_TypeError, "%R is not a value of %S", value, dtype), -1;
    _Alignas(16) char bytes[16];
    if (pack_scalar(value, dtype, bytes) < 0) return -1;
    for (int component = 0, size = get_scalar_size(type->component_types[0]), unused_bits = 64 - 8 * size;
         component < type->component_count; component++) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + component * size, (size_t)size);
        if (scalar_is_signed(type->component_types[component]))
            bits = (uint64_t)((int64_t)(bits << unused_bits) >> unused_bits);
        launch->components[launch->component_count++] = bits;
    }
    return 0;
}

void ufunc_launch_add_integer(UfuncLaunch *launch, const Type *type, int64_t value) {
    launch->memories[launch->plan.operand_count] = NULL;
    launch->plan.operands[launch->plan.operand_count++] = (PlanOperand){type, .access = ACCESS_VALUE};
    launch->components[launch->component_count++] = (uint64_t)value;
}

static bool is_contiguous(const ArrayView *view) {
    int64_t size = PyDataType_ELSIZE(view->dtype);
    for (int axis = view->ndim - 1; axis >= 0; size *= view->shape[axis--])
        if (view->shape[axis] != 1 && view->strides[axis] != size) return false;
    return true;
}

int ufunc_launch_add_array(UfuncLaunch *launch, const ArrayView *view, uint32_t axis_mask, UfuncAccess access) {
    char layout = view->flags & VIEW_C_CONTIGUOUS || is_contiguous(view) ? 'C' : 'A';
    PlanOperand operand = {
        NULL, axis_mask, access, (unsigned char)view->ndim, layout, !!(view->flags & VIEW_READ_ONLY)};
    if (!add_operand(launch, view->dtype, view->memory, operand)) return -1;
    uint64_t *components = launch->components + launch->component_count;
    *components++ = (uintptr_t)view->data;
    for (int axis = 0; axis < view->ndim; axis++) {
        components[axis] = (uint64_t)view->shape[axis];
        components[view->ndim + axis] = (uint64_t)view->strides[axis];
    }
    launch->component_count += 1 + 2 * view->ndim;
    return 0;
}

int ufunc_launch_add_operand(UfuncLaunch *launch, const ArrayView *operand, const IterationSpace *space, int index,
                             UfuncAccess access, int core_ndim, bool keeps_all_axes) {
    int64_t shape[KL_MAX_DIMS + 1], strides[KL_MAX_DIMS + 1];
    ArrayView view = {
        space->data[index], operand->memory, operand->dtype, 0, operand->flags & VIEW_READ_ONLY, 0, shape, strides};
    uint32_t axis_mask = 0;
    for (int axis = 0; axis < space->ndim; axis++) {
        if (!space->strides[axis][index] && !keeps_all_axes) continue;
        axis_mask |= UINT32_C(1) << axis;
        shape[view.ndim] = space->shape[axis];
        strides[view.ndim++] = space->strides[axis][index];
    }
    for (int from_end = core_ndim; from_end > 0; from_end--) {
        shape[view.ndim] = operand->shape[operand->ndim - from_end];
        strides[view.ndim++] = operand->strides[operand->ndim - from_end];
    }
    if (core_ndim < 0) {
        shape[view.ndim] = 1;
        strides[view.ndim++] = PyDataType_ELSIZE(view.dtype);
    }
    return ufunc_launch_add_array(launch, &view, axis_mask, access);
}

int ufunc_launch_add_argument(UfuncLaunch *launch, const UfuncCall *call, const IterationSpace *space, int index,
                              UfuncAccess access, int core_ndim) {
    const CallArgument *argument = &call->arguments[index];
    if (argument->kind == ARGUMENT_LITERAL || argument->kind == ARGUMENT_SCALAR)
        return ufunc_launch_add_value(launch, argument->object, call->loop->dtypes[index]);
    return ufunc_launch_add_operand(launch, &argument->view, space, index, access, core_ndim,
                                    index >= call->ufunc->input_count);
}

/* For n below 2^31, n / extent is (n * multiplier) >> shift, and the multiplier fits 32 bits. */
static void add_divisor(UfuncLaunch *launch, uint64_t extent) {
    int shift = 31 + (extent > 1 ? 64 - __builtin_clzll(extent - 1) : 0);
    launch->components[launch->component_count++] = extent;
    launch->components[launch->component_count++] = (UINT64_C(1) << shift) / extent + 1;
    launch->components[launch->component_count++] = (uint64_t)shift;
}

int ufunc_launch_submit(UfuncLaunch *launch, UfuncCall *call, int ndim, const int64_t *shape, int indices_per_block) {
    int64_t count = PyArray_MultiplyList(shape, ndim);
    launch->plan.ndim = (short)ndim;
    launch->components[launch->component_count++] = (uint64_t)count;
    for (int axis = 1; axis < ndim; axis++) add_divisor(launch, (uint64_t)shape[axis]);
    Overload *overload = kernel_cache_get(call->loop, &launch->plan);
    if (!overload) return -1;
    int64_t block_count = divide_round_up(count, indices_per_block), block_size = launch->plan.block_size;
    if (call->ufunc->is_on_host)
        return overload_run_on_host(overload, call->device, launch->components, (unsigned)block_count,
                                    (unsigned)block_size);
    kl_launch_shape grid = {{block_count, 1, 1}, {block_size, 1, 1}};
    return overload_launch(overload, &(LaunchRequest){&call->consumer, grid, launch->components, launch->memories,
                                                      launch->plan.operand_count});
}
