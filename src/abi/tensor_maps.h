/* The tensor maps that a launch encodes for TMA, and passes among a kernel's parameters. */
#pragma once

#include "abi/guards.h"

enum { MAX_TENSOR_RANK = 5, MAX_TENSOR_EXTENT = 1 << 30, TENSOR_MAP_SIZE = 128, TENSOR_MAP_ALIGNMENT = 64 };

typedef struct TensorMapSpec {
    int address_component, item_size, rank;
    RelationTerm extents[MAX_TENSOR_RANK], strides[MAX_TENSOR_RANK]; /* Innermost first. Strides are in bytes. */
    int row_size, row_count; /* Of the box. `row_size` is in bytes, and is also the width of the swizzle. */
    int parameter_offset;
} TensorMapSpec;

static inline uint64_t evaluate_tensor_term(const RelationTerm *term, const uint64_t *components) {
    uint64_t product = (uint64_t)term->coefficient;
    for (int i = 0; i < term->degree; i++) product *= components[term->operands[i]];
    return product;
}
