#include "python/ufunc/kernel_cache.h"

#include "python/resolver/scope.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/loops.h"

#include <stddef.h>

typedef struct KernelCacheEntry {
    struct KernelCacheEntry *next;
    Overload *overload;
    size_t plan_size;
    char plan[];
} KernelCacheEntry;

typedef struct PlanParameterTypes {
    Arena arena;
    const KernelPlan *plan;
    int count;
    const Type *types[MAX_ARGUMENTS + KL_MAX_DIMS + 1];
} PlanParameterTypes;

static void collect_parameter_types(void *context) {
    PlanParameterTypes *parameters = context;
    for (const PlanOperand *operand = parameters->plan->operands; parameters->count < parameters->plan->operand_count;
         operand++) {
        Type array = {TYPE_ARRAY, operand->element, .ndim = operand->ndim, .layout = (char)operand->layout,
                      .is_readonly = operand->is_read_only};
        parameters->types[parameters->count++] =
            operand->access == ACCESS_VALUE ? operand->element : type_intern(&parameters->arena, &array);
    }
    parameters->types[parameters->count++] = type_int32;
    for (int axis = 1; axis < parameters->plan->ndim; axis++)
        parameters->types[parameters->count++] =
            get_homogeneous_tuple_type(&parameters->arena, type_uint32, DIVISOR_COMPONENTS);
}

static PyObject *make_dispatcher(const UfuncLoop *loop, const KernelPlan *plan) {
    PyObject *operands = PyTuple_New(plan->operand_count);
    for (int i = 0; operands && i < plan->operand_count; i++) {
        const PlanOperand *operand = &plan->operands[i];
        PyObject *item = Py_BuildValue("CIi", operand->access, operand->axis_mask, operand->ndim);
        if (item) PyTuple_SET_ITEM(operands, i, item);
        if (!item) Py_CLEAR(operands);
    }
    if (!operands) return NULL;
    return PyObject_CallMethod(loop->object, "make_kernel", "siiiiN", plan->template, plan->ndim, plan->width,
                               plan->block_size, plan->group_size, operands);
}

static Overload *make_overload(const UfuncLoop *loop, const KernelPlan *plan) {
    PlanParameterTypes parameters = {.plan = plan};
    PyObject *dispatcher = arena_try_or_raise(&parameters.arena, collect_parameter_types, &parameters) < 0
                               ? NULL
                               : make_dispatcher(loop, plan);
    Overload *overload = dispatcher ? dispatcher_get_overload(dispatcher, parameters.count, parameters.types) : NULL;
    Py_XDECREF(dispatcher);
    arena_free(&parameters.arena);
    return overload;
}

Overload *kernel_cache_get(UfuncLoop *loop, const KernelPlan *plan) {
    size_t size = offsetof(KernelPlan, operands) + sizeof(PlanOperand) * (size_t)plan->operand_count;
    for (const KernelCacheEntry *entry = loop->kernel_cache; entry; entry = entry->next)
        if (entry->plan_size == size && !memcmp(entry->plan, plan, size)) return entry->overload;
    Overload *overload = make_overload(loop, plan);
    KernelCacheEntry *entry = overload ? PyMem_Malloc(sizeof *entry + size) : NULL;
    if (!entry) {
        if (overload) PyErr_NoMemory();
        Py_XDECREF(overload);
        return NULL;
    }
    *entry = (KernelCacheEntry){loop->kernel_cache, overload, size};
    memcpy(entry->plan, plan, size);
    while (!atomic_compare_exchange_weak(&loop->kernel_cache, &entry->next, entry)) continue;
    return overload;
}

void kernel_cache_free(KernelCacheEntry *kernel_cache) {
    for (KernelCacheEntry *entry; (entry = kernel_cache);) {
        kernel_cache = entry->next;
        Py_DECREF(entry->overload);
        PyMem_Free(entry);
    }
}

int kernel_cache_traverse(const KernelCacheEntry *kernel_cache, visitproc visit, void *arg) {
    for (; kernel_cache; kernel_cache = kernel_cache->next) Py_VISIT(kernel_cache->overload);
    return 0;
}
