/* Conversions between NumPy dtypes and DLPack data types. Both raise BufferError for a type with no equivalent. */
#pragma once

#include "python/support/python_api.h"

/* Returns a new reference. */
PyArray_Descr *dtype_from_item_type(kl_item_type type);
int dtype_to_item_type(PyArray_Descr *dtype, kl_item_type *out_type);
