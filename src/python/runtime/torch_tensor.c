#include "python/runtime/torch_tensor.h"

#include "python/runtime/stream.h"
#include "python/runtime/torch_symbols.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/support/errors.h"
#include "python/support/shared_reference.h"

#define RECORD_CAPSULE "kernlet.stream_record"
#define NAMES(X) \
    X(is_conj) X(is_neg) X(untyped_storage) X(data_ptr) X(nbytes) X(resizable) X(record_stream) X(_kernlet_record)
#define AS_ENUM(name) NAME_##name,
#define AS_STRING(name) #name,
enum { NAMES(AS_ENUM) NAME_COUNT };

static PyObject *names[NAME_COUNT];
static PyObject *recordable_streams; /* Maps the bytes of a StreamKey to a torch stream, or to None. */

/* Set when the first tensor is seen. */
static _Atomic(PyObject *) increment_version;
static atomic_bool takes_tensor_sequence; /* `increment_version` takes a tuple of tensors. */

/* ---- Initialisation ---- */

static int get_current_stream_by_call(int32_t Py_UNUSED(device_type), int32_t device_id, void **out_stream) {
    PyObject *handle = call_python("torch._C", "_cuda_getCurrentRawStream", "(i)", device_id);
    int result = handle && address_converter(handle, out_stream) ? 0 : -1;
    Py_XDECREF(handle);
    return result;
}

int init_torch_producer(PyObject *tensor, Producer *producer) {
    load_torch_symbols(tensor);
    if (!producer->get_current_stream) producer->get_current_stream = get_current_stream_by_call;
    if (increment_version) return 0;
    /* The public function is a Python wrapper. The C function's parameter differs in versions without the table. */
    PyObject *module = PyImport_ImportModule("torch._C");
    if (!module) return -1;
    takes_tensor_sequence = PyObject_HasAttrString(module, "_dlpack_exchange_api");
    Py_DECREF(module);
    increment_version = takes_tensor_sequence ? import_attribute("torch._C", "_increment_version")
                                              : import_attribute("torch.autograd.graph", "increment_version");
    return increment_version ? 0 : -1;
}

int init_torch_names(void) {
    static const char *const strings[] = {NAMES(AS_STRING)};
    for (int i = 0; i < NAME_COUNT; i++)
        if (!(names[i] = PyUnicode_InternFromString(strings[i]))) return -1;
    return (recordable_streams = PyDict_New()) ? 0 : -1;
}

/* ---- Values and versions ---- */

/* Returns 1, 0 or -1. */
static int call_predicate(PyObject *object, int name) {
    PyObject *value = PyObject_CallMethodNoArgs(object, names[name]);
    int result = value ? value == Py_True : -1;
    Py_XDECREF(value);
    return result;
}

static int call_for_address(PyObject *object, int name, uintptr_t *out_value) {
    PyObject *value = PyObject_CallMethodNoArgs(object, names[name]);
    int result = value && address_converter(value, out_value) ? 0 : -1;
    Py_XDECREF(value);
    return result;
}

static int reject_if_true(int is_true, const char *message) {
    if (is_true > 0) PyErr_SetString(PyExc_ValueError, message);
    return is_true ? -1 : 0;
}

int check_torch_tensor(PyObject *tensor, PyArray_Descr *dtype) {
    const TorchSymbols *symbols = torch_symbols;
    const TorchHandle *handle = get_torch_handle(tensor);
    if (PyDataType_ISCOMPLEX(dtype) &&
        reject_if_true(symbols ? symbols->is_conj(handle) : call_predicate(tensor, NAME_is_conj),
                       "the tensor is lazily conjugated; call resolve_conj() first") < 0)
        return -1;
    return reject_if_true(symbols ? symbols->is_neg(handle) : call_predicate(tensor, NAME_is_neg),
                          "the tensor is lazily negated; call resolve_neg() first");
}

static bool has_true_attribute(PyObject *tensor, const char *name) {
    PyObject *value = PyObject_GetAttrString(tensor, name);
    Py_XDECREF(value);
    PyErr_Clear();
    return value == Py_True;
}

void explain_torch_error(PyObject *tensor) {
    PyObject *error = take_exception();
    bool is_meta = has_true_attribute(tensor, "is_meta"), is_nested = has_true_attribute(tensor, "is_nested");
    PyObject *layout = PyObject_GetAttrString(tensor, "layout");
    PyObject *strided = layout ? import_attribute("torch", "strided") : NULL;
    if (is_meta) {
        PyErr_SetString(PyExc_ValueError, "the tensor is on torch's meta device, so it has no data");
    } else if (is_nested) {
        PyErr_SetString(PyExc_ValueError, "the tensor is nested; pass its values() or one of its components");
    } else if (strided && layout != strided) {
        PyErr_Format(PyExc_ValueError, "the tensor's layout is %S, not torch.strided; call to_dense() first", layout);
    } else {
        restore_exception(Py_NewRef(error));
    }
    Py_XDECREF(strided);
    Py_XDECREF(layout);
    Py_DECREF(error);
}

