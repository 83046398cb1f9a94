#include "python/runtime/dlpack_import.h"

#include "python/runtime/cuda_array_interface.h"
#include "python/runtime/cupy_array.h"
#include "python/runtime/dlpack_capsule.h"
#include "python/runtime/dlpack_dtype.h"
#include "python/runtime/foreign_array.h"
#include "python/runtime/gil.h"
#include "python/runtime/producer.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/errors.h"

static PyObject *method_name, *interface_name, *max_version, *versioned_keywords, *legacy_keywords;

static int resolve_device(DLDevice location, kl_device *device, ForeignArray *out_foreign) {
    const kl_device_info *info = kl_device_describe(device);
    out_foreign->device = device;
    out_foreign->kind = KL_MEMORY_DEVICE;
    switch (location.device_type) {
    case kDLCPU: out_foreign->device = NULL; return 0;
    case kDLCUDAHost: out_foreign->kind = KL_MEMORY_PINNED; return 0;
    case kDLCUDAManaged: out_foreign->kind = KL_MEMORY_MANAGED; return 0;
    case kDLCUDA:
        if (info->kind == KL_CUDA && info->ordinal == location.device_id) return 0;
        return WITHOUT_GIL(kl_device_get(KL_CUDA, location.device_id, &out_foreign->device));
    default:
        PyErr_Format(PyExc_BufferError, "DLPack's device type %d is not one of CUDA's", location.device_type);
        return -1;
    }
}

static int describe_tensor(const DLTensor *tensor, kl_device *device, ForeignArray *out_foreign) {
    out_foreign->dtype = dtype_from_item_type(tensor->dtype);
    if (!out_foreign->dtype) return -1;
    if (check_status(dlpack_get_layout(tensor, &out_foreign->layout)) == 0 &&
        resolve_device(tensor->device, device, out_foreign) == 0)
        return 0;
    Py_DECREF(out_foreign->dtype);
    return -1;
}

/* Describes `object` with no call into Python. Returns 1, 0 if its library has no way to, or -1. */
static int describe_directly(PyObject *object, kl_device *device, ForeignArray *foreign) {
    if (foreign->producer.describe) {
        DLTensor tensor;
        if (foreign->producer.describe(object, &tensor) < 0 || describe_tensor(&tensor, device, foreign) < 0) return -1;
    } else {
        int found = foreign->producer.library == LIBRARY_CUPY
                        ? describe_cupy_array(object, device, &foreign->layout, &foreign->dtype)
                        : 0;
        if (found <= 0) return found;
        Py_INCREF(foreign->dtype);
        foreign->device = device;
        foreign->kind = KL_MEMORY_DEVICE;
    }
    foreign->owner = Py_NewRef(object);
    return 1;
}

/* ---- Import through a capsule ---- */

/* Chooses the stream that __dlpack__ makes wait for the producer's work. It is the legacy stream if `stream` cannot be:
 * JAX would take -1, which requests no wait, for a handle, and a wait for its work would invalidate a capture. */
static int choose_waiting_stream(kl_device *device, kl_stream *stream, kl_stream **out_stream) {
    *out_stream = kl_device_stream(device, KL_STREAM_LEGACY);
    if (!stream || kl_graph_is_recording() || kl_stream_handle(stream) == LEGACY_HANDLE) return 0;
    bool is_capturing;
    if (WITHOUT_GIL(kl_stream_is_capturing(stream, &is_capturing)) < 0) return -1;
    if (!is_capturing) *out_stream = stream;
    return 0;
}

static PyObject *request_capsule(PyObject *object, PyObject *stream_object) {
    PyObject *arguments[] = {object, stream_object, max_version};
    PyObject *capsule = PyObject_VectorcallMethod(method_name, arguments, 1, versioned_keywords);
    if (capsule || !PyErr_ExceptionMatches(PyExc_TypeError)) return capsule;
    PyErr_Clear(); /* Producers older than DLPack 1.0 do not accept max_version. */
    return PyObject_VectorcallMethod(method_name, arguments, 1, legacy_keywords);
}

