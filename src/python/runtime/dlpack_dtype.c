#include "python/runtime/dlpack_dtype.h"

#include "python/runtime/ml_dtypes.h"
#include "runtime/interop/dlpack.h"

static const struct {
    uint8_t code, bits;
    int type_num;
} item_types[] = {
    {kDLFloat, 32, NPY_FLOAT32},     {kDLFloat, 64, NPY_FLOAT64},       {kDLFloat, 16, NPY_FLOAT16},
    {kDLInt, 32, NPY_INT32},         {kDLInt, 64, NPY_INT64},           {kDLInt, 16, NPY_INT16},
    {kDLInt, 8, NPY_INT8},           {kDLUInt, 8, NPY_UINT8},           {kDLUInt, 16, NPY_UINT16},
    {kDLUInt, 32, NPY_UINT32},       {kDLUInt, 64, NPY_UINT64},         {kDLBool, 8, NPY_BOOL},
    {kDLComplex, 64, NPY_COMPLEX64}, {kDLComplex, 128, NPY_COMPLEX128},
};

static const kl_item_type ml_item_types[ML_DTYPE_COUNT] = {
    {kDLBfloat, 16, 1}, {kDLFloat8_e4m3fn, 8, 1}, {kDLFloat8_e5m2, 8, 1}};

PyArray_Descr *dtype_from_item_type(kl_item_type type) {
    for (size_t i = 0; type.lanes == 1 && i < Py_ARRAY_LENGTH(item_types); i++)
        if (item_types[i].code == type.code && item_types[i].bits == type.bits)
            return PyArray_DescrFromType(item_types[i].type_num);
    for (MlDtype id = 0; type.lanes == 1 && id < ML_DTYPE_COUNT; id++)
        if (ml_item_types[id].code == type.code && ml_item_types[id].bits == type.bits) return get_ml_dtype(id);
    PyErr_Format(PyExc_BufferError, "no dtype matches DLPack's type code %d with %d bits and %d lanes", type.code,
                 type.bits, type.lanes);
    return NULL;
}

int dtype_to_item_type(PyArray_Descr *dtype, kl_item_type *out_type) {
    bool is_native_number = PyDataType_ISNUMBER(dtype) && PyArray_ISNBO(dtype->byteorder);
    for (size_t i = 0; is_native_number && i < Py_ARRAY_LENGTH(item_types); i++) {
        if (!PyArray_EquivTypenums(dtype->type_num, item_types[i].type_num)) continue;
        *out_type = (kl_item_type){item_types[i].code, item_types[i].bits, 1};
        return 0;
    }
    MlDtype id = identify_ml_dtype(dtype);
    if (id != ML_DTYPE_COUNT) {
        *out_type = ml_item_types[id];
        return 0;
    }
    PyErr_Format(PyExc_BufferError, "DLPack has no type for %R", dtype);
    return -1;
}