int increment_torch_version(PyObject *tensor) {
    const TorchSymbols *symbols = torch_symbols;
    if (symbols) {
        if (!symbols->is_inference(get_torch_handle(tensor))) symbols->bump_version(get_torch_handle(tensor));
        return 0;
    }
    PyObject *argument = takes_tensor_sequence ? PyTuple_Pack(1, tensor) : Py_NewRef(tensor);
    PyObject *result = argument ? PyObject_CallOneArg(increment_version, argument) : NULL;
    Py_XDECREF(argument);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* ---- The allocator ---- */

PyObject *get_torch_storage(PyObject *tensor) { return PyObject_CallMethodNoArgs(tensor, names[NAME_untyped_storage]); }

typedef struct StreamKey {
    uintptr_t handle;
    kl_device *device;
} StreamKey;

/* Returns a new reference to torch's object for its current stream, or to None if record_stream must not be used. */
static PyObject *get_recordable_stream(kl_device *device, uintptr_t handle) {
    PyObject *key = PyBytes_FromStringAndSize((const char *)&(StreamKey){handle, device}, sizeof(StreamKey));
    PyObject *stream = key ? get_dict_item(recordable_streams, key) : NULL;
    if (key && !stream) {
        stream = call_python("kernlet.cuda.cudadrv.devicearray", "get_recordable_torch_stream", "(i)",
                             kl_device_describe(device)->ordinal);
        if (stream && PyDict_SetItem(recordable_streams, key, stream) < 0) Py_CLEAR(stream);
    }
    Py_XDECREF(key);
    return stream;
}

/* record_stream costs several times as much as an attribute, and lasts until the allocator frees the block. So the
 * storage has its last StreamRecord as an attribute, in a capsule. The range detects a block that `resize_` replaced.
 */
typedef struct StreamRecord {
    uintptr_t handle, start, size;
    const void *storage; /* The StorageImpl, or NULL if the tensor's handle does not show it. */
} StreamRecord;

enum { RECORD_CACHE_SIZE = 256 };

/* Copies of recent records, which are found with no call into Python. A capsule's destructor removes its copy, so a new
 * storage at the same address does not match. `recordable_streams` is the lock. */
static StreamRecord record_cache[RECORD_CACHE_SIZE];

static StreamRecord *get_cache_slot(const void *storage) {
    return &record_cache[((uintptr_t)storage * UINT64_C(0x9e3779b97f4a7c15) >> 32) % RECORD_CACHE_SIZE];
}

static bool covers_access(const StreamRecord *record, const void *address, uintptr_t handle) {
    return record->handle == handle && (uintptr_t)address - record->start < record->size;
}

static bool has_cached_record(const void *storage, const void *address, uintptr_t handle) {
    const StreamRecord *slot = get_cache_slot(storage);
    bool is_covered;
    Py_BEGIN_CRITICAL_SECTION(recordable_streams);
    is_covered = storage && slot->storage == storage && covers_access(slot, address, handle);
    Py_END_CRITICAL_SECTION();
    return is_covered;
}

static void store_cache_slot(const void *storage, StreamRecord record) {
    Py_BEGIN_CRITICAL_SECTION(recordable_streams);
    *get_cache_slot(storage) = record;
    Py_END_CRITICAL_SECTION();
}

static void destroy_record(PyObject *capsule) {
    StreamRecord *record = PyCapsule_GetPointer(capsule, RECORD_CAPSULE);
    store_cache_slot(record->storage, (StreamRecord){0});
    free(record);
}

static int has_stream_record(PyObject *storage, const void *address, uintptr_t handle) {
    PyObject *capsule;
    int found = get_optional_attribute(storage, names[NAME__kernlet_record], &capsule);
    if (found <= 0) return found;
    const StreamRecord *record = PyCapsule_GetPointer(capsule, RECORD_CAPSULE);
    int result = record ? covers_access(record, address, handle) : -1;
    if (result > 0) store_cache_slot(record->storage, *record);
    Py_DECREF(capsule);
    return result;
}

static int attach_record(PyObject *storage, StreamRecord record) {
    StreamRecord *copy = malloc(sizeof *copy);
    if (copy) *copy = record;
    PyObject *capsule = copy ? PyCapsule_New(copy, RECORD_CAPSULE, destroy_record) : PyErr_NoMemory();
    if (!capsule) free(copy);
    int result = capsule ? PyObject_SetAttr(storage, names[NAME__kernlet_record], capsule) : -1;
    Py_XDECREF(capsule);
    return result;
}

static const void *try_get_storage_address(PyObject *tensor) {
    return torch_symbols ? get_torch_handle(tensor)->impl->storage : NULL;
}

static int add_stream_record(PyObject *tensor, PyObject *storage, const void *address, PyObject *stream,
                             uintptr_t handle) {
    /* A storage that is not resizable borrows memory from elsewhere, for which record_stream does nothing. */
    int is_resizable = call_predicate(storage, NAME_resizable);
    if (is_resizable <= 0) return is_resizable;
    StreamRecord record = {handle, .storage = try_get_storage_address(tensor)};
    if (call_for_address(storage, NAME_data_ptr, &record.start) < 0 ||
        call_for_address(storage, NAME_nbytes, &record.size) < 0)
        return -1;
    if (!covers_access(&record, address, handle)) return 0;
    if (!has_torch_address(storage, record.storage)) record.storage = NULL;
    PyObject *none = PyObject_CallMethodOneArg(tensor, names[NAME_record_stream], stream);
    Py_XDECREF(none);
    return none && attach_record(storage, record) == 0 ? 1 : -1;
}

int record_torch_stream(PyObject *tensor, const void *address, kl_device *device, uintptr_t handle) {
    if (has_cached_record(try_get_storage_address(tensor), address, handle)) return 1;
    PyObject *storage = get_torch_storage(tensor);
    int result = storage ? has_stream_record(storage, address, handle) : -1;
    if (result == 0) {
        PyObject *stream = get_recordable_stream(device, handle);
        result = !stream ? -1 : stream == Py_None ? 0 : add_stream_record(tensor, storage, address, stream, handle);
        Py_XDECREF(stream);
    }
    Py_XDECREF(storage);
    return result;
}
