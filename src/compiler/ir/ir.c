#include "compiler/ir/ir.h"

#include <assert.h>

#define AS_NAME(id, name, effects) name,
#define AS_EFFECTS(id, name, effects) effects,

const char *get_op_name(Op op) {
    static const char *const names[] = {OPS(AS_NAME)};
    return names[op];
}

Effects get_node_effects(const Node *node) {
    static const Effects effects[] = {OPS(AS_EFFECTS)};
    if (node->op == OP_INTRINSIC) return node->intrinsic->effects;
    return node->op == OP_CALL ? node->callee->effects : effects[node->op];
}

Node *node_new(Arena *arena, Op op, ScalarType type, int count, Node *const *args) {
    Node *node = arena_alloc(arena, sizeof *node + (size_t)count * sizeof(Node *));
    node->op = op;
    node->type = type;
    node->arg_count = count;
    node->args = (Node **)(node + 1);
    for (int i = 0; args && i < count; i++) node->args[i] = args[i];
    return node;
}

Node *node_copy(Arena *arena, const Node *node) {
    Node *copy = node_new(arena, node->op, node->type, node->arg_count, node->args);
    copy->flags = node->flags;
    copy->bits = node->bits;
    copy->location = node->location;
    copy->name = node->name;
    copy->id = node->id;
    return copy;
}

void node_insert(Block *block, Node *before, Node *node) {
    node->block = block;
    node->next = before;
    node->previous = before ? before->previous : block->last;
    *(node->previous ? &node->previous->next : &block->first) = node;
    *(before ? &before->previous : &block->last) = node;
}

void node_remove(Node *node) {
    *(node->previous ? &node->previous->next : &node->block->first) = node->next;
    *(node->next ? &node->next->previous : &node->block->last) = node->previous;
    node->block = NULL;
}

void node_replace(Node *node, Node *replacement) {
    assert(node != replacement);
    if (node->block) node_remove(node);
    node->replacement = replacement;
}

Node *node_resolve(Node *node) {
    Node *end = node;
    while (end->replacement) end = end->replacement;
    while (node->replacement) {
        Node *next = node->replacement;
        node->replacement = end;
        node = next;
    }
    return end;
}

void function_resolve(Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) node->args[i] = node_resolve(node->args[i]);
}

void function_number(Function *function) {
    int id = 0;
    EACH (parameter, function->parameters) parameter->id = id++;
    EACH (block, function->blocks) {
        block->id = block_index;
        EACH_NODE (node, block) node->id = id++;
    }
    function->node_count = id;
}

double get_real_value(const Node *node) {
    union {
        uint64_t bits;
        float narrow;
        double wide;
    } view = {node->bits};
    return node->type == SCALAR_F32 ? view.narrow : view.wide;
}

const RaiseSite *create_raise_site(Arena *arena, const SourceLocation *location, const char *exception_name,
                                   const char *text) {
    return arena_copy(arena, &(RaiseSite){location, NULL, exception_name, text}, sizeof(RaiseSite));
}

Block *block_new(Arena *arena, Function *function) {
    Block *block = NEW(arena, Block);
    block->id = function->blocks.count;
    PUSH(arena, function->blocks, block);
    return block;
}

void block_drop_predecessor(Block *block, Block *predecessor) {
    int index = --block->predecessors.count, last = index;
    while (block->predecessors.items[index] != predecessor) index--;
    block->predecessors.items[index] = block->predecessors.items[last];
    for (Node *phi = block->first; phi && phi->op == OP_PHI; phi = phi->next)
        phi->args[index] = phi->args[--phi->arg_count];
}

Node *module_intern(Module *module, Op op, ScalarType type, uint64_t bits) {
    uint64_t key[] = {(uint64_t)op << 32 | type, bits};
    Node *node = map_get(&module->interned, key, sizeof key);
    if (node) return node;
    node = node_new(module->arena, op, type, 0, NULL);
    node->bits = bits;
    node->id = -1;
    map_put(module->arena, &module->interned, key, sizeof key, node);
    return node;
}
