#include "python/runtime/stream.h"

#include "python/runtime/gil.h"
#include "python/runtime/handle.h"
#include "python/runtime/startup.h"
#include "python/runtime/stream_callback.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"

#include <structmember.h>

static PyTypeObject *stream_type; /* A heap type, so that its methods can be patched, as in Numba. */
static PyObject *protocol_name, *torch_name, *cupy_name, *synchronize_name;

/* ---- Converting `stream` arguments ---- */

bool stream_is_given(PyObject *stream_object) {
    return stream_object && stream_object != Py_None &&
           !(PyLong_Check(stream_object) && PyObject_Not(stream_object) == 1);
}

static int call_stream_protocol(PyObject *method, void **out_handle) {
    PyObject *pair = PyCallable_Check(method) ? PyObject_CallNoArgs(method) : Py_NewRef(method);
    if (!pair) return -1;
    int version = -1;
    bool is_valid = PyTuple_Check(pair) && PyArg_ParseTuple(pair, "iO&", &version, address_converter, out_handle);
    if (!is_valid || version != 0) {
        PyErr_Clear();
        PyErr_Format(PyExc_TypeError, "__cuda_stream__ must return (0, handle), not %R", pair);
    }
    Py_DECREF(pair);
    return is_valid && version == 0 ? 0 : -1;
}

static int get_foreign_handle(PyObject *stream_object, void **out_handle) {
    PyObject *value;
    int found = get_optional_attribute(stream_object, protocol_name, &value), result = -1;
    if (found > 0) {
        result = call_stream_protocol(value, out_handle);
    } else if (found == 0) {
        found = get_optional_attribute(stream_object, torch_name, &value);
        /* Check the class name, because CuPy's memory pointers and events also have `ptr`. */
        if (found == 0 && strstr(Py_TYPE(stream_object)->tp_name, "Stream"))
            found = get_optional_attribute(stream_object, cupy_name, &value);
        if (found > 0) result = address_converter(value, out_handle) ? 0 : -1;
    }
    if (found == 0)
        PyErr_Format(PyExc_TypeError, "Expected a Stream object or 0, got %s%s", Py_TYPE(stream_object)->tp_name,
                     PyLong_Check(stream_object) ? "; cuda.external_stream(handle) makes a Stream of a handle" : "");
    Py_XDECREF(value);
    return result;
}

kl_stream *stream_from_object(PyObject *stream_object, kl_device *device) {
    if (!stream_is_given(stream_object)) return kl_device_stream(device, KL_STREAM_DEFAULT);
    if (PyObject_TypeCheck(stream_object, stream_type)) {
        StreamObject *object = (StreamObject *)stream_object;
        bool is_builtin = object->handle <= PER_THREAD_HANDLE;
        if (!is_builtin || kl_stream_device(object->stream) == device) return kl_stream_retain(object->stream);
        /* As in CUDA, a built-in stream handle refers to that stream of the device in use. */
        return kl_device_stream(device, (kl_builtin_stream)object->handle);
    }
    void *handle;
    kl_stream *wrapped;
    if (get_foreign_handle(stream_object, &handle) < 0) return NULL;
    return WITHOUT_GIL(kl_stream_wrap(device, (uintptr_t)handle, &wrapped)) < 0 ? NULL : wrapped;
}

kl_stream *resolve_stream(PyObject *stream_object) {
    kl_device *device = get_current_device();
    return device ? stream_from_object(stream_object, device) : NULL;
}

/* ---- The type ---- */

/* Steals `stream`. */
static PyObject *create_stream_object(kl_stream *stream, uintptr_t handle, bool is_external) {
    StreamObject *self = (StreamObject *)stream_type->tp_alloc(stream_type, 0);
    if (!self) {
        kl_stream_release(stream);
        return NULL;
    }
    self->stream = stream;
    self->handle = handle;
    self->is_external = is_external;
    return (PyObject *)self;
}

PyObject *create_external_stream(kl_device *device, uintptr_t handle) {
    kl_stream *stream;
    return WITHOUT_GIL(kl_stream_wrap(device, handle, &stream)) < 0 ? NULL : create_stream_object(stream, handle, true);
}

