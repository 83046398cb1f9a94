/* Untyped memory. Python holds it as a uint8 device array, which supplies copies, fills and views.
 * kernlet.cuda.cudadrv.memory wraps it in Numba's classes. */
#pragma once

#include "python/support/python_api.h"

/* Points `layout` at the start of a MemoryPointer or a device array, and borrows its memory. Fails if `layout` does not
 * fit. Adds VIEW_READ_ONLY to `*out_flags` if the memory is read-only. */
int bind_layout_to_memory(PyObject *memory_or_array, kl_array *layout, int *out_flags);
/* Creates a uint8 array over the whole of `memory`. Steals `memory`. */
PyObject *memory_to_byte_array(kl_memory *memory);

int add_memory(PyObject *module);
