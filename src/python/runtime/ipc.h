/* Shares device memory with other processes. Python holds a kl_ipc_handle as bytes. */
#pragma once

#include "python/support/python_api.h"

int add_ipc(PyObject *module);
