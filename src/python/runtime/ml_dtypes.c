#include "python/runtime/ml_dtypes.h"

#include "python/support/calls.h"

static const char *const names[ML_DTYPE_COUNT] = {"bfloat16", "float8_e4m3fn", "float8_e5m2"};
static _Atomic(PyArray_Descr *) imported_dtypes[ML_DTYPE_COUNT]; /* Each is set by its first get_ml_dtype. */

MlDtype identify_ml_dtype(const PyArray_Descr *dtype) {
    static const char prefix[] = "ml_dtypes.";
    const char *name = dtype->typeobj->tp_name;
    if (!strncmp(name, prefix, strlen(prefix))) name += strlen(prefix);
    MlDtype id = 0;
    while (id < ML_DTYPE_COUNT && dtype != imported_dtypes[id] && strcmp(name, names[id]) != 0) id++;
    return id;
}

PyArray_Descr *get_ml_dtype(MlDtype id) {
    if (!imported_dtypes[id])
        imported_dtypes[id] =
            (PyArray_Descr *)call_python("kernlet.cuda.cudadrv.devicearray", "get_ml_dtype", "(s)", names[id]);
    return (PyArray_Descr *)Py_XNewRef(imported_dtypes[id]);
}
