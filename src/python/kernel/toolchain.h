/* The Python interface of the toolchain and the cache. Hold the GIL. */
#pragma once

#include "python/support/python_api.h"
#include "toolchain/toolchain.h"

extern PyMethodDef toolchain_functions[];

/* As check_status, but a failure of the toolchain raises the exception that Numba has for it. */
int check_toolchain_status(kl_status status);

/* These copy into `arena`, and fail by arena_throw. */
const char *copy_path(Arena *arena, PyObject *path); /* Returns NULL for None. */
/* From a tuple with a string for each command-line argument. */
void read_compiler_options(Arena *arena, PyObject *options, BuildOptions *build_options);
/* From a tuple with an item for each member of CacheLocation. */
CacheLocation read_cache_location(Arena *arena, PyObject *location);
