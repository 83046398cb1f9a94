/* Adding typed nodes to a function. Each is folded as it is made, so a result may be a constant or an older node. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct Builder {
    Arena *arena;
    Module *module;
    Function *function;
    Block *block;
    Node *before; /* New nodes go before this one; at the end of the block if NULL. Control flow needs NULL. */
    const SourceLocation *location;
    NodeFlags flags; /* Given to each new node. */
} Builder;

/* An array of nodes and its length, as two arguments. */
#define NODES(...) (int)(sizeof((Node *[]){__VA_ARGS__}) / sizeof(Node *)), ((Node *[]){__VA_ARGS__})

/* Wraps `value` to the width of an integer or bool type. A `value` of 0 is the zero of every type. */
Node *build_constant(Builder *b, ScalarType type, uint64_t value);
Node *build_int(Builder *b, int64_t value); /* An i64. */
Node *build_i32(Builder *b, int64_t value);
Node *build_bool(Builder *b, bool value);
Node *build_real(Builder *b, ScalarType type, double value); /* Rounded to a float type. */
Node *build_string(Builder *b, const char *text);            /* The address of a copy. */
Node *get_special_register(Builder *b, SpecialRegister special);

/* Adds a node as it is, without folding. */
Node *build_node(Builder *b, Op op, ScalarType type, int count, Node *const *args);
/* Any pure operation that needs only its operands. The rest of this group are shorthands. */
Node *build_operation(Builder *b, Op op, ScalarType type, int count, Node *const *args);
Node *build_unary(Builder *b, Op op, Node *x);
Node *build_binary(Builder *b, Op op, Node *x, Node *y);
/* `x` combined with a constant of its type. */
static inline Node *build_with_constant(Builder *b, Op op, Node *x, int64_t value) {
    return build_binary(b, op, x, build_constant(b, x->type, (uint64_t)value));
}
Node *build_select(Builder *b, Node *condition, Node *if_true, Node *if_false);
Node *build_convert(Builder *b, ScalarType type, Node *x);
Node *build_bitcast(Builder *b, ScalarType type, Node *x);
Node *build_offset(Builder *b, Node *address, Node *index, Node *stride);
Node *build_offset_by(Builder *b, Node *address, size_t bytes);

/* Whether the index of the BOUNDS `check` is out of bounds. */
Node *build_bounds_failure(Builder *b, const Node *check);

Node *build_local(Builder *b, size_t size, size_t alignment);
Node *build_load(Builder *b, ScalarType type, Node *address);
Node *build_store(Builder *b, Node *address, Node *value);

/* `type` may be SCALAR_VOID. */
Node *build_intrinsic(Builder *b, IntrinsicId id, ScalarType type, int count, Node *const *args);
/* For an intrinsic that has no template in the table. `c_template` serves both targets, and must outlive the module. */
Node *build_intrinsic_with_template(Builder *b, IntrinsicId id, const char *c_template, ScalarType type, int count,
                                    Node *const *args);
/* Adds the RESULT nodes of a void intrinsic or a call, which must be the last node added. */
Node **build_results(Builder *b, Node *call, int count, const ScalarType *types);
Node **build_call(Builder *b, Function *callee, int count, Node *const *args);

/* These end the current block. */
void build_jump(Builder *b, Block *target);
void build_branch(Builder *b, Node *condition, Block *if_true, Block *if_false);

/* IfBlocks blocks = build_if(b, condition); ...; build_else(b, &blocks); ...; build_end_if(b, &blocks). The call of
 * build_else is optional. */
typedef struct IfBlocks {
    Block *otherwise, *join;
} IfBlocks;
IfBlocks build_if(Builder *b, Node *condition);
void build_else(Builder *b, IfBlocks *blocks);
void build_end_if(Builder *b, IfBlocks *blocks);
/* After build_end_if: the value from the arm that ran. */
Node *build_if_result(Builder *b, Node *if_true, Node *if_false);

/* Nested loops over every index of `shape` (i64 extents), with the last axis innermost. Keep accumulators in memory
 * from build_local. */
typedef struct LoopNest {
    int ndim;
    Node **indices;
} LoopNest;
LoopNest build_loops(Builder *b, int ndim, Node *const *shape);
void build_end_loops(Builder *b, const LoopNest *loops);

/* A simpler node that equals the operation, or NULL. It may add nodes. */
Node *fold_operation(Builder *b, Op op, ScalarType type, int count, Node *const *args);
