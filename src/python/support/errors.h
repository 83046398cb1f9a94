/* Exceptions and warnings.
 *
 * `name` is that of a class in kernlet.errors. It is looked up on every call, because the import hook rebinds those
 * names to Numba's classes. `format` is a PyUnicode_FromFormat format. */
#pragma once

#include "python/support/python_api.h"

/* Returns a new reference. */
PyObject *get_error_class(const char *name);
/* Always returns NULL. */
PyObject *raise_kernlet_error(const char *name, const char *format, ...);
/* Attributes the warning to the calling Python line. Returns -1 if a filter turned it into an exception, else 0. */
int issue_kernlet_warning(const char *name, const char *format, ...);

/* Clears the current exception and returns a new reference to it. */
PyObject *take_exception(void);
/* Sets `exception` as the current exception, stealing the reference. */
void restore_exception(PyObject *exception);
