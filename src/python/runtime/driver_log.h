/* Forwards the names of CUDA driver calls to the logger in kernlet.cuda.cudadrv.log. */
#pragma once

#include "python/support/python_api.h"

/* Enables or disables the forwarding, according to the logger's current level. */
int apply_driver_log(void);
