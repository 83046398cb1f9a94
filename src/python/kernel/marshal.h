/* Flattening the arguments of one call into components, with a dispatch key that encodes their types.
 *
 * Creating a Type takes a lock and a hash, so a call creates none. It appends a word for each value to the key instead,
 * and the key is decoded into types only if the dispatcher has not seen it before. Hold the GIL. */
#pragma once

#include "compiler/program/types.h"
#include "python/runtime/layout.h"
#include "python/runtime/operands.h"

typedef struct MarshalledArray { /* An array or a record. */
    const ArrayView *view;       /* NULL in a host call. */
    PyObject *object;            /* Borrowed. In a host call, it is a NumPy array or record. */
    int component;               /* The index of its address. */
    int argument_index;
    int flags; /* As in ArrayView. */
} MarshalledArray;

enum { MARSHAL_INLINE_CAPACITY = 256 };

typedef struct MarshalledArguments {
    Operands *operands; /* NULL in a host call, which uses NumPy's arrays in place. */
    int key_length, component_count, array_count;
    int capacity; /* Of each of the four buffers that follow. */
    uint64_t *key, *components;
    MarshalledArray *arrays;
    kl_memory **memories;   /* One for each array. */
    int array_flags;        /* The union of the arrays' flags. */
    int argument_index;     /* Of the argument that is being marshalled. */
    uint64_t constant_mask; /* As given to marshal_arguments. */
    /* NULL, or a tuple with an item for each argument: the argument itself if it is a compile-time constant, a nested
     * tuple of this kind if it is a tuple with such a member, and otherwise None. */
    PyObject *constants;
    PyObject *last_constant; /* Owned: that item for the last value that was added, or NULL in place of None. */
    struct {
        uint64_t key[MARSHAL_INLINE_CAPACITY], components[MARSHAL_INLINE_CAPACITY];
        MarshalledArray arrays[MARSHAL_INLINE_CAPACITY];
        kl_memory *memories[MARSHAL_INLINE_CAPACITY];
    } inline_storage;
} MarshalledArguments;

/* Release `arguments` even if this fails. Host arrays have their host addresses until stage_marshalled_arrays. An
 * argument whose bit is set in `constant_mask` becomes a compile-time constant, unless it is mutable. */
int marshal_arguments(MarshalledArguments *arguments, Operands *operands, PyObject *const *args, Py_ssize_t count,
                      uint64_t constant_mask);
/* For code in which a np.float64 differs from a Python float: makes numpy.generic the constant of each
 * argument that is a NumPy number, and adds its index to the key. Call it after marshal_arguments. */
int mark_numpy_scalars(MarshalledArguments *arguments, PyObject *const *args, Py_ssize_t count);
/* Allocates device memory for the host arrays, and updates `components` and `memories`. */
int stage_marshalled_arrays(MarshalledArguments *arguments);
void release_marshalled_arguments(MarshalledArguments *arguments);
/* Returns the type of each of the `count` arguments. Fails by arena_throw. */
const Type **decode_argument_types(Arena *arena, const MarshalledArguments *arguments, int count);
