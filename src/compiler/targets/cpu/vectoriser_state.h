/* The state of the vectoriser, which rebuilds a function for a SIMD group: one thread in each lane.
 *
 * A strided value stays one scalar, that of lane 0. Any other bool is a mask: a u32 with a bit for each lane. The other
 * values are vectors: phis, and intrinsics of prelude/cpu/simd.h, with the flag NODE_VECTOR. */
#pragma once

#include "compiler/analysis/uniformity.h"
#include "compiler/ir/patterns.h"

/* The new function is built with variables, which become phis. A variable is named by a source node and a role. */
typedef enum VariableRole {
    ROLE_VALUE,
    ROLE_LIVE_OUT, /* The value that each lane computed last, for use after a loop with a divergent exit. */
    ROLE_INCOMING, /* For a phi: the value that it will have when its block runs. */
    ROLE_MASK,     /* For the first node of a block: the lanes that are pending at that block. */
} VariableRole;

typedef struct IncompletePhi { /* A phi of the new function that has no operands yet, and its variable. */
    Node *phi;
    const Node *node;
    VariableRole role;
} IncompletePhi;

typedef struct Vectoriser {
    PassContext *p;
    const UniformityInfo *uniformity_info; /* Of the source function. */
    int lane_count;
    Builder b;           /* Adds nodes to the new function. */
    Block *source_block; /* The block that is being vectorised. */
    Node *mask;          /* Its active lanes, of which there is at least one. */
    bool is_convergent;  /* The function is a fast path, and `mask` has every lane. */
    Map definitions;     /* From a new block and a variable to the variable's latest value in that block. */
    LIST(IncompletePhi) incomplete_phis;
    double cost;      /* The estimated number of instructions that the new function runs. */
    double frequency; /* The estimated number of times that `source_block` runs. */
    bool has_scattered_access;
} Vectoriser;

/* A fast path returns whether it has finished, and need not restart. */
static inline void build_group_return(Vectoriser *v) {
    build_node(&v->b, OP_RETURN, SCALAR_VOID, v->b.function->results.count, (Node *[]){build_bool(&v->b, true)});
}

static inline Uniformity get_current_uniformity(const Vectoriser *v, const Node *node) {
    return get_uniformity(v->uniformity_info, node, v->source_block);
}

/* Costs are approximate instruction counts. */
static inline void add_vector_cost(Vectoriser *v, double cost) { v->cost += v->frequency * cost; }
static inline int estimate_scalar_cost(const Node *node) {
    if (node->op == OP_PHI || node->op == OP_JUMP || node->op == OP_CONVERT) return 0;
    if (is_intrinsic(node, INTRINSIC_ADD_PRIVATE) || is_intrinsic(node, INTRINSIC_ATOMIC_ADD_SINGLE_THREAD)) return 5;
    return node->op == OP_INTRINSIC ? 15 : is_division(node) ? 6 : 1;
}
