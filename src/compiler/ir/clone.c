#include "compiler/ir/clone.h"

#include <string.h>

static Block *map_block(Block *const *block_map, Block *block) {
    return block && block_map[block->id] ? block_map[block->id] : block;
}

void clone_blocks(Arena *arena, Function *destination, Block *const *blocks, int count, Block **block_map,
                  Node **node_map) {
    for (int i = 0; i < count; i++) {
        Block *block_copy = block_map[blocks[i]->id] = block_new(arena, destination);
        EACH_NODE (node, blocks[i]) node_insert(block_copy, NULL, node_map[node->id] = node_copy(arena, node));
    }
    for (int i = 0; i < count; i++) {
        Block *block_copy = block_map[blocks[i]->id];
        EACH (predecessor, blocks[i]->predecessors)
            PUSH(arena, block_copy->predecessors, map_block(block_map, predecessor));
        for (int k = 0; k < 2; k++) block_copy->successors[k] = map_block(block_map, blocks[i]->successors[k]);
        EACH_NODE (node, block_copy)
            for (Node **arg = node->args; arg < node->args + node->arg_count; arg++)
                if (!node_is_interned(*arg) && node_map[(*arg)->id]) *arg = node_map[(*arg)->id];
    }
}

Function *clone_function_header(Arena *arena, const Function *function) {
    Function *header = arena_copy(arena, function, sizeof *function);
    memset(&header->blocks, 0, sizeof header->blocks);
    return header;
}

Function *clone_function(Arena *arena, const Function *function) {
    Function *copy = clone_function_header(arena, function);
    clone_blocks(arena, copy, function->blocks.items, function->blocks.count,
                 NEW_ARRAY(arena, Block *, function->blocks.count), NEW_ARRAY(arena, Node *, function->node_count));
    return copy;
}

/* ---- Modules ---- */

typedef struct ModuleCopier {
    Module *module;
    Function **functions; /* By the original's id. */
} ModuleCopier;

static Function *copy_function(ModuleCopier *copier, const Function *function) {
    if (copier->functions[function->id]) return copier->functions[function->id];
    Arena *arena = copier->module->arena;
    Function *copy = copier->functions[function->id] = NEW(arena, Function);
    *copy = (Function){function->name,
                       function->location,
                       .effects = function->effects,
                       .inlining = function->inlining,
                       .external = function->external,
                       .node_count = function->node_count};
    Node **nodes = NEW_ARRAY(arena, Node *, function->node_count);
    EACH (type, function->results) PUSH(arena, copy->results, type);
    EACH (parameter, function->parameters)
        PUSH(arena, copy->parameters, nodes[parameter->id] = node_copy(arena, parameter));
    EACH (block, function->blocks) {
        Block *block_copy = block_new(arena, copy);
        EACH_NODE (node, block) node_insert(block_copy, NULL, nodes[node->id] = node_copy(arena, node));
    }
    EACH (block, function->blocks) {
        Block **block_map = copy->blocks.items, *block_copy = block_map[block_index];
        EACH (predecessor, block->predecessors) PUSH(arena, block_copy->predecessors, block_map[predecessor->id]);
        for (int i = 0; i < 2 && block->successors[i]; i++)
            block_copy->successors[i] = block_map[block->successors[i]->id];
        EACH_NODE (node, block_copy) {
            for (Node **arg = node->args; arg < node->args + node->arg_count; arg++)
                *arg = node_is_interned(*arg) ? module_intern(copier->module, (*arg)->op, (*arg)->type, (*arg)->bits)
                                              : nodes[(*arg)->id];
            if (node->op == OP_CALL) node->callee = copy_function(copier, node->callee);
        }
    }
    copy->id = copier->module->functions.count;
    PUSH(arena, copier->module->functions, copy);
    return copy;
}

Module *module_copy(Arena *arena, const Module *module, const Function *entry) {
    ModuleCopier copier = {NEW(arena, Module), NEW_ARRAY(arena, Function *, module->functions.count)};
    copier.module->arena = arena;
    copy_function(&copier, entry);
    return copier.module;
}
