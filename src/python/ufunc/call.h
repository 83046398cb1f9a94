/* The state of one ufunc call, from its Python arguments to its results. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/consumer_stream.h"
#include "python/runtime/layout.h"
#include "python/support/arguments.h"
#include "python/ufunc/core_signature.h"
#include "python/ufunc/ufunc.h"

typedef enum CallArgumentKind {
    ARGUMENT_ABSENT,  /* An output that the call allocates. */
    ARGUMENT_LITERAL, /* A Python number. It is weakly typed: it matches any dtype of its own kind or a higher one. */
    ARGUMENT_SCALAR,  /* A NumPy scalar. */
    ARGUMENT_ARRAY,
} CallArgumentKind;

typedef struct CallArgument {
    CallArgumentKind kind;
    PyObject *object;      /* The scalar, or the NumPy array or DeviceArray that `view` describes. */
    PyObject *destination; /* If `object` is a temporary that the kernel writes: the array to copy it to afterwards. */
    ArrayView view;        /* For a scalar, only `dtype` is set. */
} CallArgument;

typedef struct UfuncCall {
    Ufunc *ufunc;
    struct UfuncLoop *loop;
    kl_device *device;
    ConsumerStream consumer;  /* Its stream is NULL if `ufunc->is_on_host`. */
    PyObject *stream_object;  /* NULL for the default stream. */
    PyArray_Descr *dtype;     /* Borrowed. The `dtype` argument of an array operation, or NULL. */
    bool waits_for_arrays;    /* The stream waits for the work that other streams have queued on the arguments. */
    bool has_device_argument; /* If so, allocated outputs are returned as device arrays. */
    int argument_count;
    CallArgument arguments[MAX_ARGUMENTS];
} UfuncCall;

/* The caller must call call_release, even if this fails. */
int call_init(UfuncCall *call, Ufunc *ufunc, PyObject *stream);
/* call_init for an array operation. It runs on the device of the first device array in `operands`. Unless `stream` is
 * given, it runs on that array's stream, after the work that is queued on its arguments. An operand may be NULL. */
int call_init_for_arrays(UfuncCall *call, Ufunc *ufunc, PyObject *const *operands, Py_ssize_t count, PyObject *stream);
/* Returns `result`, a new reference or NULL, unless this fails. */
PyObject *call_release(UfuncCall *call, PyObject *result);
int call_add_input(UfuncCall *call, PyObject *object);
/* If `object` is NULL or None, the output is ARGUMENT_ABSENT. */
int call_add_output(UfuncCall *call, PyObject *object);
/* Replaces the argument's object by `array`, a NumPy array or a DeviceArray. Steals `array`, and fails if it is
 * NULL. */
int argument_set_array(CallArgument *argument, PyObject *array);
/* Returns the Python result for output `index`, after copying a temporary to its `destination`. */
PyObject *call_get_result(UfuncCall *call, int index);
/* Returns a string for error messages, such as "'x' (float32, shape (3, 4))". */
PyObject *call_describe_argument(const UfuncCall *call, int index);

/* Adds the arguments, selects the loop and calls `run`. Returns the only output, a tuple of outputs, or None. `out` is
 * NULL, an array or a tuple of them. */
PyObject *call_run(UfuncCall *call, PyObject *const *args, Py_ssize_t nargs, PyObject *out,
                   int (*run)(UfuncCall *call));
/* call_run from a Python call of `ufunc`, unless an argument overrides it. */
PyObject *call_ufunc(Ufunc *ufunc, FASTCALL_PARAMETERS, int (*run)(UfuncCall *call));
