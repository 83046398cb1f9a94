/* cuda.time_launch. */
#pragma once

#include "python/support/python_api.h"

extern PyMethodDef timing_functions[];
