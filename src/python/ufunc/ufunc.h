/* The type kernlet._core.Ufunc, the base of the ufunc, gufunc and reduction classes in kernlet.ufunc.
 *
 * A call collects its arguments (call.c), selects a loop by their dtypes (loops.c), makes them accessible to the kernel
 * (staging.c), broadcasts them into one iteration space (iteration_space.c), and chooses a kernel template that suits
 * the strides (elementwise.c, gufunc.c, reduce.c). The templates, in kernlet/ufunc/, generate a kernel for each
 * KernelPlan on its first use (kernel_cache.c). */
#pragma once

#include "python/support/python_api.h"

#include "python/ufunc/core_signature.h"

#include <stdatomic.h>

typedef struct Ufunc {
    PyObject ob_base;
    vectorcallfunc vectorcall;
    PyObject *name, *parameter_names;
    PyObject *identity; /* The result of reducing an empty array, or None. */
    int input_count;
    bool is_on_host;          /* It runs on the CPU device, directly on NumPy's memory. */
    bool is_reorderable;      /* The user allows a reduction to combine elements in any order. */
    bool has_declared_loops;  /* The user listed its signatures. Otherwise calls add loops as needed. */
    bool is_array_operation;  /* It implements an operation of device arrays, so NumPy's rules choose its loops. */
    uint32_t writable_inputs; /* Bit i is set if a gufunc's function may write input i. */
    atomic_bool has_warned_of_small_grid;
    CoreSignature *core;               /* NULL unless it is a gufunc. */
    _Atomic(struct UfuncLoop *) loops; /* Append-only, so calls read it without a lock. */
} Ufunc;

int add_ufuncs(PyObject *module);
