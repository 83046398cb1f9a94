#include "python/kernel/marshal.h"

#include "python/resolver/classes.h"
#include "python/resolver/dtype.h"
#include "python/resolver/scope.h"
#include "python/resolver/value.h"
#include "python/runtime/argument_hint.h"
#include "python/runtime/array.h"
#include "python/runtime/layout.h"
#include "python/runtime/ml_dtypes.h"
#include "python/runtime/operands.h"
#include "python/runtime/staging.h"
#include "python/runtime/status.h"

#include <numpy/arrayscalars.h>

/* Each word of the key is one of:
 *   the address of a Type;
 *   KEY_TUPLE and a member count, followed by the members' words;
 *   KEY_INSTANCE and the address of the prototype of a named tuple or a dataclass, followed by the members' words;
 *   KEY_ARRAY and, from high bits to low, the view's flags, its ndim, and its element type, which is a NumPy type
 *   number or the address of a Type. */
#define KEY_ARRAY (UINT64_C(1) << 63)
#define KEY_TUPLE (UINT64_C(1) << 62)
#define KEY_INSTANCE (UINT64_C(1) << 61)
enum { KEY_FLAGS_SHIFT = 56, KEY_NDIM_SHIFT = 48, KEY_UNALIGNED = 16 };
enum { KEY_VIEW_FLAGS = VIEW_C_CONTIGUOUS | VIEW_F_CONTIGUOUS | VIEW_READ_ONLY | VIEW_RECORD };

static int grow_buffers(MarshalledArguments *self, int min_capacity) {
    if (min_capacity > 2 * MAX_COMPONENTS) {
        PyErr_Format(PyExc_ValueError, "the arguments hold more than %d values; pass them in an array", MAX_COMPONENTS);
        return -1;
    }
    size_t capacity = 2 * (size_t)min_capacity;
    uint64_t *key = PyMem_Malloc(capacity * (sizeof self->inline_storage / MARSHAL_INLINE_CAPACITY));
    if (!key) return check_status(status_no_memory());
    memcpy(key, self->key, (size_t)self->key_length * sizeof *key);
    self->components = memcpy(key + capacity, self->components, (size_t)self->component_count * sizeof *key);
    self->arrays = memcpy(self->components + capacity, self->arrays, (size_t)self->array_count * sizeof *self->arrays);
    self->memories =
        memcpy(self->arrays + capacity, self->memories, (size_t)self->array_count * sizeof *self->memories);
    if (self->key != self->inline_storage.key) PyMem_Free(self->key);
    self->key = key;
    self->capacity = (int)capacity;
    return 0;
}

/* Reserves one key word and `component_count` components. That covers the arrays too: each has a component. */
static inline int reserve_capacity(MarshalledArguments *self, int component_count) {
    int min_capacity = self->key_length + 1 + self->component_count + component_count;
    return min_capacity <= self->capacity ? 0 : grow_buffers(self, min_capacity);
}

static inline int add_scalar(MarshalledArguments *self, const Type *type, uint64_t bits) {
    if (reserve_capacity(self, 1) < 0) return -1;
    self->key[self->key_length++] = (uintptr_t)type;
    self->components[self->component_count++] = bits;
    return 0;
}

static inline int add_float(MarshalledArguments *self, const Type *type, const void *value, size_t size) {
    uint64_t bits = 0;
    memcpy(&bits, value, size);
    return add_scalar(self, type, bits);
}

/* ---- Arrays ---- */

static inline void write_array_components(MarshalledArguments *self, int index, const ArrayView *view) {
    uint64_t *components = self->components + self->arrays[index].component;
    components[0] = (uintptr_t)view->data;
    for (int i = 0; i < view->ndim; i++) {
        components[1 + i] = (uint64_t)view->shape[i];
        components[1 + view->ndim + i] = (uint64_t)view->strides[i];
    }
    self->memories[index] = view->memory;
}

static inline void register_array(MarshalledArguments *self, const ArrayView *view, PyObject *object, int component) {
    self->arrays[self->array_count] =
        (MarshalledArray){self->operands ? view : NULL, object, component, self->argument_index, view->flags};
    self->array_flags |= view->flags;
    write_array_components(self, self->array_count++, view);
}

static inline bool is_misaligned(const ArrayView *view, size_t alignment) {
    uint64_t bits = (uintptr_t)view->data;
    for (int i = 0; i < view->ndim; i++) bits |= view->shape[i] > 1 ? (uint64_t)view->strides[i] : 0;
    return view->size && (bits & (alignment - 1));
}