static PyObject *get_builtin_stream(kl_device *device, kl_builtin_stream builtin) {
    static_assert((int)KL_STREAM_LEGACY == LEGACY_HANDLE && (int)KL_STREAM_PER_THREAD == PER_THREAD_HANDLE,
                  "a built-in stream's number is its handle");
    return device ? create_stream_object(kl_device_stream(device, builtin), builtin, false) : NULL;
}

PyObject *get_default_stream(kl_device *device) { return get_builtin_stream(device, KL_STREAM_DEFAULT); }

int synchronize_and_decref(PyObject *stream_object) {
    PyObject *result = stream_object ? PyObject_CallMethodNoArgs(stream_object, synchronize_name) : NULL;
    Py_XDECREF(stream_object);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static PyObject *stream_new(PyTypeObject *Py_UNUSED(type), PyObject *args, PyObject *keywords) {
    return call_python("kernlet.cuda.cudadrv.driver", "construct_stream", "(OO)", args, keywords ? keywords : Py_None);
}

static int stream_traverse(StreamObject *self, visitproc visit, void *arg) {
    Py_VISIT(self->attributes);
    Py_VISIT(Py_TYPE(self));
    return 0;
}

static void stream_dealloc(StreamObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    Py_XDECREF(self->attributes);
    kl_stream_release(self->stream);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *stream_repr(StreamObject *self) {
    static const char *const builtins[] = {"Default", "Legacy default", "Per-thread default"};
    if (self->handle <= PER_THREAD_HANDLE) return PyUnicode_FromFormat("<%s CUDA stream>", builtins[self->handle]);
    return PyUnicode_FromFormat("<%sCUDA stream %zu>", self->is_external ? "External " : "", (size_t)self->handle);
}

static PyObject *stream_to_int(StreamObject *self) { return PyLong_FromSize_t(self->handle); }

static PyObject *stream_get_handle(StreamObject *self, void *Py_UNUSED(closure)) { return create_handle(self->handle); }

static PyObject *stream_get_protocol_tuple(StreamObject *self, PyObject *Py_UNUSED(unused)) {
    /* Another library would interpret 0 as the legacy stream. */
    bool is_per_thread = kl_stream_handle(self->stream) == PER_THREAD_HANDLE;
    return Py_BuildValue("iK", 0, (unsigned long long)(is_per_thread ? PER_THREAD_HANDLE : self->handle));
}

static PyObject *stream_synchronize(StreamObject *self, PyObject *Py_UNUSED(unused)) {
    return result_to_none(WITHOUT_GIL(kl_stream_synchronize(self->stream)));
}

static PyObject *stream_query(StreamObject *self, PyObject *Py_UNUSED(unused)) {
    bool is_done;
    return WITHOUT_GIL(kl_stream_query(self->stream, &is_done)) < 0 ? NULL : PyBool_FromLong(is_done);
}

static PyObject *stream_auto_synchronize(StreamObject *self, PyObject *Py_UNUSED(unused)) {
    return call_python("kernlet.cuda.cudadrv.driver", "auto_synchronize", "(O)", self);
}

static PyMethodDef stream_methods[] = {
    {"synchronize", (PyCFunction)stream_synchronize, METH_NOARGS,
     "synchronize($self, /)\n--\n\nWaits for the stream's work, and raises what a kernel in it raised."},
    {"query", (PyCFunction)stream_query, METH_NOARGS,
     "query($self, /)\n--\n\nWhether all of the stream's work has completed."},
    {"auto_synchronize", (PyCFunction)stream_auto_synchronize, METH_NOARGS,
     "auto_synchronize($self, /)\n--\n\nA context manager that yields the stream, and synchronises it on exit."},
    {"add_callback", FASTCALL(stream_add_callback),
     "add_callback($self, /, callback, arg=None)\n--\n\n"
     "Queues a call of callback(stream, status, arg) on another thread. Later work on the stream waits for it.\n\n"
     "The status is 0 unless earlier work failed. The callback must not use the device."},
    {"async_done", (PyCFunction)stream_async_done, METH_NOARGS,
     "async_done($self, /)\n--\n\nA future of the running loop that resolves to this stream when its queued work "
     "completes."},
    {"__cuda_stream__", (PyCFunction)stream_get_protocol_tuple, METH_NOARGS,
     "The stream protocol's version and handle."},
    {NULL},
};

static PyMemberDef stream_members[] = {
    {"external", T_BOOL, offsetof(StreamObject, is_external), READONLY, "Whether another library created the stream."},
    {"__dictoffset__", T_PYSSIZET, offsetof(StreamObject, attributes), READONLY},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(StreamObject, weak_references), READONLY},
    {NULL},
};

static PyGetSetDef stream_getset[] = {{"handle", (getter)stream_get_handle, NULL, "The CUstream."}, {NULL}};

static PyType_Slot stream_slots[] = {
    {Py_tp_doc, "Stream(handle, finalizer=None, external=False)\n--\n\nA queue of work that runs in order. "
                "cuda.stream() creates one, and the constructor borrows a CUstream."},
    {Py_tp_new, stream_new},
    {Py_tp_dealloc, stream_dealloc},
    {Py_tp_traverse, stream_traverse},
    {Py_tp_repr, stream_repr},
    {Py_nb_int, stream_to_int},
    {Py_tp_methods, stream_methods},
    {Py_tp_members, stream_members},
    {Py_tp_getset, stream_getset},
    {0},
};

static PyType_Spec stream_spec = {
    "kernlet.cuda.cudadrv.driver.Stream",
    .basicsize = sizeof(StreamObject),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
    .slots = stream_slots,
};

/* ---- Functions ---- */

static PyObject *create_stream(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    kl_device *device = get_current_device();
    kl_stream *stream;
    if (!device || WITHOUT_GIL(kl_stream_create(device, &stream)) < 0) return NULL;
    return create_stream_object(stream, kl_stream_handle(stream), false);
}

static PyObject *get_current_default_stream(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    return get_default_stream(get_current_device());
}

static PyObject *get_legacy_stream(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    return get_builtin_stream(get_current_device(), KL_STREAM_LEGACY);
}

static PyObject *get_per_thread_stream(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(unused)) {
    return get_builtin_stream(get_current_device(), KL_STREAM_PER_THREAD);
}

static PyObject *wrap_stream(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"external_stream", 1, {"ptr"}};
    PyObject *pointer;
    void *handle;
    if (match_arguments(&parameters, args, nargs, kwnames, &pointer) < 0) return NULL;
    if (!PyLong_Check(pointer)) return PyErr_Format(PyExc_TypeError, "ptr for external stream must be an int");
    kl_device *device = address_converter(pointer, &handle) ? get_current_device() : NULL;
    return device ? create_external_stream(device, (uintptr_t)handle) : NULL;
}

