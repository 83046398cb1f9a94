/* The Event type: a point in a stream, for synchronisation or timing. */
#pragma once

#include "python/support/python_api.h"

int add_events(PyObject *module);
