/* The DeviceNDArray methods for indexing. This file has NumPy's basic indexing: integers, slices, None, Ellipsis and
 * field names. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"

/* Indexing by integer arrays and masks. That needs kernels, so python/operations sets these. */
typedef struct AdvancedIndexing {
    bool (*is_index_array)(PyObject *key);
    PyObject *(*get_item)(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *stream_object);
    int (*set_item)(DeviceArray *self, PyObject *const *keys, Py_ssize_t count, PyObject *value,
                    PyObject *stream_object);
} AdvancedIndexing;
extern AdvancedIndexing advanced_indexing;

/* Applies the basic indices `keys` to `view`. */
int select_layout(const ArrayView *view, PyObject *const *keys, Py_ssize_t count, kl_array *out_layout);
/* Converts the right side of an assignment to `dtype`. The caller releases `out_operand->owner`. */
int describe_assigned_value(PyObject *value, PyArray_Descr *dtype, ConsumerStream *consumer, PyObject *stream_object,
                            ArrayCopyOperand *out_operand);
/* Checks that `source` can be assigned to the shape of `target`, and drops its surplus leading axes. */
int check_broadcast(kl_array *source, const kl_array *target);

PyObject *array_subscript(DeviceArray *self, PyObject *key);
int array_assign_subscript(DeviceArray *self, PyObject *key, PyObject *value);
PyObject *array_getitem(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_setitem(DeviceArray *self, FASTCALL_PARAMETERS);
PyObject *array_fill(DeviceArray *self, FASTCALL_PARAMETERS);