static inline int add_array(MarshalledArguments *self, const ArrayView *view, PyObject *object) {
    PyArray_Descr *dtype = view->dtype;
    uint64_t element = (uint64_t)dtype->type_num, flags = (uint64_t)view->flags & KEY_VIEW_FLAGS;
    size_t alignment = (size_t)PyDataType_ALIGNMENT(dtype);
    if (!PyTypeNum_ISNUMBER(dtype->type_num) || !PyArray_ISNBO(dtype->byteorder)) {
        const Type *type = type_from_dtype(dtype);
        if (!type) return -1;
        element = (uintptr_t)type;
        alignment = type->alignment;
    }
    if (is_misaligned(view, alignment)) flags |= KEY_UNALIGNED;
    if (reserve_capacity(self, 1 + 2 * view->ndim) < 0) return -1;
    self->key[self->key_length++] =
        KEY_ARRAY | flags << KEY_FLAGS_SHIFT | (uint64_t)view->ndim << KEY_NDIM_SHIFT | element;
    register_array(self, view, object, self->component_count);
    self->component_count += 1 + 2 * view->ndim;
    return 0;
}

static ArrayView make_host_view(PyArrayObject *array) {
    int flags = (PyArray_IS_C_CONTIGUOUS(array) ? VIEW_C_CONTIGUOUS : 0) |
                (PyArray_IS_F_CONTIGUOUS(array) ? VIEW_F_CONTIGUOUS : 0) |
                (PyArray_ISWRITEABLE(array) ? 0 : VIEW_READ_ONLY);
    return (ArrayView){PyArray_BYTES(array),
                       NULL,
                       PyArray_DESCR(array),
                       PyArray_NDIM(array),
                       flags,
                       PyArray_SIZE(array),
                       PyArray_DIMS(array),
                       PyArray_STRIDES(array)};
}

/* ---- Other values ---- */

/* Moves `self->last_constant` to `index` in `*tuple`, which is created with `count` items of None if it is NULL. */
static int store_constant(MarshalledArguments *self, PyObject **tuple, Py_ssize_t index, Py_ssize_t count) {
    if (!*tuple) {
        if (!(*tuple = PyTuple_New(count))) return -1;
        for (Py_ssize_t i = 0; i < count; i++) PyTuple_SET_ITEM(*tuple, i, Py_NewRef(Py_None));
    }
    PyObject *constant = self->last_constant;
    self->last_constant = NULL;
    return PyTuple_SetItem(*tuple, index, constant);
}

/* Sets `self->last_constant` for a value of `type`. */
static void extract_constant(ReferenceScope *scope, MarshalledArguments *self, PyObject *value, const Type *type) {
    if (count_runtime_components(type) == type->component_count) return;
    if (!type_is_tuple_or_dataclass(type)) {
        Py_XSETREF(self->last_constant, Py_NewRef(value));
        return;
    }
    const ClassLayout *layout = read_instance_layout(scope, value);
    PyObject *members = layout ? read_instance_fields(scope, layout, value) : value;
    PyObject *constants = scope_adopt(scope, PyTuple_New(type->member_count));
    for (int i = 0; i < type->member_count; i++) {
        extract_constant(scope, self, PyTuple_GET_ITEM(members, i), type->members[i].type);
        PyTuple_SET_ITEM(constants, i, self->last_constant ? self->last_constant : Py_NewRef(Py_None));
        self->last_constant = NULL;
    }
    self->last_constant = Py_NewRef(constants);
}

static void add_nested_array(Arena *arena, MarshalledArguments *self, ArrayComponent nested, int component,
                             bool is_on_device) {
    const ArrayView *view;
    if (self->operands) {
        int is_array = operands_add(self->operands, nested.object, &view);
        if (is_array > 0) register_array(self, view, nested.object, component);
        if (is_array == 0)
            PyErr_Format(PyExc_TypeError, "a kernel cannot be given a value of type %s", nested.type->name);
    } else if (is_on_device) {
        PyErr_SetString(PyExc_TypeError, "a function that runs on the host cannot be given a device array");
    } else {
        int flags = nested.type->is_readonly ? VIEW_READ_ONLY : 0;
        self->arrays[self->array_count++] =
            (MarshalledArray){NULL, nested.object, component, self->argument_index, flags};
        self->array_flags |= flags;
    }
    if (PyErr_Occurred()) throw_python_error(arena);
}

