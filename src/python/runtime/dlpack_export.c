#include "python/runtime/dlpack_export.h"

#include "python/runtime/array.h"
#include "python/runtime/array_order.h"
#include "python/runtime/dlpack_capsule.h"
#include "python/runtime/dlpack_dtype.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/runtime/transfer.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"

PyObject *array_dlpack_device(DeviceArray *self, PyObject *Py_UNUSED(unused)) {
    DLDevice location = dlpack_get_device(self->view.memory);
    return Py_BuildValue("ii", location.device_type, location.device_id);
}

static void delete_legacy_tensor(DLManagedTensor *legacy) {
    DLManagedTensorVersioned *versioned = legacy->manager_ctx;
    versioned->deleter(versioned);
    free(legacy);
}

static void destroy_capsule(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        DLManagedTensorVersioned *tensor = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
        tensor->deleter(tensor);
    } else if (PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        delete_legacy_tensor(PyCapsule_GetPointer(capsule, LEGACY_CAPSULE));
    }
}

static PyObject *create_legacy_capsule(DLManagedTensorVersioned *tensor) {
    DLManagedTensor *legacy = malloc(sizeof *legacy);
    if (!legacy) return PyErr_NoMemory();
    *legacy = (DLManagedTensor){tensor->dl_tensor, tensor, delete_legacy_tensor};
    PyObject *capsule = PyCapsule_New(legacy, LEGACY_CAPSULE, destroy_capsule);
    if (!capsule) free(legacy);
    return capsule;
}

typedef struct DLPackRequest {
    bool is_versioned, is_copy;
    bool orders_streams;       /* False for stream=-1: the consumer synchronises itself. */
    uintptr_t consumer_handle; /* The consumer's CUstream. */
} DLPackRequest;

static int read_consumer_stream(PyObject *stream_object, DLPackRequest *request) {
    request->orders_streams = true;
    request->consumer_handle = LEGACY_HANDLE;
    if (!stream_object || stream_object == Py_None) return 0;
    if (!PyLong_Check(stream_object)) {
        PyErr_Format(PyExc_TypeError, "DLPack's stream is an integer or None, not %s", Py_TYPE(stream_object)->tp_name);
        return -1;
    }
    request->orders_streams = PyNumber_AsSsize_t(stream_object, NULL) != -1;
    return !request->orders_streams || address_converter(stream_object, &request->consumer_handle) ? 0 : -1;
}

static bool is_consumed_by_host(const DeviceArray *array) {
    return dlpack_get_device(array->view.memory).device_type == kDLCPU;
}

/* `consumer` is NULL if the request orders no streams. */
static kl_status export_tensor(const DeviceArray *array, kl_item_type type, kl_stream *producer, kl_stream *consumer,
                               DLManagedTensorVersioned **out_tensor) {
    if (consumer && is_consumed_by_host(array)) {
        TRY(kl_stream_wait_memory(consumer, array->view.memory));
        TRY(kl_stream_synchronize(consumer));
        consumer = NULL;
    }
    if (consumer && kl_stream_handle(consumer) != kl_stream_handle(producer))
        TRY(kl_stream_wait_stream(consumer, producer));
    kl_array layout;
    view_to_layout(&array->view, &layout);
    return kl_array_to_dlpack(&layout, type, array->view.flags & VIEW_READ_ONLY, consumer, out_tensor);
}

/* A consumer on the host has no stream, so the host waits for `producer`. */
static int open_consumer_stream(ConsumerStream *consumer, const DeviceArray *array, kl_stream *producer,
                                const DLPackRequest *request) {
    consumer_init(consumer, NULL, true);
    if (!request->orders_streams) return 0;
    if (is_consumed_by_host(array))
        consumer->stream = kl_stream_retain(producer);
    else if (check_status(kl_stream_wrap(array_get_device(array), request->consumer_handle, &consumer->stream)) < 0)
        return -1;
    return consumer_add_view(consumer, &array->view);
}

