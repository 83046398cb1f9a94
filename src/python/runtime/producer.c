#include "python/runtime/producer.h"

#include "python/runtime/cupy_array.h"
#include "python/runtime/stream.h"
#include "python/runtime/torch_tensor.h"

const CachedProducer *_Atomic cached_producers[PRODUCER_CACHE_SIZE];

static PyObject *table_name;

static const DLPackExchangeTable *find_exchange_table(PyTypeObject *type) {
    PyObject *capsule = _PyType_Lookup(type, table_name);
    if (!capsule || !PyCapsule_CheckExact(capsule)) return NULL;
    const DLPackExchangeTable *table = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!table) PyErr_Clear();
    while (table && table->version.major != DLPACK_MAJOR) table = table->previous_version;
    return table;
}

/* Compares names, so that neither library is imported unless the program uses it. */
static ArrayLibrary identify_library(const PyTypeObject *type) {
    for (; type && type != &PyBaseObject_Type; type = type->tp_base) {
        if (strcmp(type->tp_name, "torch._C.TensorBase") == 0) return LIBRARY_TORCH;
        if (strcmp(type->tp_name, "cupy._core.core._ndarray_base") == 0) return LIBRARY_CUPY;
    }
    return LIBRARY_OTHER;
}

static void cache_producer(PyTypeObject *type, Producer producer) {
    CachedProducer *cached = cached_producers[PRODUCER_CACHE_SIZE - 1] ? NULL : malloc(sizeof *cached);
    if (!cached) return;
    *cached = (CachedProducer){(PyTypeObject *)Py_NewRef(type), producer};
    for (int i = 0; i < PRODUCER_CACHE_SIZE; i++) {
        const CachedProducer *expected = NULL;
        if (atomic_compare_exchange_strong(&cached_producers[i], &expected, cached)) return;
    }
    Py_DECREF(type);
    free(cached);
}

int find_producer(PyObject *object, Producer *out_producer) {
    const Producer *cached = try_get_cached_producer(object);
    if (cached) {
        *out_producer = *cached;
        return 0;
    }
    const DLPackExchangeTable *table = find_exchange_table(Py_TYPE(object));
    *out_producer = (Producer){identify_library(Py_TYPE(object)), table ? table->describe : NULL,
                               table ? table->current_stream : NULL};
    if (out_producer->library == LIBRARY_OTHER) return 0;
    bool is_torch = out_producer->library == LIBRARY_TORCH;
    if ((is_torch ? init_torch_producer : init_cupy_producer)(object, out_producer) < 0) return -1;
    cache_producer(Py_TYPE(object), *out_producer);
    return 0;
}

int query_current_stream(CurrentStreamGetter get_current_stream, kl_device *device, uintptr_t *out_handle) {
    void *handle = NULL;
    const kl_device_info *info = kl_device_describe(device);
    if (get_current_stream(info->kind == KL_CUDA ? kDLCUDA : kDLCPU, info->ordinal, &handle) < 0) return -1;
    *out_handle = handle ? (uintptr_t)handle : LEGACY_HANDLE;
    return 0;
}

int init_producer_names(void) {
    table_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    return table_name && init_torch_names() == 0 ? init_cupy_names() : -1;
}
