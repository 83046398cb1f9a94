/* The Stream methods that run Python code once the queued work completes: callbacks and asyncio futures. */
#pragma once

#include "python/support/python_api.h"

#include "python/runtime/stream.h"
#include "python/support/arguments.h"

PyObject *stream_add_callback(StreamObject *self, FASTCALL_PARAMETERS);
PyObject *stream_async_done(StreamObject *self, PyObject *unused);