/* A producer of host memory rejects a stream. Calling __dlpack_device__ only after a failure keeps the common case
 * fast. */
static PyObject *retry_if_on_host(PyObject *object) {
    PyObject *error = take_exception();
    PyObject *location = PyObject_CallMethod(object, "__dlpack_device__", NULL);
    int type = 0, ordinal;
    if (!location || !PyArg_Parse(location, "(ii)", &type, &ordinal)) PyErr_Clear();
    Py_XDECREF(location);
    bool is_on_host = type == kDLCPU || type == kDLCUDAHost;
    if (!is_on_host) restore_exception(Py_NewRef(error));
    Py_DECREF(error);
    return is_on_host ? request_capsule(object, Py_None) : NULL;
}

/* A legacy capsule has no read-only flag, which JAX arrays need, so read it from the CUDA Array Interface. */
static int query_read_only(PyObject *object, ForeignArray *foreign) {
    if (!foreign->device || !_PyType_Lookup(Py_TYPE(object), interface_name)) return 0;
    ForeignArray other;
    int found = describe_by_array_interface(object, NULL, &other);
    if (found < 0 && !PyErr_ExceptionMatches(PyExc_Exception)) return -1;
    PyErr_Clear();
    if (found <= 0) return 0;
    foreign->read_only = other.read_only;
    foreign_array_release(&other);
    return 0;
}

static int describe_capsule(PyObject *capsule, PyObject *object, kl_device *device, ForeignArray *out_foreign) {
    const uint64_t read_only_flags = DLPACK_READ_ONLY | DLPACK_IS_COPIED; /* A write to a copy would be lost. */
    if (PyCapsule_IsValid(capsule, VERSIONED_CAPSULE)) {
        const DLManagedTensorVersioned *managed = PyCapsule_GetPointer(capsule, VERSIONED_CAPSULE);
        out_foreign->read_only = managed->version.major == DLPACK_MAJOR && (managed->flags & read_only_flags);
        if (managed->version.major == DLPACK_MAJOR) return describe_tensor(&managed->dl_tensor, device, out_foreign);
        PyErr_Format(PyExc_BufferError, "DLPack version %u is not supported", managed->version.major);
        return -1;
    }
    if (!PyCapsule_IsValid(capsule, LEGACY_CAPSULE)) {
        PyErr_Format(PyExc_BufferError, "__dlpack__ returned %R, which is not an unused DLPack capsule", capsule);
        return -1;
    }
    const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, LEGACY_CAPSULE);
    if (describe_tensor(&managed->dl_tensor, device, out_foreign) < 0) return -1;
    if (query_read_only(object, out_foreign) == 0) return 0;
    Py_DECREF(out_foreign->dtype);
    return -1;
}

/* The capsule is not renamed as consumed. It remains the tensor's owner, so the deleter runs with the GIL held. */
static int describe_by_capsule(PyObject *object, kl_device *device, kl_stream *stream, ForeignArray *out_foreign) {
    bool is_on_gpu = kl_device_describe(device)->kind == KL_CUDA;
    kl_stream *waiting_stream = NULL; /* Stays NULL if accept_foreign_array orders the streams. */
    if (is_on_gpu && !out_foreign->producer.get_current_stream &&
        choose_waiting_stream(device, stream, &waiting_stream) < 0)
        return -1;
    PyObject *stream_object = waiting_stream ? PyLong_FromSize_t(kl_stream_handle(waiting_stream))
                              : is_on_gpu    ? PyLong_FromLong(-1)
                                             : Py_NewRef(Py_None);
    if (!stream_object) return -1;
    out_foreign->owner = request_capsule(object, stream_object);
    if (!out_foreign->owner && stream_object != Py_None && PyErr_ExceptionMatches(PyExc_Exception))
        out_foreign->owner = retry_if_on_host(object);
    Py_DECREF(stream_object);
    if (!out_foreign->owner) return -1;
    bool must_wait = stream && waiting_stream && kl_stream_handle(stream) != kl_stream_handle(waiting_stream);
    if ((!must_wait || WITHOUT_GIL(kl_stream_wait_stream(stream, waiting_stream)) == 0) &&
        describe_capsule(out_foreign->owner, object, device, out_foreign) == 0)
        return 0;
    PyObject *error = take_exception(); /* The producer's deleter may be Python code. */
    Py_DECREF(out_foreign->owner);
    restore_exception(error);
    return -1;
}

