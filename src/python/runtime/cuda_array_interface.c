#include "python/runtime/cuda_array_interface.h"

#include "python/runtime/array.h"
#include "python/runtime/array_order.h"
#include "python/runtime/foreign_array.h"
#include "python/runtime/gil.h"
#include "python/runtime/layout.h"
#include "python/runtime/producer.h"
#include "python/runtime/startup.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/support/settings.h"
#include "python/support/shared_reference.h"
#include "runtime/core/memory_order.h"

enum { MAX_VERSION = 3 };

#define KEYS(X) X(version) X(shape) X(strides) X(typestr) X(descr) X(data) X(mask) X(stream)
#define AS_ENUM(name) KEY_##name,
#define AS_STRING(name) #name,
enum { KEYS(AS_ENUM) KEY_COUNT };

static PyObject *keys[KEY_COUNT], *attribute_name, *template_dict;
static PyObject *numeric_typestrs[NPY_NTYPES_LEGACY]; /* Cached, because NumPy formats `dtype.str` on every access. */

/* ---- Producing ---- */

/* Returns a stream that covers the array's pending work. An array with no stream of its own has None if there is no
 * such work, and otherwise the legacy stream, which is valid on every thread and is never destroyed. */
static PyObject *make_stream_entry(DeviceArray *self) {
    kl_memory *memory = self->view.memory;
    bool is_idle = memory_is_idle(memory), has_stream = array_has_stream(self);
    if (!is_idle && !has_stream && WITHOUT_GIL(memory_query(memory, &is_idle)) < 0) return NULL;
    if (is_idle && !has_stream && !self->view.foreign_array) Py_RETURN_NONE;
    ConsumerStream consumer;
    consumer_init(&consumer, resolve_export_stream(self), false);
    bool is_ordered = consumer.stream && consumer_add_view(&consumer, &self->view) == 0 &&
                      (is_idle || WITHOUT_GIL(kl_stream_wait_memory(consumer.stream, memory)) == 0);
    return consumer_close_with_object(&consumer,
                                      is_ordered ? PyLong_FromSize_t(kl_stream_handle(consumer.stream)) : NULL);
}

/* A record's typestr has only its size, so add "descr". NumPy has no `descr` for overlapping fields. */
static int add_descr_entry(PyObject *interface, PyArray_Descr *dtype) {
    if (!PyDataType_HASFIELDS(dtype)) return 0;
    PyObject *fields = PyObject_GetAttr((PyObject *)dtype, keys[KEY_descr]);
    if (!fields && PyErr_ExceptionMatches(PyExc_ValueError)) {
        PyErr_Clear();
        return 0;
    }
    int result = fields ? PyDict_SetItem(interface, keys[KEY_descr], fields) : -1;
    Py_XDECREF(fields);
    return result;
}

static PyObject *make_typestr_entry(PyArray_Descr *dtype) {
    bool is_native_number = PyTypeNum_ISNUMBER(dtype->type_num) && PyArray_ISNBO(dtype->byteorder);
    return is_native_number ? Py_NewRef(numeric_typestrs[dtype->type_num])
                            : PyObject_GetAttrString((PyObject *)dtype, "str");
}

static PyObject *make_data_entry(const ArrayView *view) {
    PyObject *address = PyLong_FromVoidPtr(view->size ? view->data : NULL);
    PyObject *pair = address ? PyTuple_Pack(2, address, view->flags & VIEW_READ_ONLY ? Py_True : Py_False) : NULL;
    Py_XDECREF(address);
    return pair;
}

/* Steals `value`, and fails if it is NULL. */
static bool set_entry(PyObject *interface, int key, PyObject *value) {
    bool succeeded = value && PyDict_SetItem(interface, keys[key], value) == 0;
    Py_XDECREF(value);
    return succeeded;
}

static int add_stream_entry(PyObject *interface, DeviceArray *array) {
    PyObject *handle = make_stream_entry(array);
    int result = !handle ? -1 : handle == Py_None ? 0 : PyDict_SetItem(interface, keys[KEY_stream], handle);
    Py_XDECREF(handle);
    return result;
}

