/* The graph type: records the work queued in a `with` block, and replays it. */
#pragma once

#include "python/support/python_api.h"

int add_graphs(PyObject *module);
