/* Initialises the generator states of kernlet.cuda.random on the host. */
#pragma once

#include "python/support/python_api.h"

int add_random(PyObject *module);