static int check_exportable(const DeviceArray *self, const DLPackRequest *request) {
    const ArrayView *view = &self->view;
    for (int i = 0; view->size && i < view->ndim; i++) {
        if (view->shape[i] == 1 || view->strides[i] % PyDataType_ELSIZE(view->dtype) == 0) continue;
        PyErr_SetString(PyExc_BufferError, "DLPack needs strides that are multiples of the item size");
        return -1;
    }
    if (request->is_versioned || !(view->flags & VIEW_READ_ONLY)) return 0;
    PyErr_SetString(PyExc_BufferError, "a read-only array needs a consumer of DLPack 1.0 or later");
    return -1;
}

static PyObject *export_array(DeviceArray *self, const DLPackRequest *request) {
    kl_item_type type;
    if (dtype_to_item_type(self->view.dtype, &type) < 0 || check_exportable(self, request) < 0) return NULL;
    kl_stream *producer = resolve_export_stream(self);
    if (!producer) return NULL;
    ConsumerStream consumer;
    DLManagedTensorVersioned *tensor = NULL;
    int result = open_consumer_stream(&consumer, self, producer, request);
    if (result == 0) result = WITHOUT_GIL(export_tensor(self, type, producer, consumer.stream, &tensor));
    consumer_close(&consumer, result); /* It cannot fail for a named stream. */
    kl_stream_release(producer);
    if (result < 0) return NULL;
    if (request->is_copy) tensor->flags |= DLPACK_IS_COPIED;
    PyObject *capsule = request->is_versioned ? PyCapsule_New(tensor, VERSIONED_CAPSULE, destroy_capsule)
                                              : create_legacy_capsule(tensor);
    if (!capsule) tensor->deleter(tensor);
    return capsule;
}

static PyObject *export_to_host(DeviceArray *self, PyObject *max_version) {
    PyObject *host = array_copy_to_host(self, NULL, 0, NULL);
    PyObject *names = host ? Py_BuildValue("(s)", "max_version") : NULL;
    PyObject *method = names ? PyObject_GetAttrString(host, "__dlpack__") : NULL;
    PyObject *capsule = method ? PyObject_Vectorcall(method, &max_version, 0, names) : NULL;
    if (capsule && PyCapsule_IsValid(capsule, VERSIONED_CAPSULE))
        ((DLManagedTensorVersioned *)PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE))->flags |= DLPACK_IS_COPIED;
    Py_XDECREF(method);
    Py_XDECREF(names);
    Py_XDECREF(host);
    return capsule;
}

PyObject *array_dlpack(DeviceArray *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"__dlpack__", 0, {"stream", "max_version", "dl_device", "copy"}};
    PyObject *values[4];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    PyObject *max_version = values[1] ? values[1] : Py_None, *dl_device = values[2] ? values[2] : Py_None;
    int major = 0, minor;
    if (max_version != Py_None && !PyArg_Parse(max_version, "(ii)", &major, &minor)) return NULL;
    bool has_copy_argument = values[3] && values[3] != Py_None;
    int is_copy = has_copy_argument ? PyObject_IsTrue(values[3]) : 0;
    if (is_copy < 0) return NULL;
    DLDevice actual = dlpack_get_device(self->view.memory), requested = actual;
    if (dl_device != Py_None && !PyArg_Parse(dl_device, "(ii)", &requested.device_type, &requested.device_id))
        return NULL;
    if (requested.device_type != actual.device_type || requested.device_id != actual.device_id) {
        if (requested.device_type == kDLCPU && (is_copy || !has_copy_argument))
            return export_to_host(self, max_version);
        return PyErr_Format(PyExc_BufferError, "the array is on DLPack device (%d, %d), not %R", actual.device_type,
                            actual.device_id, dl_device);
    }
    DLPackRequest request = {.is_versioned = major >= DLPACK_MAJOR, .is_copy = is_copy};
    if (read_consumer_stream(values[0], &request) < 0) return NULL;
    if (!request.is_copy) return export_array(self, &request);
    PyObject *copy = array_deepcopy(self, NULL);
    PyObject *capsule = copy ? export_array((DeviceArray *)copy, &request) : NULL;
    Py_XDECREF(copy);
    return capsule;
}
