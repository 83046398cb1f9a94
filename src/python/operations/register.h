/* Attaches the operations to the type DeviceNDArray, which python/runtime defines and which cannot depend on them. */
#pragma once

#include "python/support/python_api.h"

/* Call this before add_runtime readies the type. */
void set_array_operation_slots(void);
int add_array_operations(PyObject *module);
