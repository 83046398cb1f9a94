/* Binding the keyword arguments and the defaults of a call, as Python does. A call with neither skips it. */
#pragma once

#include "python/kernel/dispatcher.h"

typedef struct KeywordArguments {
    PyObject *names; /* A tuple, or NULL. */
    PyObject *const *values;
} KeywordArguments;

static inline bool has_bindable_count(const Dispatcher *dispatcher, Py_ssize_t positional_count) {
    return positional_count < dispatcher->min_argument_count || positional_count > dispatcher->max_positional_count;
}

/* Returns a new tuple of the arguments in the order of the parameters, with the keyword-only ones last. It omits the
 * trailing defaults beyond `min_argument_count`, which the compiler reads as constants. `*out_constant_mask` has a bit
 * for each other default that must be a constant likewise. */
PyObject *bind_arguments(const Dispatcher *dispatcher, PyObject *const *args, Py_ssize_t positional_count,
                         KeywordArguments keywords, uint64_t *out_constant_mask);
