/* Predicates and accessors for common patterns of nodes. */
#pragma once

#include "compiler/ir/ir.h"

static inline bool is_special(const Node *node, int special) {
    return node->op == OP_SPECIAL && node->index == special;
}
/* Whether `node` is the special register, or its conversion to an integer type that holds all its values. */
static inline bool is_extended_special(const Node *node, int special) {
    bool is_extension = node->op == OP_CONVERT && scalar_is_integer(node->type) && get_scalar_size(node->type) >= 4;
    return is_special(is_extension ? node->args[0] : node, special);
}
static inline bool is_comparison(const Node *node) { return node->op >= OP_EQ && node->op <= OP_LE; }
static inline bool is_division(const Node *node) { return node->op >= OP_DIV && node->op <= OP_FLOOR_MOD; }
static inline bool is_check(const Node *node) { return node->op == OP_CHECK || node->op == OP_BOUNDS; }

enum { FIRST_BOUNDS_VALUE = 2 }; /* The index of the first operand of a BOUNDS that goes in its message. */
static inline bool is_deferrable_check(const Node *node) { return node->op == OP_BOUNDS && node->type != SCALAR_VOID; }
/* The index that a BOUNDS tests, before the extent is added to a negative one. */
static inline Node *get_unwrapped_index(const Node *check) {
    Node *index = check->args[0];
    return index->op == OP_WRAP && index->args[1] == check->args[1] ? index->args[0] : index;
}

/* An operation whose result depends only on its operands, and which needs no other attribute. */
static inline bool is_arithmetic(const Node *node) { return node->op >= OP_ADD && node->op <= OP_OFFSET; }

/* A load, a store or an atomic, of the element that its first operand addresses. */
static inline bool is_access(const Node *node) {
    if (node->op != OP_INTRINSIC) return node->op == OP_LOAD || node->op == OP_STORE;
    return node->intrinsic->effects & (READS | WRITES) && node->arg_count && node->args[0]->type == SCALAR_PTR;
}

/* The type that a plain load, a plain store or an atomic accesses; otherwise SCALAR_VOID. */
static inline ScalarType get_accessed_type(const Node *access) {
    if (access->op == OP_STORE) return access->args[1]->type;
    return access->op == OP_LOAD || has_trait(access, TRAIT_ATOMIC) ? access->type : SCALAR_VOID;
}

/* The integer that `node` extends or truncates, or else `node`. */
static inline Node *strip_conversions(Node *node) {
    while (node->op == OP_CONVERT && scalar_is_integer(node->type) && scalar_is_integer(node->args[0]->type))
        node = node->args[0];
    return node;
}

/* The start of the chain of OFFSET nodes that computes `address`. */
static inline Node *get_base_address(Node *address) {
    while (address->op == OP_OFFSET) address = address->args[0];
    return address;
}

/* Whether `base` is a static shared array, or dynamic shared memory. */
static inline bool is_shared_base(const Node *base) {
    return base->op == OP_SHARED || is_special(base, SPECIAL_DYNAMIC_SHARED);
}
