/* The private exception with which an array operation declines its arguments, before it has changed anything. Its
 * caller then lets NumPy compute the result on the host, or raise the error. */
#pragma once

#include "python/support/python_api.h"

/* Always returns NULL. */
PyObject *raise_unsupported(void);
/* If the current exception is that of raise_unsupported, clears it and returns true. */
bool catch_unsupported(void);

int init_unsupported_error(void);
