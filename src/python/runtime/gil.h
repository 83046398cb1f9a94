/* Releasing the GIL around library calls, and reaching Python from threads that do not hold it. */
#pragma once

#include "python/support/python_api.h"

/* Evaluates `call`, which returns a kl_status, with the GIL released. Raises a failure, and evaluates to -1 or 0. */
#define WITHOUT_GIL(call) \
    __extension__({ \
        PyThreadState *thread_state_ = PyEval_SaveThread(); \
        kl_status status_ = (call); \
        reacquire_gil(thread_state_, status_); \
    })
/* Reverses PyEval_SaveThread, releases any deferred references, and returns check_status(status). */
int reacquire_gil(PyThreadState *thread_state, kl_status status);

/* A kl_release callback that decrements the PyObject `object`. Any thread may call it, with or without the GIL. */
void release_python_reference(void *object);

/* Runs Python's signal handlers from a thread that has released the GIL. Returns true if one raised; the exception
 * stays set on this thread, and raise_status propagates it. */
bool check_python_signals(void);