PyObject *array_get_cuda_array_interface(DeviceArray *self, void *Py_UNUSED(closure)) {
    const ArrayView *view = &self->view;
    PyObject *interface = array_expose(self) < 0 ? NULL : PyDict_Copy(template_dict);
    if (interface && set_entry(interface, KEY_shape, dims_to_tuple(view->ndim, view->shape)) &&
        (view->flags & VIEW_C_CONTIGUOUS ||
         set_entry(interface, KEY_strides, dims_to_tuple(view->ndim, view->strides))) &&
        set_entry(interface, KEY_data, make_data_entry(view)) &&
        set_entry(interface, KEY_typestr, make_typestr_entry(view->dtype)) && add_stream_entry(interface, self) == 0 &&
        add_descr_entry(interface, view->dtype) == 0)
        return interface;
    Py_XDECREF(interface);
    return NULL;
}

/* ---- Consuming ---- */

typedef struct InterfaceEntries {
    PyObject *values[KEY_COUNT]; /* Owned. NULL if the entry is absent or None. */
} InterfaceEntries;

static void release_entries(InterfaceEntries *entries) {
    for (int i = 0; i < KEY_COUNT; i++) Py_XDECREF(entries->values[i]);
}

static int read_entries(PyObject *interface, InterfaceEntries *entries) {
    if (!PyDict_Check(interface) && !PyObject_HasAttrString(interface, "keys")) {
        PyErr_Format(PyExc_TypeError, "a CUDA array interface is a dictionary, not %s", Py_TYPE(interface)->tp_name);
        return -1;
    }
    PyObject *dictionary =
        PyDict_CheckExact(interface) ? Py_NewRef(interface) : PyObject_CallOneArg((PyObject *)&PyDict_Type, interface);
    if (!dictionary) return -1;
    for (int i = 0; i < KEY_COUNT; i++) {
        entries->values[i] = get_dict_item(dictionary, keys[i]);
        if (entries->values[i] == Py_None) Py_CLEAR(entries->values[i]);
    }
    Py_DECREF(dictionary);
    static const int required_keys[] = {KEY_version, KEY_shape, KEY_typestr, KEY_data};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(required_keys); i++) {
        if (entries->values[required_keys[i]]) continue;
        PyErr_Format(PyExc_ValueError, "the CUDA array interface lacks its %R", keys[required_keys[i]]);
        return -1;
    }
    return 0;
}

static int check_features(const InterfaceEntries *entries) {
    PyObject *version_object = entries->values[KEY_version];
    Py_ssize_t version = PyLong_Check(version_object) ? PyNumber_AsSsize_t(version_object, NULL) : -1;
    if (version < 0 || version > MAX_VERSION) {
        PyErr_Format(PyExc_ValueError, "version %R of the CUDA array interface is not one of 0 to %d", version_object,
                     MAX_VERSION);
        return -1;
    }
    if (!entries->values[KEY_mask]) return 0;
    PyErr_SetString(PyExc_NotImplementedError, "Masked arrays are not supported");
    return -1;
}

static PyArray_Descr *read_dtype_entries(const InterfaceEntries *entries) {
    PyArray_Descr *dtype;
    if (!PyArray_DescrConverter(entries->values[KEY_typestr], &dtype)) return NULL;
    if (dtype->type_num != NPY_VOID || !entries->values[KEY_descr]) return dtype;
    PyObject *record = call_python("kernlet.cuda.cudadrv.devicearray", "parse_record_dtype", "(OO)", dtype,
                                   entries->values[KEY_descr]);
    Py_DECREF(dtype);
    return (PyArray_Descr *)record;
}

static int read_data_entry(PyObject *data, ForeignArray *foreign) {
    PyObject *pair = PyTuple_Check(data) || PyList_Check(data) ? PySequence_Tuple(data) : NULL;
    if (!pair || PyTuple_GET_SIZE(pair) != 2) {
        PyErr_Format(PyExc_TypeError, "the CUDA array interface's 'data' must be (address, read_only), not %R", data);
        Py_XDECREF(pair);
        return -1;
    }
    PyObject *address = PyTuple_GET_ITEM(pair, 0);
    int read_only = PyObject_IsTrue(PyTuple_GET_ITEM(pair, 1));
    bool is_valid = read_only >= 0 && (address == Py_None || address_converter(address, &foreign->layout.data));
    foreign->read_only = read_only > 0;
    Py_DECREF(pair);
    return is_valid ? 0 : -1;
}

/* The interface does not specify a device, so query the driver. That also rejects a host address. */
static int resolve_device(ForeignArray *foreign, kl_device *device) {
    foreign->device = device;
    foreign->kind = KL_MEMORY_DEVICE;
    if (kl_array_count(&foreign->layout) == 0) return 0;
    if (!foreign->layout.data) {
        PyErr_SetString(PyExc_ValueError, "the CUDA array interface has a null address for an array that is not empty");
        return -1;
    }
    kl_memory_info info;
    if (WITHOUT_GIL(kl_address_describe(device, foreign->layout.data, &info)) < 0) return -1;
    foreign->device = info.device;
    foreign->kind = info.kind;
    return 0;
}

