/* The derivative of a warp shuffle: each lane gets the sum of the adjoints of the lanes that read its value. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

enum { SHUFFLE_MASK, SHUFFLE_VALUE, SHUFFLE_LANE }; /* The operands. */

static inline bool is_shuffle(const Node *node) {
    return node->op == OP_INTRINSIC && node->intrinsic->id >= INTRINSIC_SHUFFLE &&
           node->intrinsic->id <= INTRINSIC_SHUFFLE_XOR;
}

/* Returns the adjoint of the value operand, given that of the result. */
Node *build_shuffle_adjoint(ReverseSweep *sweep, Node *shuffle, Node *adjoint);
