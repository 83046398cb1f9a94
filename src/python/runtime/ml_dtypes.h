/* The float dtypes that NumPy lacks: those of ml_dtypes, or Kernlet's substitutes if ml_dtypes is not installed. */
#pragma once

#include "python/support/python_api.h"

typedef enum MlDtype { ML_BFLOAT16, ML_FLOAT8_E4M3FN, ML_FLOAT8_E5M2, ML_DTYPE_COUNT } MlDtype;

/* For an element of a substitute dtype, which NumPy represents as a record. */
#define OPAQUE_SCALAR_MESSAGE "a %s scalar needs the package ml_dtypes\nInstall it, or pass an array."

/* Returns ML_DTYPE_COUNT if `dtype` is none of them. */
MlDtype identify_ml_dtype(const PyArray_Descr *dtype);
/* Returns a new reference. */
PyArray_Descr *get_ml_dtype(MlDtype id);
