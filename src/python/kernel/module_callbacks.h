/* The setup callbacks of linked code, which kernlet._jit.module_callbacks runs. Hold the GIL. */
#pragma once

#include "jit/compiled_kernel.h"
#include "python/support/python_api.h"

/* Overload._set_module_callbacks. It must precede compilation. */
PyObject *overload_set_module_callbacks(PyObject *self, PyObject *callbacks);
/* Runs the setup callbacks for the module of the loaded `kernel`, unless they have run since the device was reset.
 * The overload of `kernel` must have callbacks. */
int set_up_module(const CompiledKernel *kernel);
