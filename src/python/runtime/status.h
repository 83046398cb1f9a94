/* Converts a kl_status to a Python exception. */
#pragma once

#include "python/support/python_api.h"

/* Raises the exception for `status`, which must not be NULL, frees `status`, and returns NULL. */
PyObject *raise_status(kl_status status);

/* Returns 0 if `status` is NULL; otherwise raises it and returns -1. */
static inline int check_status(kl_status status) {
    if (!status) return 0;
    raise_status(status);
    return -1;
}

/* Returns the tag by which a kl_raise_site identifies `class`, or the builtin exception `name` if `class` is NULL. The
 * tag is valid only in this process. It needs no GIL. */
int64_t get_exception_tag(PyObject *class, const char *name);
/* Call this before a kernel with the tag of `class` runs, unless that is a builtin. The class is never released. */
int register_exception_class(PyObject *class);
/* For a status with the code KL_KERNEL_RAISED. It needs no GIL. */
const char *get_raised_class_name(kl_status status);

int init_exception_tags(PyObject *module);
