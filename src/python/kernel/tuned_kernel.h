/* The C base class of the result of cuda.autotune. */
#pragma once

#include "python/support/python_api.h"

extern PyTypeObject tuned_kernel_type;
