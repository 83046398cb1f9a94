#include "python/runtime/cupy_array.h"

#include "python/runtime/layout.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/support/shared_reference.h"

/* The structs of CuPy 14's extension types. Reading one takes a tenth as long as reading its attributes. They are
 * compared with those attributes before their first use. */
typedef struct SizeVector { /* std::vector<Py_ssize_t> */
    const int64_t *begin, *end, *capacity_end;
} SizeVector;

typedef struct CupyPooledMemory {
    PyObject ob_base;
    void *address;
    size_t size;
    int device_id;
    void *vtable;
    PyObject *pool_reference, *identity, *chunk, *attributes;
} CupyPooledMemory;

typedef struct CupyMemoryPointer {
    PyObject ob_base;
    void *vtable, *address;
    int device_id;
    PyObject *memory;
} CupyMemoryPointer;

typedef struct CupyArray {
    PyObject ob_base;
    void *vtable;
    PyObject *weak_references;
    Py_ssize_t size;
    SizeVector shape, strides;
    int is_c_contiguous, is_f_contiguous, has_32_bit_indices;
    PyObject *dtype;
    CupyMemoryPointer *data;
    PyObject *base;
} CupyArray;

static PyObject *pointer_name, *arena_name;

/* Set when the first array is seen. Each type stays NULL unless its struct is as declared above. */
static _Atomic(PyObject *) stream_function, pointer_type, pooled_memory_type;

/* ---- Initialisation ---- */

static int get_current_stream(int32_t Py_UNUSED(device_type), int32_t device_id, void **out_stream) {
    PyObject *ordinal = PyLong_FromLong(device_id);
    PyObject *stream_object = ordinal ? PyObject_CallOneArg(stream_function, ordinal) : NULL;
    PyObject *pointer = stream_object ? PyObject_GetAttr(stream_object, pointer_name) : NULL;
    int result = pointer && address_converter(pointer, out_stream) ? 0 : -1;
    Py_XDECREF(pointer);
    Py_XDECREF(stream_object);
    Py_XDECREF(ordinal);
    return result;
}

/* These three clear any exception. */
static bool is_attribute(void *object, const char *name, const void *expected) {
    PyObject *value = PyObject_GetAttrString(object, name);
    Py_XDECREF(value);
    PyErr_Clear();
    return value && value == expected;
}

/* Steals `expected`. */
static bool equals_attribute(void *object, const char *name, PyObject *expected) {
    PyObject *value = expected ? PyObject_GetAttrString(object, name) : NULL;
    bool is_equal = value && PyObject_RichCompareBool(value, expected, Py_EQ) > 0;
    Py_XDECREF(value);
    Py_XDECREF(expected);
    PyErr_Clear();
    return is_equal;
}

static bool is_vector_attribute(void *array, const char *name, const SizeVector *vector) {
    Py_ssize_t length = vector->end - vector->begin;
    return equals_attribute(array, "ndim", PyLong_FromSsize_t(length)) &&
           equals_attribute(array, name, dims_to_tuple((int)length, vector->begin));
}

static bool has_known_structs(CupyArray *array) {
    PyTypeObject *type = Py_TYPE(array);
    while (type->tp_base != &PyBaseObject_Type) type = type->tp_base;
    if (type->tp_basicsize != sizeof *array || !is_attribute(array, "dtype", array->dtype) ||
        !is_attribute(array, "data", array->data) || Py_TYPE(array->data)->tp_basicsize != sizeof *array->data)
        return false;
    return equals_attribute(array, "size", PyLong_FromSsize_t(array->size)) &&
           is_vector_attribute(array, "shape", &array->shape) &&
           is_vector_attribute(array, "strides", &array->strides) &&
           equals_attribute(array->data, "ptr", PyLong_FromVoidPtr(array->data->address)) &&
           equals_attribute(array->data, "device_id", PyLong_FromLong(array->data->device_id)) &&
           is_attribute(array->data, "mem", array->data->memory);
}

/* `chunk` is not an attribute, but in a new instance each member that holds an object is None. */
static PyObject *find_pooled_memory_type(void) {
    PyObject *type = import_attribute("cupy.cuda.memory", "PooledMemory");
    CupyPooledMemory *instance = type ? (CupyPooledMemory *)PyObject_CallMethod(type, "__new__", "O", type) : NULL;
    bool is_known = instance && Py_TYPE(instance)->tp_basicsize == sizeof *instance &&
                    instance->pool_reference == Py_None && instance->chunk == Py_None;
    PyErr_Clear();
    Py_XDECREF(instance);
    if (!is_known) Py_CLEAR(type);
    return type;
}

int init_cupy_producer(PyObject *array, Producer *producer) {
    producer->get_current_stream = get_current_stream;
    if (stream_function) return 0;
    if (has_known_structs((CupyArray *)array)) {
        pointer_type = Py_NewRef(Py_TYPE(((CupyArray *)array)->data));
        pooled_memory_type = find_pooled_memory_type();
    }
    PyObject *function = import_attribute("cupy.cuda", "get_current_stream");
    stream_function = function;
    return function ? 0 : -1;
}

