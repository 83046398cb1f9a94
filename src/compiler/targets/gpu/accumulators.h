/* Thread-private variables that collect the operands of combinable atomics (analysis/combinable_atomics.h).
 *
 * An accumulator starts at the identity of its update, and is applied to memory only if it has changed. So no address
 * is accessed that the original would not have accessed. */
#pragma once

#include "compiler/analysis/combinable_atomics.h"

typedef struct Update { /* A kind of atomic. */
    IntrinsicId id;
    ScalarType type;
} Update;

static inline Update get_update(const Node *atomic) { return (Update){atomic->intrinsic->id, atomic->type}; }

/* The operand that changes no element: -0.0 for a float sum, and NaN for nanmin and nanmax. */
Node *build_identity(Builder *b, Update update);
/* The operand that has the effect of `first` and then `second`. */
Node *build_combination(Builder *b, Update update, Node *first, Node *second);
/* Gives lane 0 the combination of `value` from all 32 lanes, which must run this together. */
Node *build_warp_reduction(Builder *b, Update update, Node *value);
/* Whether the bits of `value` differ from the identity's. */
Node *build_identity_test(Builder *b, Update update, Node *value);

/* Adds a variable at the start of the entry, and replaces each of the `atomics` by an update of it. */
Node *redirect_to_accumulator(PassContext *p, Node *const *atomics, int count);

/* Combines the atomics of a basic block that have the same address. Returns whether it did, and then the entry is
 * unclean. */
bool merge_repeated_atomics(PassContext *p, const AtomicArray *array);
/* Finds one address that is invariant in a loop but not constant, and moves its atomics to that loop's exits. Returns
 * whether it did, and then the entry is unclean. */
bool sink_invariant_atomics(PassContext *p, const AtomicArray *array);
/* Whether sink_invariant_atomics would. */
bool has_invariant_atomic(PassContext *p, const AtomicArray *array);
