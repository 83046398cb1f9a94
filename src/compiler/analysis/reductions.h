/* Recognises reductions: values that a loop accumulates in such a way that chunks of its iterations can compute partial
 * results independently. */
#pragma once

#include "compiler/ir/builder.h"

typedef struct LoopReduction {
    Node *phi;
    Op op;                      /* OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND, OP_OR or OP_XOR. */
    const Intrinsic *intrinsic; /* fmin or fmax, for floats; otherwise NULL. */
} LoopReduction;

/* `blocks` are the loop's, with its header first, and `phi` is one of the header's. False unless the loop uses the
 * accumulator only to update it, by one kind of operation. */
bool find_reduction(Arena *arena, const Function *function, Block *const *blocks, int block_count, Node *phi,
                    LoopReduction *out_reduction);
/* The accumulator's initial value in one chunk, given `initial`, its initial value in the whole loop. */
Node *build_reduction_start(Builder *b, const LoopReduction *reduction, Node *initial);
Node *build_reduction_combine(Builder *b, const LoopReduction *reduction, Node *total, Node *partial);
