/* Imports other libraries' arrays by DLPack: through the type's C exchange table if it has one, or else a capsule. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/foreign_array.h"

/* Reads `foreign->producer`, and sets the other members. If the producer has no current stream, orders `stream`, unless
 * that is NULL, after its pending work. Returns 1, 0 if `object` does not support DLPack, or -1. */
int describe_by_dlpack(PyObject *object, kl_stream *stream, ForeignArray *foreign);

int add_dlpack(PyObject *module);
