/* Parses a gufunc signature such as "(m,n),(n,p)->(m,p)". A number in place of a name fixes that dimension's extent. */
#pragma once

#include "python/support/python_api.h"

enum { MAX_ARGUMENTS = 32, MAX_CORE_DIMENSIONS = 64 }; /* MAX_ARGUMENTS counts inputs and outputs, of any ufunc. */

typedef struct CoreDimension {
    int offset, length; /* Of its name in the signature's `text`. */
    int64_t extent;     /* The value of the name if it is a number; otherwise -1. */
} CoreDimension;

typedef struct CoreSignature {
    int input_count, argument_count, dimension_count;
    int ndim[MAX_ARGUMENTS];                                     /* The number of core axes of each argument. */
    unsigned char dimension_indices[MAX_ARGUMENTS][KL_MAX_DIMS]; /* Into `dimensions`, by argument and core axis. */
    CoreDimension dimensions[MAX_CORE_DIMENSIONS];
    char text[];
} CoreSignature;

/* The caller frees the result with PyMem_Free. */
CoreSignature *core_signature_parse(const char *text);
