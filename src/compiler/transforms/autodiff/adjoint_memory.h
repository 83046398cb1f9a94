/* The derivatives of loads, stores and atomic additions.
 *
 * A mutable object has adjoint memory of the same size. The reverse of a load adds to the element's adjoint. That of a
 * store takes the adjoint and leaves 0, since the old value had no effect from there on. If several threads store the
 * same value to one element, the exchange gives the adjoint to one of them. Any other array's loads add directly to its
 * gradient, and its stores read its gradient. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

enum { ADJOINT_WORD_SIZE = 4 }; /* The adjoint memory of a shared array is aligned and padded to this. */

/* Allocates the copies and the adjoint memory, and sets the `adjoint_address` of the accesses. */
void create_adjoint_memory(Differentiator *d);
/* For an access that has an `adjoint_address`. */
void propagate_access_adjoint(ReverseSweep *sweep, Node *access);
/* Redirects the forward sweep's accesses to the copies, and removes its other writes to the user's memory. */
void redirect_forward_accesses(Differentiator *d);

typedef enum Contention { CONTENTION_NONE, CONTENTION_POSSIBLE, CONTENTION_IN_ROW } Contention;

/* Adds `term` to the element of `type` at `address`. */
void build_accumulation(Builder *b, Node *address, ScalarType type, Node *term, Contention contention);