static int add_members(MarshalledArguments *self, PyObject *value, const ClassLayout *layout);

typedef struct ValueMarshalling {
    MarshalledArguments *arguments;
    PyObject *value;
} ValueMarshalling;

static void flatten_and_add_value(ReferenceScope *scope, void *value_marshalling) {
    ValueMarshalling *marshalling = value_marshalling;
    Arena *arena = scope->arena;
    MarshalledArguments *self = marshalling->arguments;
    const ClassLayout *layout = read_instance_layout(scope, marshalling->value);
    if (layout) {
        scope_check(scope, add_members(self, marshalling->value, layout));
        return;
    }
    FlattenedValue value = read_value(scope, marshalling->value);
    if (reserve_capacity(self, value.components.count) < 0) throw_python_error(arena);
    self->key[self->key_length++] = (uintptr_t)value.type;
    extract_constant(scope, self, marshalling->value, value.type);
    /* Maps an index in `value.components` to one in `self->components`, which omits static components. */
    int *component_indices = NEW_ARRAY(arena, int, value.components.count);
    EACH (bits, value.components) {
        component_indices[bits_index] = self->component_count;
        if (value.type->component_types[bits_index] != SCALAR_STATIC) self->components[self->component_count++] = bits;
    }
    /* plan_argument_conversion expects the arrays in the order of their components, so merge the two lists. */
    for (int host_index = 0, device_index = 0;
         host_index < value.host_arrays.count || device_index < value.device_arrays.count;) {
        bool is_on_device =
            host_index == value.host_arrays.count ||
            (device_index < value.device_arrays.count && value.device_arrays.items[device_index].component_index <
                                                             value.host_arrays.items[host_index].component_index);
        ArrayComponent nested =
            is_on_device ? value.device_arrays.items[device_index++] : value.host_arrays.items[host_index++];
        add_nested_array(arena, self, nested, component_indices[nested.component_index], is_on_device);
    }
}

/* The slow path, for a value of any type. */
static int add_generic_value(MarshalledArguments *self, PyObject *value) {
    return scope_run(flatten_and_add_value, &(ValueMarshalling){self, value});
}

static inline int add_value(MarshalledArguments *self, PyObject *value);

/* `layout` is NULL if `value` is a plain tuple. */
static int add_members(MarshalledArguments *self, PyObject *value, const ClassLayout *layout) {
    if (reserve_capacity(self, 0) < 0 || Py_EnterRecursiveCall(" in a kernel's argument")) return -1;
    Py_ssize_t count = layout ? layout->prototype->member_count : PyTuple_GET_SIZE(value);
    self->key[self->key_length++] = layout ? KEY_INSTANCE | (uintptr_t)layout->prototype : KEY_TUPLE | (uint64_t)count;
    int result = 0;
    PyObject *constants = NULL;
    for (int i = 0; result == 0 && i < count; i++) {
        PyObject *member = layout ? get_instance_field(layout, value, i) : Py_NewRef(PyTuple_GET_ITEM(value, i));
        result = member ? add_value(self, member) : -1;
        Py_XDECREF(member);
        if (result == 0 && self->last_constant) result = store_constant(self, &constants, i, count);
    }
    Py_XSETREF(self->last_constant, constants);
    Py_LeaveRecursiveCall();
    return result;
}

static int add_uncommon_value(MarshalledArguments *self, PyObject *value) {
    PyTypeObject *class = Py_TYPE(value);
    if (class == &PyBool_Type) return add_scalar(self, type_bool, value == Py_True);
    if (class == &PyFloat32ArrType_Type) return add_float(self, type_float32, &PyArrayScalar_VAL(value, Float), 4);
    if (class == &PyFloat64ArrType_Type) return add_float(self, type_float64, &PyArrayScalar_VAL(value, Double), 8);
    if (class == &PyInt32ArrType_Type) return add_scalar(self, type_int32, (uint64_t)PyArrayScalar_VAL(value, Int));
    if (class == &PyInt64ArrType_Type) return add_scalar(self, type_int64, (uint64_t)PyArrayScalar_VAL(value, Long));
    if (class == &PyUInt32ArrType_Type) return add_scalar(self, type_uint32, PyArrayScalar_VAL(value, UInt));
    if (class == &PyUInt64ArrType_Type) return add_scalar(self, type_uint64, PyArrayScalar_VAL(value, ULong));
    if (class == &PyTuple_Type) return add_members(self, value, NULL);
    const ClassLayout *layout = try_get_cached_layout(class);
    if (layout && (!PyTuple_Check(value) || PyTuple_GET_SIZE(value) == layout->prototype->member_count))
        return add_members(self, value, layout);
    if (!self->operands) {
        if (!PyArray_CheckExact(value)) return add_generic_value(self, value);
        ArrayView view = make_host_view((PyArrayObject *)value);
        return add_array(self, &view, value);
    }
    if (!try_get_cached_producer(value) &&
        (value == Py_None || PyType_Check(value) || PyArray_IsScalar(value, Number) || is_masked_array(value)))
        return add_generic_value(self, value);
    const ArrayView *view;
    int is_array = operands_add(self->operands, value, &view);
    return is_array < 0 ? -1 : is_array ? add_array(self, view, value) : add_generic_value(self, unwrap_hint(value));
}