/* `*out_stream` is the producer's stream, or NULL if there is nothing to wait for. */
static int describe_entries(const InterfaceEntries *entries, kl_device *device, ForeignArray *out_foreign,
                            void **out_stream) {
    PyObject *const *values = entries->values;
    *out_stream = NULL;
    if (values[KEY_stream] && !address_converter(values[KEY_stream], out_stream)) return -1;
    if (values[KEY_stream] && !*out_stream)
        *out_stream = (void *)LEGACY_HANDLE; /* The specification forbids 0, but Numba produces it. */
    out_foreign->dtype = check_features(entries) < 0 ? NULL : read_dtype_entries(entries);
    if (!out_foreign->dtype) return -1;
    if (layout_from_objects(values[KEY_shape], values[KEY_strides], out_foreign->dtype, KL_ORDER_C,
                            &out_foreign->layout) == 0 &&
        read_data_entry(values[KEY_data], out_foreign) == 0 && resolve_device(out_foreign, device) == 0)
        return 0;
    Py_DECREF(out_foreign->dtype);
    return -1;
}

/* Sets every member of `*out_foreign` except `owner`, `producer` and `reuse_stream`. */
static int describe_interface(PyObject *interface, kl_device *device, ForeignArray *out_foreign, void **out_stream) {
    InterfaceEntries entries = {0};
    int result = device && read_entries(interface, &entries) == 0
                     ? describe_entries(&entries, device, out_foreign, out_stream)
                     : -1;
    release_entries(&entries);
    return result;
}

/* Blocks the host until a producer's Stream is idle, if the settings ask for that. Work that is being recorded or
 * captured has not been queued, so there is nothing to wait for. Steals `stream_object`, and fails if it is NULL. */
static int synchronize_producer(PyObject *stream_object) {
    if (!stream_object) return -1;
    bool must_wait = !kl_graph_is_recording() && setting_is_on(SETTING_CUDA_ARRAY_INTERFACE_SYNC), is_capturing = false;
    int result =
        must_wait ? WITHOUT_GIL(kl_stream_is_capturing(((StreamObject *)stream_object)->stream, &is_capturing)) : 0;
    if (result == 0 && must_wait && !is_capturing) return synchronize_and_decref(stream_object);
    Py_DECREF(stream_object);
    return result;
}

int describe_by_array_interface(PyObject *object, kl_stream *stream, ForeignArray *out_foreign) {
    PyObject *interface;
    void *producer;
    int found = get_optional_attribute(object, attribute_name, &interface);
    if (found <= 0) return found;
    int result =
        describe_interface(interface, stream ? kl_stream_device(stream) : get_current_device(), out_foreign, &producer);
    Py_DECREF(interface);
    if (result < 0) return -1;
    bool must_wait = stream && producer && (uintptr_t)producer != kl_stream_handle(stream) &&
                     !kl_graph_is_recording() && setting_is_on(SETTING_CUDA_ARRAY_INTERFACE_SYNC);
    if (must_wait && synchronize_and_decref(create_external_stream(out_foreign->device, (uintptr_t)producer)) < 0) {
        Py_DECREF(out_foreign->dtype);
        return -1;
    }
    out_foreign->owner = Py_NewRef(object);
    return 1;
}

/* Calls accept_foreign_array without ordering any stream. `*out_handle` is the current stream of the library of
 * `owner`, or 0 if it has none. */
static int accept_on_current_stream(PyObject *owner, ForeignArray *foreign, uintptr_t *out_handle) {
    kl_stream *stream = NULL;
    *out_handle = 0;
    if (find_producer(owner, &foreign->producer) < 0 ||
        (foreign->producer.get_current_stream &&
         (query_current_stream(foreign->producer.get_current_stream, foreign->device, out_handle) < 0 ||
          check_status(kl_stream_wrap(foreign->device, *out_handle, &stream)) < 0))) {
        foreign_array_release(foreign);
        return -1;
    }
    ConsumerStream consumer;
    consumer_init(&consumer, stream, true);
    return consumer_close(&consumer, accept_foreign_array(owner, foreign, &consumer));
}

