/* Recognises an array that is on a device, whichever library or protocol provides it. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/array.h"
#include "python/runtime/foreign_array.h"

/* Describes `object` by DLPack or by the CUDA Array Interface, and calls accept_foreign_array.
 * Returns 1, 0 if `object` supports neither protocol, or -1. */
int describe_foreign_array(PyObject *object, ConsumerStream *consumer, ForeignArray *out_foreign);
/* Sets `*out_array` to a new reference to a device array over `object`: a Kernlet device array, a mapped or managed
 * array, or another library's device array. Unless `consumer` is NULL, it is ordered with that library's stream.
 * Returns 1, 0 for any other object, or -1. */
int array_import(PyObject *object, ConsumerStream *consumer, DeviceArray **out_array);