static inline int add_value(MarshalledArguments *self, PyObject *value) {
    if (is_exact_device_array(value) && self->operands) return add_array(self, &((DeviceArray *)value)->view, value);
    if (PyFloat_CheckExact(value)) return add_float(self, type_float64, &((PyFloatObject *)value)->ob_fval, 8);
    if (PyLong_CheckExact(value)) {
        int overflow;
        long long integer = PyLong_AsLongLongAndOverflow(value, &overflow);
        if (!overflow) return add_scalar(self, type_int64, (uint64_t)integer);
    }
    return add_uncommon_value(self, value);
}

static void cache_layout(ReferenceScope *scope, void *value) { read_instance_layout(scope, value); }

/* Returns NULL unless `value` is a frozen dataclass. It sets no exception: add_value reports an invalid class. */
static const ClassLayout *try_get_dataclass_layout(PyObject *value) {
    if (!PyType_HasFeature(Py_TYPE(value), Py_TPFLAGS_HEAPTYPE) || PyTuple_Check(value)) return NULL;
    const ClassLayout *layout = try_get_cached_layout(Py_TYPE(value));
    if (layout || !PyObject_HasAttrString((PyObject *)Py_TYPE(value), "__dataclass_params__")) return layout;
    if (scope_run(cache_layout, value) < 0) PyErr_Clear();
    return try_get_cached_layout(Py_TYPE(value));
}

static bool can_be_constant(PyObject *value, int depth);

static bool can_fields_be_constant(const ClassLayout *layout, PyObject *value, int depth) {
    bool is_constant = true;
    for (int i = 0; is_constant && i < layout->prototype->member_count; i++) {
        PyObject *field = get_instance_field(layout, value, i);
        if (!field) PyErr_Clear();
        is_constant = field && can_be_constant(field, depth);
        Py_XDECREF(field);
    }
    return is_constant;
}

/* Whether `value` is immutable, and is equal to every other object that would compile to the same code. */
static bool can_be_constant(PyObject *value, int depth) {
    enum { MAX_TUPLE_DEPTH = 32 };
    const ClassLayout *layout = try_get_dataclass_layout(value);
    if (layout) return depth < MAX_TUPLE_DEPTH && can_fields_be_constant(layout, value, depth + 1);
    if (value == Py_None || PyLong_CheckExact(value) || PyBool_Check(value) || PyFloat_CheckExact(value) ||
        PyComplex_CheckExact(value) || PyUnicode_CheckExact(value) || PyBytes_CheckExact(value) ||
        PyArray_IsScalar(value, Bool) || (PyArray_IsScalar(value, Number) && !PyArray_IsScalar(value, Timedelta)) ||
        PyArray_DescrCheck(value) || PyCallable_Check(value))
        return true;
    if (!PyTuple_Check(value)) return PyObject_HasAttrString((PyObject *)Py_TYPE(value), "__members__"); /* An enum. */
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(value); i++)
        if (depth == MAX_TUPLE_DEPTH || !can_be_constant(PyTuple_GET_ITEM(value, i), depth + 1)) return false;
    return true;
}

static int add_constant_value(MarshalledArguments *self, PyObject *value) {
    if (value == Py_None || !can_be_constant(value, 0)) return add_value(self, value);
    if (reserve_capacity(self, 0) < 0) return -1;
    self->key[self->key_length++] = (uintptr_t)type_static;
    self->last_constant = Py_NewRef(value);
    return 0;
}

/* ---- All the arguments ---- */

