/* A ufunc's loops, and the selection of one by the dtypes of a call. As in NumPy, a loop is the user's function at one
 * combination of types. */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/call.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/ufunc.h"

typedef enum ReductionOrder {
    ORDER_UNKNOWN,
    ORDER_ANY,         /* A reduction may regroup and reorder its operands. */
    ORDER_ASSOCIATIVE, /* It may regroup them, but not reorder them. */
    ORDER_SEQUENTIAL,  /* It must fold them from left to right. */
} ReductionOrder;

enum { MAX_KEY_INPUTS = 3 };

/* What determines the loop of an array operation. */
typedef struct LoopKey {
    PyArray_Descr *dtypes[1 + MAX_KEY_INPUTS]; /* The call's `dtype`, then those of its inputs. Any may be NULL. */
    unsigned weak_mask;                        /* Bit i is set if input i is a Python int, float or complex. */
} LoopKey;

typedef struct UfuncLoop {
    _Atomic(struct UfuncLoop *) next;
    PyObject *object;   /* The kernlet.ufunc.loops.Loop. */
    int argument_count; /* Inputs and outputs. */
    PyArray_Descr *dtypes[MAX_ARGUMENTS];
    char parameter_kinds[MAX_ARGUMENTS + 1]; /* 'v' for a value, 'A' for an array, 'C' for a C-contiguous array. */
    _Atomic(struct KernelCacheEntry *) kernel_cache; /* Entries are never removed, so calls read it without a lock. */
    _Atomic ReductionOrder order;                    /* Determined at its first reduction. */
    LoopKey key;                                     /* Only for an array operation. It owns the dtypes. */
} UfuncLoop;

/* Appends the loop that `object`, a kernlet.ufunc.loops.Loop, describes. */
UfuncLoop *loop_add(Ufunc *ufunc, PyObject *object);
/* Returns the loop for the first `count` of `arguments`. Creates it if necessary, unless the loops are declared. An
 * array operation that has no loop for them fails with raise_unsupported. */
UfuncLoop *loop_select(UfuncCall *call, const CallArgument *arguments, int count);
void loop_free(UfuncLoop *loop);
