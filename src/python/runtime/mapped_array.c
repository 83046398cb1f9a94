#include "python/runtime/mapped_array.h"

#include "python/runtime/array.h"
#include "python/runtime/layout.h"

bool translate_mapped_layout(kl_array *layout) {
    int64_t low, high;
    kl_status status = kl_array_extent(layout, &low, &high);
    kl_memory *memory = status || low == high ? NULL : kl_memory_find((char *)layout->data + low, (size_t)(high - low));
    kl_status_free(status);
    if (!memory) return false;
    const kl_memory_info *info = kl_memory_describe(memory);
    layout->memory = memory;
    layout->data = (char *)info->address + ((char *)layout->data - (char *)info->host_address);
    return true;
}

int import_mapped_array(PyObject *object, DeviceArray **out_array) {
    kl_array layout;
    PyArray_Descr *dtype;
    int flags, found = PyObject_TypeCheck(object, &device_base_type)
                           ? describe_host_array(object, &layout, &dtype, &flags)
                           : 0;
    if (found <= 0 || !translate_mapped_layout(&layout)) return found < 0 ? -1 : 0;
    *out_array = array_from_layout(&layout, dtype, flags, NULL);
    kl_memory_release(layout.memory);
    return *out_array ? 1 : -1;
}

bool is_mapped_array(PyObject *object) {
    DeviceArray *array;
    int found = import_mapped_array(object, &array);
    if (found > 0) Py_DECREF(array);
    if (found < 0) PyErr_Clear(); /* The caller's host array path raises the same exception. */
    return found > 0;
}
