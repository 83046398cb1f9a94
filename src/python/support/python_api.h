/* The CPython, NumPy and libkernlet headers, configured for the extension. Include this before any system header.
 *
 * Conventions for the whole extension, unless a comment says otherwise: the caller holds the GIL; a failure returns -1
 * or NULL with a Python exception set; and each `add_*(module)` function adds one file's types and functions to
 * kernlet._core. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL kernlet_numpy_api
#ifndef DEFINE_NUMPY_API_TABLE
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "base/status.h"
