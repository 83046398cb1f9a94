#include "compiler/ir/builder.h"

#include "compiler/ir/bits.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* ---- Constants ---- */

Node *build_constant(Builder *b, ScalarType type, uint64_t value) {
    return module_intern(b->module, OP_CONSTANT, type, bits_wrap(type, value));
}

Node *build_int(Builder *b, int64_t value) { return build_constant(b, SCALAR_I64, (uint64_t)value); }

Node *build_i32(Builder *b, int64_t value) { return build_constant(b, SCALAR_I32, (uint64_t)value); }

Node *build_bool(Builder *b, bool value) { return build_constant(b, SCALAR_BOOL, value); }

Node *build_real(Builder *b, ScalarType type, double value) {
    return build_constant(b, type, real_to_bits(type, value));
}

Node *build_string(Builder *b, const char *text) {
    /* Equal texts are one node. No key of another interned node begins with this byte. */
    const char *key = arena_format(b->arena, "\377%s", text);
    size_t size = strlen(key);
    Node *node = map_get(&b->module->interned, key, size);
    if (node) return node;
    Data *data = NEW(b->arena, Data);
    *data = (Data){.size = size, .alignment = 1, .bytes = key + 1};
    node = module_intern(b->module, OP_DATA, SCALAR_PTR, (uintptr_t)data);
    map_put(b->arena, &b->module->interned, key, size, node);
    return node;
}

Node *get_special_register(Builder *b, SpecialRegister special) {
    bool is_address = special == SPECIAL_DYNAMIC_SHARED || special >= SPECIAL_WORK;
    return module_intern(b->module, OP_SPECIAL, is_address ? SCALAR_PTR : SCALAR_I32, special);
}

/* ---- Operations ---- */

Node *build_node(Builder *b, Op op, ScalarType type, int count, Node *const *args) {
    Node *node = node_new(b->arena, op, type, count, args);
    node->location = b->location;
    node->flags = b->flags;
    node_insert(b->block, b->before, node);
    return node;
}

Node *build_operation(Builder *b, Op op, ScalarType type, int count, Node *const *args) {
    Node *folded = fold_operation(b, op, type, count, args);
    return folded ? folded : build_node(b, op, type, count, args);
}

Node *build_unary(Builder *b, Op op, Node *x) { return build_operation(b, op, x->type, NODES(x)); }

Node *build_binary(Builder *b, Op op, Node *x, Node *y) {
    assert(x->type == y->type);
    return build_operation(b, op, op >= OP_EQ && op <= OP_LE ? SCALAR_BOOL : x->type, NODES(x, y));
}

Node *build_select(Builder *b, Node *condition, Node *if_true, Node *if_false) {
    assert(condition->type == SCALAR_BOOL && if_true->type == if_false->type);
    return build_operation(b, OP_SELECT, if_true->type, NODES(condition, if_true, if_false));
}

Node *build_convert(Builder *b, ScalarType type, Node *x) {
    return x->type == type ? x : build_operation(b, OP_CONVERT, type, NODES(x));
}

Node *build_bitcast(Builder *b, ScalarType type, Node *x) {
    return x->type == type ? x : build_operation(b, OP_BITCAST, type, NODES(x));
}

Node *build_offset(Builder *b, Node *address, Node *index, Node *stride) {
    return build_operation(b, OP_OFFSET, SCALAR_PTR, NODES(address, index, stride));
}

Node *build_offset_by(Builder *b, Node *address, size_t bytes) {
    return bytes ? build_offset(b, address, build_int(b, (int64_t)bytes), build_int(b, 1)) : address;
}

Node *build_bounds_failure(Builder *b, const Node *check) {
    ScalarType type = get_integer_scalar(get_scalar_size(check->args[0]->type), false);
    Node *extent = build_convert(b, type, node_resolve(check->args[1]));
    return build_binary(b, OP_LE, extent, build_convert(b, type, node_resolve(check->args[0])));
}

Node *build_local(Builder *b, size_t size, size_t alignment) {
    Node *node = build_node(b, OP_LOCAL, SCALAR_PTR, 0, NULL);
    node->data = arena_copy(b->arena, &(Data){.size = size, .alignment = alignment}, sizeof(Data));
    return node;
}