int describe_by_dlpack(PyObject *object, kl_stream *stream, ForeignArray *foreign) {
    bool is_known = foreign->producer.describe || foreign->producer.library != LIBRARY_OTHER;
    if (!is_known && !_PyType_Lookup(Py_TYPE(object), method_name)) return 0;
    kl_device *device = stream ? kl_stream_device(stream) : get_current_device();
    if (!device) return -1;
    foreign->read_only = false;
    int found = describe_directly(object, device, foreign);
    if (found) return found;
    return describe_by_capsule(object, device, stream, foreign) < 0 ? -1 : 1;
}

static PyObject *import_tensor(PyObject *object, ConsumerStream *consumer, PyObject *stream_object) {
    ForeignArray foreign = {0};
    /* Do not use the exchange table: its DLTensor is only borrowed, and the new array outlives this call. */
    if (!_PyType_Lookup(Py_TYPE(object), method_name))
        return PyErr_Format(PyExc_TypeError, "%s has no __dlpack__", Py_TYPE(object)->tp_name);
    kl_device *device = kl_stream_device(consumer->stream);
    if (find_producer(object, &foreign.producer) < 0 ||
        describe_by_capsule(object, device, consumer->stream, &foreign) < 0)
        return NULL;
    if (!foreign.device && kl_device_describe(device)->kind == KL_CPU) foreign.device = device;
    if (!foreign.device) {
        foreign_array_release(&foreign);
        return PyErr_Format(PyExc_BufferError, "the array is in host memory; cuda.to_device copies it to the GPU");
    }
    if (accept_foreign_array(object, &foreign, consumer) < 0) return NULL;
    return (PyObject *)array_from_foreign(object, &foreign, stream_object);
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"from_dlpack", 1, {"obj", "stream"}};
    PyObject *values[2];
    kl_device *device = match_arguments(&parameters, args, nargs, kwnames, values) < 0 ? NULL : get_current_device();
    if (!device) return NULL;
    ConsumerStream consumer;
    int result = consumer_open(&consumer, values[1], device);
    return consumer_close_with_object(&consumer, result < 0 ? NULL : import_tensor(values[0], &consumer, values[1]));
}

static PyMethodDef functions[] = {
    {"from_dlpack", FASTCALL(from_dlpack),
     "from_dlpack($module, /, obj, stream=0)\n--\n\n"
     "A device array that shares the memory of any object with __dlpack__, and keeps it alive.\n\n"
     "`stream`, or the default stream, is ordered after the producer's work, and the host does not wait."},
    {NULL},
};

int add_dlpack(PyObject *module) {
    if (init_producer_names() < 0) return -1;
    method_name = PyUnicode_InternFromString("__dlpack__");
    interface_name = PyUnicode_InternFromString("__cuda_array_interface__");

    max_version = Py_BuildValue("(ii)", DLPACK_MAJOR, DLPACK_MINOR);
    versioned_keywords =
        Py_BuildValue("(NN)", PyUnicode_InternFromString("stream"), PyUnicode_InternFromString("max_version"));
    legacy_keywords = versioned_keywords ? PyTuple_GetSlice(versioned_keywords, 0, 1) : NULL;
    return PyErr_Occurred() ? -1 : PyModule_AddFunctions(module, functions);
}
