#include "python/resolver/dtype.h"

#include "compiler/program/signature.h"
#include "python/resolver/scope.h"
#include "python/runtime/ml_dtypes.h"

static const struct {
    int type_num;
    const Type *const *type;
} numeric_types[] = {
    {NPY_FLOAT32, &type_float32},     {NPY_FLOAT64, &type_float64},
    {NPY_INT32, &type_int32},         {NPY_INT64, &type_int64},
    {NPY_BOOL, &type_bool},           {NPY_INT8, &type_int8},
    {NPY_INT16, &type_int16},         {NPY_UINT8, &type_uint8},
    {NPY_UINT16, &type_uint16},       {NPY_UINT32, &type_uint32},
    {NPY_UINT64, &type_uint64},       {NPY_FLOAT16, &type_float16},
    {NPY_COMPLEX64, &type_complex64}, {NPY_COMPLEX128, &type_complex128},
    {NPY_LONGLONG, &type_int64},      {NPY_ULONGLONG, &type_uint64},
};

static const Type *const *const ml_types[ML_DTYPE_COUNT] = {&type_bfloat16, &type_fp8_e4m3, &type_fp8_e5m2};

static const Type *find_numeric_type(PyArray_Descr *dtype) {
    for (int i = 0; i < COUNT_OF(numeric_types) && PyArray_ISNBO(dtype->byteorder); i++)
        if (numeric_types[i].type_num == dtype->type_num) return *numeric_types[i].type;
    return NULL;
}

static const Type *read_time_type(ReferenceScope *scope, PyObject *dtype, TypeKind kind) {
    const char *unit = strchr(scope_read_string(scope, dtype, NULL), '[');
    return get_checked_time_type(scope->arena, kind,
                                 unit ? arena_copy(scope->arena, unit + 1, strcspn(unit + 1, "]")) : "");
}

static const Type *read_record_type(ReferenceScope *scope, PyArray_Descr *dtype) {
    PyObject *names = PyDataType_NAMES(dtype);
    int count = (int)PyTuple_GET_SIZE(names);
    TypeMember *members = NEW_ARRAY(scope->arena, TypeMember, count);
    for (int i = 0; i < count; i++) {
        PyObject *field = scope_adopt(scope, PyObject_GetItem(PyDataType_FIELDS(dtype), PyTuple_GET_ITEM(names, i)));
        members[i].name = scope_read_string(scope, PyTuple_GET_ITEM(names, i), NULL);
        members[i].type = read_dtype(scope, PyTuple_GET_ITEM(field, 0));
        members[i].offset = (size_t)scope_read_integer(scope, PyTuple_GET_ITEM(field, 1));
    }
    return type_intern(scope->arena, &(Type){TYPE_RECORD, .members = members, .member_count = count,
                                             .size = (size_t)PyDataType_ELSIZE(dtype),
                                             .is_unaligned = !PyDataType_FLAGCHK(dtype, NPY_ALIGNED_STRUCT)});
}

/* Nested subarray dtypes become one array type, with their shapes concatenated. */
static const Type *read_subarray_type(ReferenceScope *scope, PyArray_Descr *dtype) {
    LIST(int64_t) shape = {0};
    for (; PyDataType_HASSUBARRAY(dtype); dtype = PyDataType_SUBARRAY(dtype)->base) {
        PyObject *extents = PyDataType_SUBARRAY(dtype)->shape;
        for (int i = 0; i < PyTuple_GET_SIZE(extents); i++)
            PUSH(scope->arena, shape, scope_read_integer(scope, PyTuple_GET_ITEM(extents, i)));
    }
    return type_intern(scope->arena, &(Type){TYPE_ARRAY, read_dtype(scope, (PyObject *)dtype), .ndim = shape.count,
                                             .layout = 'C', .shape = shape.items});
}