static PyObject *array_from_interface(PyObject *interface, PyObject *owner, PyObject *sync) {
    ForeignArray foreign;
    void *producer;
    int must_wait = flag_from_object(sync, true);
    if (must_wait < 0 || describe_interface(interface, get_current_device(), &foreign, &producer) < 0) return NULL;
    foreign.owner = Py_NewRef(owner);
    uintptr_t current_handle;
    if (accept_on_current_stream(owner, &foreign, &current_handle) < 0) return NULL;
    DeviceArray *array = array_from_foreign(owner, &foreign, NULL);
    if (!array) return NULL;
    int result = 0;
    if (producer && !(array->stream = create_external_stream(foreign.device, (uintptr_t)producer))) result = -1;
    /* torch's interface names no stream. Kernlet's streams implicitly wait for the legacy stream. */
    if (result == 0 && must_wait && (producer || current_handle > LEGACY_HANDLE))
        result = synchronize_producer(producer ? Py_NewRef(array->stream)
                                               : create_external_stream(foreign.device, current_handle));
    if (result < 0) Py_CLEAR(array);
    return (PyObject *)array;
}

static PyObject *from_cuda_array_interface(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"from_cuda_array_interface", 1, {"desc", "owner", "sync"}};
    PyObject *values[3];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    return array_from_interface(values[0], values[1] ? values[1] : Py_None, values[2]);
}

/* A view of a DeviceArray shares its kl_memory, which tracks pending work and device resets. */
static PyObject *view_device_array(DeviceArray *array, PyObject *sync) {
    int must_wait = flag_from_object(sync, true);
    if (must_wait < 0) return NULL;
    must_wait = must_wait && !kl_graph_is_recording() && setting_is_on(SETTING_CUDA_ARRAY_INTERFACE_SYNC);
    PyObject *stream_object = must_wait ? array_get_stream_object(array, NULL) : NULL;
    if (stream_object && synchronize_and_decref(stream_object) < 0) return NULL;
    kl_array layout;
    view_to_layout(&array->view, &layout);
    return array_create_view(array, &layout, array->view.dtype, 0, NULL);
}

static PyObject *as_cuda_array(PyObject *Py_UNUSED(self), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"as_cuda_array", 1, {"obj", "sync"}};
    PyObject *values[2], *interface;
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (is_device_array(values[0])) return view_device_array((DeviceArray *)values[0], values[1]);
    int found = get_optional_attribute(values[0], attribute_name, &interface);
    if (found == 0)
        PyErr_Format(PyExc_TypeError, "*obj* doesn't implement the cuda array interface: it is a %s",
                     Py_TYPE(values[0])->tp_name);
    if (found <= 0) return NULL;
    PyObject *array = array_from_interface(interface, values[0], values[1]);
    Py_DECREF(interface);
    return array;
}

static PyMethodDef functions[] = {
    {"from_cuda_array_interface", FASTCALL(from_cuda_array_interface),
     "from_cuda_array_interface($module, /, desc, owner=None, sync=True)\n--\n\n"
     "A device array over the memory that an interface dictionary describes. It keeps `owner` alive.\n\n"
     "With `sync`, this waits for the stream in the dictionary."},
    {"as_cuda_array", FASTCALL(as_cuda_array),
     "as_cuda_array($module, /, obj, sync=True)\n--\n\n"
     "A device array that shares the memory of any object with __cuda_array_interface__, and keeps it alive."},
    {NULL},
};

int add_cuda_array_interface(PyObject *module) {
    static const char *const strings[] = {KEYS(AS_STRING)};
    for (int i = 0; i < KEY_COUNT; i++)
        if (!(keys[i] = PyUnicode_InternFromString(strings[i]))) return -1;
    for (int i = 0; i < NPY_NTYPES_LEGACY; i++) {
        PyObject *dtype = (PyObject *)PyArray_DescrFromType(i);
        numeric_typestrs[i] = dtype ? PyObject_GetAttrString(dtype, "str") : NULL;
        Py_XDECREF(dtype);
        if (!numeric_typestrs[i]) return -1;
    }
    template_dict =
        Py_BuildValue("{OO OO OO OO OO Oi}", keys[KEY_shape], Py_None, keys[KEY_strides], Py_None, keys[KEY_data],
                      Py_None, keys[KEY_typestr], Py_None, keys[KEY_stream], Py_None, keys[KEY_version], MAX_VERSION);
    attribute_name = template_dict ? PyUnicode_InternFromString("__cuda_array_interface__") : NULL;
    return attribute_name ? PyModule_AddFunctions(module, functions) : -1;
}
