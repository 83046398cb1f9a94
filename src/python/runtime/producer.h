/* Identifies the library that produced an array, and dispatches what Kernlet asks of it beyond the two protocols. */
#pragma once

#include "python/support/python_api.h"

#include "runtime/interop/dlpack.h"

#include <stdatomic.h>

/* Queries a library for its current stream on a device, which is identified by its DLPack type and id. */
typedef int (*CurrentStreamGetter)(int32_t device_type, int32_t device_id, void **out_stream);

/* The table in the capsule `__dlpack_c_exchange_api__`. Its functions return 0, or -1 with an exception set. */
typedef struct DLPackExchangeTable {
    DLPackVersion version;
    const struct DLPackExchangeTable *previous_version;
    void *allocate, *to_managed_tensor, *from_managed_tensor; /* Unused. */
    int (*describe)(void *object, DLTensor *out_tensor);      /* May be NULL. */
    CurrentStreamGetter current_stream;
} DLPackExchangeTable;

typedef enum ArrayLibrary { LIBRARY_OTHER, LIBRARY_TORCH, LIBRARY_CUPY } ArrayLibrary;

/* What is known of a type of array. Either function is NULL if the library provides none. */
typedef struct Producer {
    ArrayLibrary library;
    int (*describe)(void *object, DLTensor *out_tensor);
    CurrentStreamGetter get_current_stream;
} Producer;

typedef struct CachedProducer {
    PyTypeObject *type; /* Owned. */
    Producer producer;
} CachedProducer;

enum { PRODUCER_CACHE_SIZE = 8 };

/* The first types of torch and CuPy arrays that find_producer saw. Slots are filled in order, and never change. */
extern const CachedProducer *_Atomic cached_producers[PRODUCER_CACHE_SIZE];

/* A quick test that lets a launch skip the tests for every other kind of argument. Returns NULL on a miss. */
static inline const Producer *try_get_cached_producer(PyObject *object) {
    const CachedProducer *cached;
    for (int i = 0; i < PRODUCER_CACHE_SIZE && (cached = cached_producers[i]); i++)
        if (Py_IS_TYPE(object, cached->type)) return &cached->producer;
    return NULL;
}

/* Accepts any object. */
int find_producer(PyObject *object, Producer *out_producer);
/* Gives LEGACY_HANDLE for a library's null stream. */
int query_current_stream(CurrentStreamGetter get_current_stream, kl_device *device, uintptr_t *out_handle);

int init_producer_names(void);
