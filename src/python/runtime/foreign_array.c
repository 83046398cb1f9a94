#include "python/runtime/foreign_array.h"

#include "python/runtime/cupy_array.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/runtime/torch_tensor.h"
#include "python/support/errors.h"

void foreign_array_release(ForeignArray *foreign) {
    PyObject *error = PyErr_Occurred() ? take_exception() : NULL; /* A producer's deleter may be Python code. */
    Py_DECREF(foreign->owner);
    Py_DECREF(foreign->dtype);
    if (error) restore_exception(error);
}

/* Returns 1 if the library reuses the array's memory only in the order of `handle`, its current stream; 0; or -1. */
static int is_reused_on_stream(PyObject *object, const ForeignArray *foreign, uintptr_t handle) {
    /* The allocators of host memory, which the CPU device uses too, are not stream-ordered. */
    if (foreign->kind == KL_MEMORY_PINNED || kl_device_describe(foreign->device)->kind != KL_CUDA) return 0;
    switch (foreign->producer.library) {
    case LIBRARY_TORCH: return record_torch_stream(object, foreign->layout.data, foreign->device, handle);
    case LIBRARY_CUPY: return is_allocated_on_cupy_stream(object, handle);
    default: return 0;
    }
}

static int order_with_producer(PyObject *object, ForeignArray *foreign, ConsumerStream *consumer) {
    const ProducerStream *stream;
    if (!foreign->device || !foreign->producer.get_current_stream) return 0;
    if (consumer_add_producer(consumer, foreign->producer.get_current_stream, foreign->device, &stream) < 0) return -1;
    int is_reused = stream && stream->follows_consumer ? is_reused_on_stream(object, foreign, stream->handle) : 0;
    if (is_reused > 0) foreign->reuse_stream = stream->handle;
    return is_reused;
}

int accept_foreign_array(PyObject *object, ForeignArray *foreign, ConsumerStream *consumer) {
    foreign->reuse_stream = 0;
    if ((foreign->producer.library != LIBRARY_TORCH || check_torch_tensor(object, foreign->dtype) == 0) &&
        order_with_producer(object, foreign, consumer) >= 0)
        return 0;
    foreign_array_release(foreign);
    return -1;
}

/* Returns a new reference to an object that keeps both `object` and its present memory alive. */
static PyObject *make_memory_owner(PyObject *object, const ForeignArray *foreign) {
    if (foreign->producer.library == LIBRARY_TORCH) return Py_BuildValue("ON", object, get_torch_storage(object));
    return foreign->owner == object || !foreign->producer.get_current_stream ? Py_NewRef(foreign->owner)
                                                                             : PyTuple_Pack(2, object, foreign->owner);
}

int wrap_foreign_memory(PyObject *object, ForeignArray *foreign) {
    kl_array *layout = &foreign->layout;
    int64_t low, high;
    PyObject *owner =
        check_status(kl_array_extent(layout, &low, &high)) < 0 ? NULL : make_memory_owner(object, foreign);
    if (!owner) return -1;
    if (check_status(kl_memory_wrap(foreign->device, foreign->kind, (void *)((intptr_t)layout->data + low),
                                    (size_t)(high - low), release_python_reference, owner, &layout->memory)) < 0) {
        Py_DECREF(owner);
        return -1;
    }
    kl_memory_set_owner_stream(layout->memory, foreign->reuse_stream);
    return 0;
}

DeviceArray *array_from_foreign(PyObject *object, ForeignArray *foreign, PyObject *stream_object) {
    DeviceArray *array = NULL;
    if (wrap_foreign_memory(object, foreign) == 0) {
        array =
            array_from_layout(&foreign->layout, foreign->dtype, foreign->read_only ? VIEW_READ_ONLY : 0, stream_object);
        kl_memory_release(foreign->layout.memory);
    }
    if (array && foreign->producer.get_current_stream) {
        array->view.flags |= VIEW_IMPORTED;
        array->view.foreign_array = object;
    }
    foreign_array_release(foreign);
    return array;
}
