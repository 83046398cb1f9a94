/* What the NumPy operations of device arrays share.
 *
 * Each operation is a Ufunc, which kernlet.ufunc.operations creates by name at its first use. So it has the arguments,
 * loops, kernel cache and launch of any ufunc, and a warm call runs no Python. An operation that the device cannot run
 * fails with raise_unsupported, and its entry point then lets NumPy compute the result on the host. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/support/arguments.h"
#include "python/ufunc/call.h"
#include "python/ufunc/launch.h"
#include "python/ufunc/ufunc.h"

typedef struct OperationSlot {
    const char *name;
    _Atomic(Ufunc *) ufunc; /* Never released. */
} OperationSlot;

/* Returns a borrowed reference. */
Ufunc *get_operation(OperationSlot *slot);
/* Makes the operation of `slot` that of `call`, and selects its loop for argument `index`, or for none if that is -1.
 */
int select_operation(UfuncCall *call, OperationSlot *slot, int index);
/* Applies an elementwise operation to its inputs. `out`, `dtype` and `stream` may be NULL. */
PyObject *apply_elementwise(Ufunc *operation, PyObject *const *inputs, PyObject *out, PyArray_Descr *dtype,
                            PyObject *stream);

/* Returns a function that calls `function` with host copies of its device arrays, and copies back those that it
 * returns. `function` is a NumPy function, or the name of a method of `array`. New arrays among the results are copied
 * to the device of `array`, unless that is NULL. */
PyObject *get_host_fallback(PyObject *function, PyObject *array);

/* ---- Arguments. These fail with raise_unsupported, so that NumPy accepts the argument or raises its own error. ----
 */

static inline bool is_argument_given(const PyObject *argument) { return argument && argument != Py_None; }
/* Replaces the current exception by that of raise_unsupported, and returns -1. */
int decline_argument(void);
int match_numpy_arguments(const ParameterSpec *spec, FASTCALL_PARAMETERS, PyObject **out_values);
/* Sets `*out_dtype` to a new reference, or to NULL if `object` is not given. */
int parse_dtype(PyObject *object, PyArray_Descr **out_dtype);

/* A C-contiguous array as the three axes around one of its own. */
typedef struct AxisSplit {
    int64_t outer, length, inner;
} AxisSplit;

/* `axis` is an integer, None for the flattened array, or NULL for the last axis. */
int split_at_axis(const ArrayView *view, PyObject *axis, AxisSplit *out_split);

/* ---- Temporaries and launches ---- */

/* Both return a borrowed reference. `size` is 1, 2, 4 or 8. */
PyArray_Descr *get_builtin_dtype(int type_number);
PyArray_Descr *get_unsigned_dtype(int64_t size);
static inline const ArrayView *get_device_view(PyObject *array) { return &((DeviceArray *)array)->view; }
/* Allocates a 1-D device array, and queues a fill with zeros. */
PyObject *allocate_zeros(UfuncCall *call, PyArray_Descr *dtype, int64_t length);
/* Adds the bytes of `array` from element `offset` of `dtype` on, as a C-contiguous array of that dtype and `shape`. */
int launch_add_dense(UfuncLaunch *launch, const ArrayView *array, PyArray_Descr *dtype, int64_t offset, int ndim,
                     const int64_t *shape);
/* Launches `block_count` blocks. The kernel's last parameter is that count. */
int launch_blocks(UfuncLaunch *launch, UfuncCall *call, int64_t block_count);