static PyMethodDef functions[] = {
    {"stream", create_stream, METH_NOARGS, "stream($module, /)\n--\n\nA new stream on the current device."},
    {"default_stream", get_current_default_stream, METH_NOARGS,
     "default_stream($module, /)\n--\n\nThe legacy stream, or under CUDA_PER_THREAD_DEFAULT_STREAM the per-thread "
     "one."},
    {"legacy_default_stream", get_legacy_stream, METH_NOARGS,
     "legacy_default_stream($module, /)\n--\n\nThe stream that implicitly synchronises with every stream that Kernlet "
     "creates."},
    {"per_thread_default_stream", get_per_thread_stream, METH_NOARGS,
     "per_thread_default_stream($module, /)\n--\n\nThe calling thread's own default stream."},
    {"external_stream", FASTCALL(wrap_stream),
     "external_stream($module, /, ptr)\n--\n\nA Stream for another library's CUstream, which must outlive its use."},
    {NULL},
};

int add_streams(PyObject *module) {
    protocol_name = PyUnicode_InternFromString("__cuda_stream__");
    torch_name = PyUnicode_InternFromString("cuda_stream");
    cupy_name = PyUnicode_InternFromString("ptr");
    synchronize_name = PyUnicode_InternFromString("synchronize");
    if (!protocol_name || !torch_name || !cupy_name || !synchronize_name) return -1;
    stream_type = (PyTypeObject *)PyType_FromSpec(&stream_spec);
    if (!stream_type || PyModule_AddType(module, stream_type) < 0) return -1;
    return PyModule_AddFunctions(module, functions);
}
