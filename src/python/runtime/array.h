/* The DeviceNDArray and DeviceRecord types: construction, attributes and method tables. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/layout.h"
#include "python/runtime/stream.h"
#include "python/support/shared_reference.h"

enum { ARRAY_INLINE_DIMS = 4 };

/* A DeviceNDArray or a DeviceRecord. It owns `view.dtype` and `view.memory`, which is never NULL and keeps
 * `view.foreign_array` alive. `view` does not change after initialisation. */
typedef struct DeviceArray {
    PyObject ob_base;
    ArrayView view;
    PyObject *stream;   /* The default for its copies, as the user passed it, or NULL. See array_get_stream_object. */
    PyObject *gpu_data; /* Created on first access. */
    PyObject *attributes, *weak_references;
    bool is_uninitialised; /* `view` is a placeholder until __init__ runs. */
    int64_t inline_dims[2 * ARRAY_INLINE_DIMS];
} DeviceArray;

extern PyTypeObject device_array_type, device_record_type;
extern PyTypeObject device_data_type; /* The base of those two. Every instance is a DeviceArray. */
extern PyTypeObject device_base_type; /* Its base, shared with mapped and managed arrays, so it has no members. */

static inline bool is_exact_device_array(PyObject *object) { return Py_IS_TYPE(object, &device_array_type); }
static inline bool is_device_array(PyObject *object) { return PyObject_TypeCheck(object, &device_data_type); }
static inline kl_device *array_get_device(const DeviceArray *array) {
    return kl_memory_describe(array->view.memory)->device;
}

/* Returns a new reference to `stream_object` if that is given, or else to `array->stream`; NULL if there is neither. */
static inline PyObject *array_get_stream_object(const DeviceArray *array, PyObject *stream_object) {
    return stream_object && stream_is_given(stream_object) ? Py_NewRef(stream_object)
                                                           : load_shared_reference(array, &array->stream);
}
static inline bool array_has_stream(const DeviceArray *array) {
    PyObject *stream_object = array_get_stream_object(array, NULL);
    Py_XDECREF(stream_object);
    return stream_object != NULL;
}

/* Creates an array over `layout`, which must have memory. Only VIEW_READ_ONLY and VIEW_RECORD are read from `flags`. No
 * argument is stolen. */
DeviceArray *array_from_layout(const kl_array *layout, PyArray_Descr *dtype, int flags, PyObject *stream_object);
/* Creates a view that inherits VIEW_READ_ONLY and `foreign_array` from `array`, and also its stream unless
 * `stream_object` is given. */
PyObject *array_create_view(const DeviceArray *array, const kl_array *layout, PyArray_Descr *dtype, int flags,
                            PyObject *stream_object);

/* Call this before passing the array's address to code whose accesses Kernlet cannot track. */
int array_expose(const DeviceArray *array);
PyObject *array_deepcopy(DeviceArray *self, PyObject *memo);

int add_arrays(PyObject *module);
