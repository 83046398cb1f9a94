/* Finds the atomics on global memory that may be delayed, and combined with each other.
 *
 * Such an atomic is an associative and commutative update whose result is unused, of an element that nothing else in
 * the kernel accesses, except the same kind of update. The caller must rule out fences, spin-waits and calls, and add a
 * guard that the array overlaps no other. */
#pragma once

#include "compiler/program/guard_operands.h"
#include "compiler/program/pass_context.h"

typedef struct AtomicArray {
    Node *base;
    GuardOperand operand;
    LIST(Node *) atomics; /* The combinable ones. Unless they are all of one kind, each has a constant offset. */
} AtomicArray;

typedef LIST(AtomicArray) AtomicArrays;

/* In the entry. `out_obstacle` gets a phrase about an unused atomic that is not combinable, or NULL. */
AtomicArrays find_combinable_atomics(PassContext *p, const char **out_obstacle);
/* By node id: whether the node is an operand. */
bool *find_used_nodes(Arena *arena, const Function *function);
/* Whether `node` is an associative and commutative atomic whose result is unused. */
bool is_unused_update(const bool *is_used, const Node *node);
/* Gives the distance in bytes of `address` from its base. False if that is not a constant. */
bool get_constant_offset(const Node *address, int64_t *out_offset);

static inline bool are_same_update(const Node *a, const Node *b) {
    return a->intrinsic->id == b->intrinsic->id && a->type == b->type;
}
