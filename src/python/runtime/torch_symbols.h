/* Direct calls into libtorch for the checks that a launch makes on each tensor. Each takes a few nanoseconds, where the
 * Python method takes about 100. */
#pragma once

#include "python/support/python_api.h"

#include <stdatomic.h>
#include <stdbool.h>

typedef struct TorchHandle { /* at::Tensor */
    struct TorchTensorImpl {
        void *vtable;
        uint64_t reference_counts;
        const void *storage; /* Not verified: compare it with the storage's `_cdata`. */
    } * impl;
} TorchHandle;

typedef struct TorchSymbols {
    bool (*is_neg)(const TorchHandle *tensor);
    bool (*is_conj)(const TorchHandle *tensor);
    bool (*is_inference)(const TorchHandle *tensor);
    void (*bump_version)(const TorchHandle *tensor); /* It throws for an inference tensor. */
} TorchSymbols;

/* NULL unless load_torch_symbols found every symbol, and the handle where get_torch_handle expects it. */
extern const TorchSymbols *_Atomic torch_symbols;

/* `tensor` is any tensor. This raises nothing. */
void load_torch_symbols(PyObject *tensor);
/* Whether the `_cdata` of a tensor or a storage is `address`. This raises nothing. */
bool has_torch_address(PyObject *object, const void *address);

static inline const TorchHandle *get_torch_handle(PyObject *tensor) { return (const TorchHandle *)(tensor + 1); }