Node *build_load(Builder *b, ScalarType type, Node *address) { return build_node(b, OP_LOAD, type, NODES(address)); }

Node *build_store(Builder *b, Node *address, Node *value) {
    return build_node(b, OP_STORE, SCALAR_VOID, NODES(address, value));
}

/* ---- Calls ---- */

Node **build_results(Builder *b, Node *call, int count, const ScalarType *types) {
    Node **results = NEW_ARRAY(b->arena, Node *, count);
    for (int i = 0; i < count; i++) {
        results[i] = build_node(b, OP_RESULT, types[i], NODES(call));
        results[i]->index = i;
    }
    return results;
}

Node *build_intrinsic(Builder *b, IntrinsicId id, ScalarType type, int count, Node *const *args) {
    Node *node = build_node(b, OP_INTRINSIC, type, count, args);
    node->intrinsic = get_intrinsic(id);
    return node;
}

Node *build_intrinsic_with_template(Builder *b, IntrinsicId id, const char *c_template, ScalarType type, int count,
                                    Node *const *args) {
    Node *node = build_intrinsic(b, id, type, count, args);
    node->intrinsic = create_intrinsic(b->arena, id, c_template);
    return node;
}

Node **build_call(Builder *b, Function *callee, int count, Node *const *args) {
    Node *node = build_node(b, OP_CALL, SCALAR_VOID, count, args);
    node->callee = callee;
    return build_results(b, node, callee->results.count, callee->results.items);
}

/* ---- Control flow ---- */

static void link_blocks(Builder *b, int successor_index, Block *target) {
    b->block->successors[successor_index] = target;
    PUSH(b->arena, target->predecessors, b->block);
}

void build_jump(Builder *b, Block *target) {
    build_node(b, OP_JUMP, SCALAR_VOID, 0, NULL);
    link_blocks(b, 0, target);
}

void build_branch(Builder *b, Node *condition, Block *if_true, Block *if_false) {
    build_node(b, OP_BRANCH, SCALAR_VOID, NODES(condition));
    link_blocks(b, 0, if_true);
    link_blocks(b, 1, if_false);
}

IfBlocks build_if(Builder *b, Node *condition) {
    Block *then = block_new(b->arena, b->function);
    IfBlocks blocks = {block_new(b->arena, b->function), block_new(b->arena, b->function)};
    build_branch(b, condition, then, blocks.otherwise);
    b->block = then;
    return blocks;
}

void build_else(Builder *b, IfBlocks *blocks) {
    build_jump(b, blocks->join);
    b->block = blocks->otherwise;
    blocks->otherwise = NULL;
}

void build_end_if(Builder *b, IfBlocks *blocks) {
    if (blocks->otherwise) build_else(b, blocks);
    build_jump(b, blocks->join);
    b->block = blocks->join;
}

Node *build_if_result(Builder *b, Node *if_true, Node *if_false) {
    if (if_true == if_false) return if_true;
    Builder at_start = *b;
    at_start.before = b->block->first;
    return build_node(&at_start, OP_PHI, if_true->type, NODES(if_true, if_false));
}

LoopNest build_loops(Builder *b, int ndim, Node *const *shape) {
    LoopNest loops = {ndim, NEW_ARRAY(b->arena, Node *, ndim)};
    for (int axis = 0; axis < ndim; axis++) {
        Block *header = block_new(b->arena, b->function), *body = block_new(b->arena, b->function);
        build_jump(b, header);
        b->block = header;
        Node *index = loops.indices[axis] = build_node(b, OP_PHI, SCALAR_I64, NODES(build_int(b, 0), NULL));
        build_branch(b, build_node(b, OP_LT, SCALAR_BOOL, NODES(index, shape[axis])), body,
                     block_new(b->arena, b->function));
        b->block = body;
    }
    return loops;
}

void build_end_loops(Builder *b, const LoopNest *loops) {
    for (int axis = loops->ndim - 1; axis >= 0; axis--) {
        Node *index = loops->indices[axis];
        index->args[1] = build_node(b, OP_ADD, SCALAR_I64, NODES(index, build_int(b, 1)));
        build_jump(b, index->block);
        b->block = index->block->successors[1];
    }
}