const Type *read_dtype(ReferenceScope *scope, PyObject *object) {
    PyArray_Descr *dtype = (PyArray_Descr *)object;
    const Type *type = find_numeric_type(dtype);
    if (type) return type;
    if (!PyArray_ISNBO(dtype->byteorder))
        scope_reject(scope,
                     "kernels cannot use the byte-swapped dtype %s\nConvert it: a.astype(a.dtype.newbyteorder('=')).",
                     scope_read_string(scope, object, NULL));
    MlDtype ml_dtype = identify_ml_dtype(dtype);
    if (ml_dtype != ML_DTYPE_COUNT) return *ml_types[ml_dtype];
    if (PyDataType_HASSUBARRAY(dtype)) return read_subarray_type(scope, dtype);
    if (PyDataType_HASFIELDS(dtype)) return read_record_type(scope, dtype);
    size_t size = (size_t)PyDataType_ELSIZE(dtype);
    switch (dtype->type_num) {
    case NPY_DATETIME: return read_time_type(scope, object, TYPE_DATETIME);
    case NPY_TIMEDELTA: return read_time_type(scope, object, TYPE_TIMEDELTA);
    case NPY_STRING: return type_intern(scope->arena, &(Type){TYPE_CHARS, type_uint8, .size = size});
    case NPY_UNICODE: return type_intern(scope->arena, &(Type){TYPE_CHARS, type_uint32, .size = size});
    default: scope_reject(scope, "kernels cannot use the dtype %s", scope_read_string(scope, object, NULL));
    }
}

const Type *type_from_dtype(PyArray_Descr *dtype) {
    const Type *type = find_numeric_type(dtype);
    return type ? type : scope_run_for_type(read_dtype, (PyObject *)dtype);
}

/* ---- From types to dtypes ---- */

static PyObject *make_dtype(ReferenceScope *scope, const void *argument);

static PyObject *construct_dtype(ReferenceScope *scope, PyObject *description) {
    return scope_adopt(scope, PyObject_CallOneArg((PyObject *)&PyArrayDescr_Type, scope_adopt(scope, description)));
}

static PyObject *make_record_dtype(ReferenceScope *scope, const Type *type) {
    PyObject *names = scope_adopt(scope, PyList_New(0)), *formats = scope_adopt(scope, PyList_New(0)),
             *offsets = scope_adopt(scope, PyList_New(0));
    for (int i = 0; i < type->member_count; i++) {
        scope_check(scope, PyList_Append(names, scope_adopt(scope, PyUnicode_FromString(type->members[i].name))));
        scope_check(scope, PyList_Append(formats, make_dtype(scope, type->members[i].type)));
        scope_check(scope, PyList_Append(offsets, scope_adopt(scope, PyLong_FromSize_t(type->members[i].offset))));
    }
    return construct_dtype(scope, Py_BuildValue("{sO sO sO sn sO}", "names", names, "formats", formats, "offsets",
                                                offsets, "itemsize", (Py_ssize_t)type->size, "aligned",
                                                type->is_unaligned ? Py_False : Py_True));
}

PyObject *make_subarray_shape(ReferenceScope *scope, const Type *type) {
    PyObject *shape = scope_adopt(scope, PyTuple_New(type->ndim));
    for (int i = 0; i < type->ndim; i++)
        PyTuple_SET_ITEM(shape, i, Py_NewRef(scope_adopt(scope, PyLong_FromLongLong(type->shape[i]))));
    return shape;
}

static PyObject *make_dtype(ReferenceScope *scope, const void *argument) {
    const Type *type = argument;
    for (int i = 0; i < COUNT_OF(numeric_types); i++)
        if (*numeric_types[i].type == type)
            return scope_adopt(scope, (PyObject *)PyArray_DescrFromType(numeric_types[i].type_num));
    for (MlDtype id = 0; id < ML_DTYPE_COUNT; id++)
        if (*ml_types[id] == type) return scope_adopt(scope, (PyObject *)get_ml_dtype(id));
    if (type->shape)
        return construct_dtype(scope,
                               Py_BuildValue("OO", make_dtype(scope, type->element), make_subarray_shape(scope, type)));
    switch (type->kind) {
    case TYPE_DATETIME:
    case TYPE_TIMEDELTA:
        return construct_dtype(scope, PyUnicode_FromFormat(*type->tag ? "%c8[%s]" : "%c8",
                                                           type->kind == TYPE_DATETIME ? 'M' : 'm', type->tag));
    case TYPE_CHARS:
        return construct_dtype(scope, PyUnicode_FromFormat("%c%zu", type->element == type_uint8 ? 'S' : 'U',
                                                           type->size / type->element->size));
    case TYPE_ENUM: return make_dtype(scope, type->element);
    case TYPE_RECORD: return make_record_dtype(scope, type);
    default: scope_reject(scope, "NumPy has no dtype for %s", type->name);
    }
}

PyArray_Descr *dtype_from_type(const Type *type) { return (PyArray_Descr *)scope_run_for_object(make_dtype, type); }
