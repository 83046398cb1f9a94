/* One launch of a framework's operator, with everything fixed but the device, the stream and the arrays' addresses.
 *
 * Operators are functional: the framework passes operands, which do not change, and allocates results, which the plan
 * initialises before the kernel runs. Every array is C-contiguous. The framework keeps both valid in stream order. */
#pragma once

#include "jit/jit_function.h"

typedef enum ArrayRole {
    ROLE_OPERAND,       /* The kernel reads an operand in place. */
    ROLE_COPY,          /* A result that starts as a copy of an operand. */
    ROLE_ZEROED,        /* A result that starts as zeros. */
    ROLE_UNINITIALISED, /* A result that the kernel overwrites. */
    ROLE_UNUSED,        /* The kernel uses only its shape, so it has no memory. */
} ArrayRole;

static inline bool role_has_operand(ArrayRole role) { return role == ROLE_OPERAND || role == ROLE_COPY; }
static inline bool role_has_result(ArrayRole role) { return role != ROLE_OPERAND && role != ROLE_UNUSED; }

typedef struct PlannedArray {
    ArrayRole role;
    int argument_index;
    int component; /* The index of its address. */
    int ndim;
    int64_t element_count;
    size_t size, alignment; /* In bytes. */
} PlannedArray;

typedef struct OperatorPlan { /* Immutable. */
    JitFunction *function;
    kl_launch_shape configuration; /* If the grid is empty, the results are only initialised. */
    bool defers_exceptions;
    LIST(uint64_t) components;
    LIST(PlannedArray) arrays;
    int operand_count, result_count; /* Both are in the order of `arrays`. */
} OperatorPlan;

typedef struct PlanExecution { /* One call of an operator, which runs a plan any number of times. */
    const OperatorPlan *plan;
    kl_stream *stream;
    bool may_raise; /* A kernel that was queued has raise sites. */
} PlanExecution;

/* `handle` is the framework's CUstream, and is ignored on the CPU. Reports an exception that earlier work on the stream
 * has raised already. Call plan_execution_finish even if this fails. */
kl_status plan_execution_begin(PlanExecution *execution, const OperatorPlan *plan, kl_device_kind kind, int ordinal,
                               uintptr_t handle);
/* Compiles a specialisation if it is new, and queues the initialisation of `results` and the kernel. */
kl_status plan_execution_queue(PlanExecution *execution, void *const *operands, void *const *results);
/* Returns `status`, or else the kernel's exception. It waits for the stream on the CPU, where frameworks are
 * synchronous; and on a GPU if the kernel may raise, unless the plan defers exceptions or the stream is capturing. */
kl_status plan_execution_finish(PlanExecution *execution, kl_status status);
