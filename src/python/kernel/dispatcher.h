/* The C base class of a jitted function, which maps the arguments of a call to an overload. Hold the GIL.
 *
 * The Python subclass owns the overloads, and is called only when the arguments' dispatch key is not in the cache. */
#pragma once

#include "python/kernel/argument_conversion.h"
#include "python/kernel/overload.h"

typedef struct DispatchEntry {  /* The cached overload resolution for one key. It lives as long as its dispatcher. */
    struct DispatchEntry *next; /* In its hash bucket, or in `unsigned_entries`. */
    struct DispatchEntry *next_owned; /* In Dispatcher.owned_entries. */
    int key_length;
    const uint64_t *key;
    PyObject *constants; /* As in MarshalledArguments. */
    Overload *overload;
    ArgumentConversion conversion;
    /* A list of entries that differ from this one only in that the argument at their `unsigned_index` is unsigned. */
    _Atomic(struct DispatchEntry *) unsigned_entries;
    int unsigned_index;
    Arena arena;
} DispatchEntry;

enum { DISPATCH_BUCKET_COUNT = 16 };

typedef struct Dispatcher { /* kernlet._core.Dispatcher */
    PyObject ob_base;
    _Atomic(DispatchEntry *) last_used_entry, buckets[DISPATCH_BUCKET_COUNT];
    /* Every entry that was ever created. Clearing the cache frees none, because another thread may be using one. */
    _Atomic(DispatchEntry *) owned_entries;
    PyObject *function; /* The Python function, whose parameters binding.h reads. */
    /* A call with fewer or more positional arguments than these goes through bind_arguments. */
    Py_ssize_t min_argument_count, max_positional_count;
    /* A bit for each parameter that is annotated cuda.Constant, or that typing has found `literally` to require. */
    _Atomic uint64_t constant_mask;
    PyObject *extensions;     /* A list. */
    char marks_numpy_scalars; /* Calls must use mark_numpy_scalars. */
    atomic_bool has_warned_small_grid, has_warned_implicit_copy;
} Dispatcher;

extern PyTypeObject dispatcher_type;
extern PyTypeObject host_dispatcher_type;                  /* host_call.c */
extern PyTypeObject kernel_dispatcher_type, launcher_type; /* launcher.c */

/* Marshals `args` into `out_arguments`, which the caller releases even on failure, and selects an overload. The bits of
 * `constant_mask` are added to the dispatcher's. Fails if no overload matches, or if a parameter cannot represent the
 * value of its argument. */
const DispatchEntry *dispatcher_resolve(Dispatcher *dispatcher, MarshalledArguments *out_arguments, Operands *operands,
                                        PyObject *const *args, Py_ssize_t count, uint64_t constant_mask);
const char *get_parameter_name(const DispatchEntry *entry, int argument_index);
/* The block of a forall launch with several axes (launcher.c). */
void choose_block_shape(const int64_t task_counts[3], int max_block_size, int64_t block[3]);