static inline __attribute__((always_inline)) int add_arguments(MarshalledArguments *self, PyObject *const *args,
                                                               Py_ssize_t count, uint64_t constant_mask) {
    for (int i = 0; i < count; i++, constant_mask >>= 1) {
        self->argument_index = i;
        if ((constant_mask & 1 ? add_constant_value(self, args[i]) : add_value(self, args[i])) < 0) return -1;
        if (self->last_constant && store_constant(self, &self->constants, i, count) < 0) return -1;
    }
    return 0;
}

int marshal_arguments(MarshalledArguments *self, Operands *operands, PyObject *const *args, Py_ssize_t count,
                      uint64_t constant_mask) {
    self->operands = operands;
    self->key_length = self->component_count = self->array_count = self->array_flags = 0;
    self->capacity = MARSHAL_INLINE_CAPACITY;
    self->key = self->inline_storage.key;
    self->components = self->inline_storage.components;
    self->arrays = self->inline_storage.arrays;
    self->memories = self->inline_storage.memories;
    self->constants = self->last_constant = NULL;
    self->constant_mask = constant_mask;
    /* The second call is compiled without the test of each argument's bit. */
    return constant_mask ? add_arguments(self, args, count, constant_mask) : add_arguments(self, args, count, 0);
}

int mark_numpy_scalars(MarshalledArguments *self, PyObject *const *args, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArray_IsScalar(args[i], Number) || PyArray_IsScalar(args[i], Float)) continue;
        if (self->constants && PyTuple_GET_ITEM(self->constants, i) != Py_None) continue;
        if (reserve_capacity(self, 0) < 0) return -1;
        self->key[self->key_length++] = (uint64_t)i;
        self->last_constant = Py_NewRef((PyObject *)&PyGenericArrType_Type);
        if (store_constant(self, &self->constants, i, count) < 0) return -1;
    }
    return 0;
}

int stage_marshalled_arrays(MarshalledArguments *self) {
    if (allocate_staging_memory(self->operands) < 0) return -1;
    for (int i = 0; i < self->array_count; i++) write_array_components(self, i, self->arrays[i].view);
    return 0;
}

void release_marshalled_arguments(MarshalledArguments *self) {
    if (self->key != self->inline_storage.key) PyMem_Free(self->key);
    Py_XDECREF(self->constants);
    Py_XDECREF(self->last_constant);
}

static const Type *decode_element_type(Arena *arena, uint64_t word) {
    uintptr_t element = word & ((UINT64_C(1) << KEY_NDIM_SHIFT) - 1);
    if (element < NPY_NTYPES_LEGACY) {
        PyArray_Descr *dtype = PyArray_DescrFromType((int)element);
        const Type *type = dtype ? type_from_dtype(dtype) : NULL;
        Py_XDECREF(dtype);
        if (!type) throw_python_error(arena);
        return type;
    }
    return (const Type *)element;
}

static const Type **decode_types(Arena *arena, const uint64_t **cursor, int count) {
    const Type **types = NEW_ARRAY(arena, const Type *, count);
    for (int i = 0; i < count; i++) {
        uint64_t word = *(*cursor)++;
        int flags = (int)(word >> KEY_FLAGS_SHIFT), length = (int)(word & INT32_MAX);
        if (!(word & KEY_ARRAY) && word & KEY_INSTANCE) {
            const Type *prototype = (const Type *)(word & ~KEY_INSTANCE);
            types[i] = replace_member_types(arena, prototype, decode_types(arena, cursor, prototype->member_count));
            continue;
        }
        if (!(word & KEY_ARRAY)) {
            types[i] = word & KEY_TUPLE ? get_tuple_type(arena, length, decode_types(arena, cursor, length))
                                        : (const Type *)word;
            continue;
        }
        Type array = {TYPE_ARRAY, decode_element_type(arena, word), .ndim = (uint8_t)(word >> KEY_NDIM_SHIFT),
                      .is_readonly = flags & VIEW_READ_ONLY, .is_unaligned = flags & KEY_UNALIGNED};
        array.layout = flags & VIEW_C_CONTIGUOUS ? 'C' : flags & VIEW_F_CONTIGUOUS ? 'F' : 'A';
        if (flags & VIEW_RECORD && array.element->kind == TYPE_FLOAT)
            arena_throw(arena, status_new(KL_TYPING_ERROR, OPAQUE_SCALAR_MESSAGE, array.element->name));
        types[i] = flags & VIEW_RECORD ? array.element : type_intern(arena, &array);
    }
    return types;
}

const Type **decode_argument_types(Arena *arena, const MarshalledArguments *self, int count) {
    const uint64_t *cursor = self->key;
    return decode_types(arena, &cursor, count);
}
