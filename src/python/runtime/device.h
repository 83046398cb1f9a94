/* Functions on devices and their memory pools, by ordinal. kernlet.cuda.cudadrv builds Numba's Device and Context
 * classes on them. */
#pragma once

#include "python/support/python_api.h"

/* An "O&" converter from an ordinal to a `kl_device *`. */
int device_converter(PyObject *ordinal, void *out_device);
/* Sets the limits of the device's pool from CUDA_DEALLOCS_COUNT and CUDA_DEALLOCS_RATIO. */
int apply_pool_limits(kl_device *device);

int add_devices(PyObject *module);
