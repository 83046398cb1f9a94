/* Calling CPython from code that fails by arena_throw.
 *
 * A throw skips any cleanup, so such code passes each new reference to a ReferenceScope, which releases it later.
 * Throughout this directory, a function that takes a scope or an arena runs under arena_try and fails by throwing:
 * KL_CALLBACK_FAILED if a Python exception is set. One that takes a scope returns borrowed references. */
#pragma once

#include "python/support/python_api.h"

#include "base/arena.h"
#include "compiler/program/types.h"

typedef struct ReferenceScope {
    Arena *arena;
    PyObject *references; /* A list that owns the adopted objects. */
} ReferenceScope;

/* Throws KL_CALLBACK_FAILED for the current Python exception. */
_Noreturn void throw_python_error(Arena *arena);
/* Throws KL_TYPING_ERROR. */
_Noreturn void scope_reject(ReferenceScope *scope, const char *format, ...) PRINTF(2, 3);
/* Throws if `result`, from a CPython call, is negative; otherwise returns it. */
int scope_check(ReferenceScope *scope, int result);

/* Steals the reference to `object` and returns it borrowed. Throws if `object` is NULL. */
PyObject *scope_adopt(ReferenceScope *scope, PyObject *object);
/* Like scope_adopt, but if `object` is NULL and the current exception matches `exception`, clears it and returns
 * NULL. */
PyObject *scope_try_adopt(ReferenceScope *scope, PyObject *object, PyObject *exception);

static inline PyObject *scope_get_attr(ReferenceScope *scope, PyObject *object, const char *name) {
    return scope_adopt(scope, PyObject_GetAttrString(object, name));
}
/* Returns NULL if `object` has no attribute `name`. */
static inline PyObject *scope_find_attr(ReferenceScope *scope, PyObject *object, const char *name) {
    return scope_try_adopt(scope, PyObject_GetAttrString(object, name), PyExc_AttributeError);
}
/* Equivalent to `from module_name import name`. */
PyObject *scope_import(ReferenceScope *scope, const char *module_name, const char *name);
/* Returns a borrowed reference to sys.modules[name], or NULL, with no exception, if it has not been imported. */
PyObject *find_loaded_module(const char *name);
int64_t scope_read_integer(ReferenceScope *scope, PyObject *object);
/* Copies str(object) into the arena as UTF-8. `out_size` may be NULL. */
const char *scope_read_string(ReferenceScope *scope, PyObject *object, size_t *out_size);

/* ---- Entry points from code that does not throw ---- */

/* Runs `body` under arena_try, and raises a thrown status as a Python exception. */
int arena_try_or_raise(Arena *arena, void (*body)(void *context), void *context);
/* Runs `body` in a new scope, and returns the status that it throws. */
kl_status scope_try(Arena *arena, void (*body)(ReferenceScope *scope, void *context), void *context);
/* These run a function in a new scope and a temporary arena, and raise a thrown status as a Python exception. */
int scope_run(void (*body)(ReferenceScope *scope, void *context), void *context);
const Type *scope_run_for_type(const Type *(*function)(ReferenceScope *scope, PyObject *object), PyObject *object);
/* Returns a new reference to the borrowed result of `function`. */
PyObject *scope_run_for_object(PyObject *(*function)(ReferenceScope *scope, const void *argument),
                               const void *argument);