int init_cupy_names(void) {
    pointer_name = PyUnicode_InternFromString("ptr");
    arena_name = PyUnicode_InternFromString("arena");
    return pointer_name && arena_name ? 0 : -1;
}

/* ---- Arrays ---- */

static const CupyMemoryPointer *try_get_pointer(PyObject *array) {
    PyTypeObject *type = (PyTypeObject *)pointer_type;
    return type && Py_IS_TYPE(((CupyArray *)array)->data, type) ? ((CupyArray *)array)->data : NULL;
}

int describe_cupy_array(PyObject *array, kl_device *device, kl_array *out_layout, PyArray_Descr **out_dtype) {
    const CupyArray *fields = (CupyArray *)array;
    const CupyMemoryPointer *pointer = try_get_pointer(array);
    const kl_device_info *info = kl_device_describe(device);
    if (!pointer || info->kind != KL_CUDA || pointer->device_id != info->ordinal) return 0;
    Py_ssize_t ndim = fields->shape.end - fields->shape.begin;
    if (ndim > KL_MAX_DIMS || !PyArray_DescrCheck(fields->dtype)) return 0;
    *out_dtype = (PyArray_Descr *)fields->dtype;
    out_layout->memory = NULL;
    out_layout->data = pointer->address;
    out_layout->item_size = PyDataType_ELSIZE(*out_dtype);
    out_layout->ndim = (int)ndim;
    for (int i = 0; i < ndim; i++) {
        out_layout->shape[i] = fields->shape.begin[i];
        out_layout->strides[i] = fields->strides.begin[i];
    }
    return check_dtype(*out_dtype) < 0 ? -1 : 1;
}

/* ---- The pool ---- */

/* Returns a new reference, or NULL with no exception if `reference` is dead or is not a weak reference. */
static PyObject *get_referent(PyObject *reference) {
    if (!reference || !PyWeakref_CheckRefExact(reference)) return NULL;
#if PY_VERSION_HEX >= 0x030d0000
    PyObject *referent;
    PyWeakref_GetRef(reference, &referent);
    return referent;
#else
    PyObject *referent = PyWeakref_GET_OBJECT(reference);
    return referent == Py_None ? NULL : Py_NewRef(referent);
#endif
}

static int find_dictionary(PyObject *member, void *out_dictionary) {
    if (PyDict_CheckExact(member)) *(PyObject **)out_dictionary = member;
    return PyDict_CheckExact(member);
}

/* A pool's only dictionary maps each stream's handle to a weak reference to its arena. It is not an attribute. Returns
 * a new reference to that weak reference, or NULL. */
static PyObject *find_arena_reference(PyObject *pool, PyObject *handle) {
    PyObject *arenas = NULL;
    if (PyType_IS_GC(Py_TYPE(pool))) Py_TYPE(pool)->tp_traverse(pool, find_dictionary, (void *)&arenas);
    return arenas ? get_dict_item(arenas, handle) : NULL;
}

static bool refers_to(PyObject *reference, const PyObject *object) {
    PyObject *referent = get_referent(reference);
    Py_XDECREF(referent);
    return referent == object;
}

/* An arena belongs to one stream for life, so the last match is cached. `arena_name` is its lock. */
static struct {
    PyObject *reference;
    uintptr_t handle;
} last_arena;

static bool is_last_arena(const PyObject *arena, uintptr_t handle) {
    bool is_match;
    Py_BEGIN_CRITICAL_SECTION(arena_name);
    is_match = last_arena.handle == handle && refers_to(last_arena.reference, arena);
    Py_END_CRITICAL_SECTION();
    return is_match;
}

static int is_stream_arena(const CupyPooledMemory *memory, const PyObject *arena, uintptr_t handle) {
    PyObject *key = PyLong_FromSize_t(handle == LEGACY_HANDLE ? 0 : handle);
    if (!key) return -1;
    PyObject *pool = get_referent(memory->pool_reference), *reference = pool ? find_arena_reference(pool, key) : NULL;
    bool is_match = refers_to(reference, arena);
    if (is_match) {
        Py_BEGIN_CRITICAL_SECTION(arena_name);
        last_arena.handle = handle;
        Py_XSETREF(last_arena.reference, Py_NewRef(reference));
        Py_END_CRITICAL_SECTION();
    }
    Py_XDECREF(reference);
    Py_XDECREF(pool);
    Py_DECREF(key);
    return is_match;
}

int is_allocated_on_cupy_stream(PyObject *array, uintptr_t handle) {
    const CupyMemoryPointer *pointer = try_get_pointer(array);
    if (!pointer || !Py_IS_TYPE(pointer->memory, (PyTypeObject *)pooled_memory_type)) return 0;
    const CupyPooledMemory *memory = (CupyPooledMemory *)pointer->memory;
    PyObject *arena;
    int found = get_optional_attribute(memory->chunk, arena_name, &arena);
    if (found <= 0) return found;
    int result = is_last_arena(arena, handle) ? 1 : is_stream_arena(memory, arena, handle);
    Py_DECREF(arena);
    return result;
}
