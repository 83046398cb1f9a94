#include "compiler/analysis/dependents.h"

#include "compiler/ir/patterns.h"

void mark_dependents(Block *const *blocks, int block_count, bool *marked) {
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < block_count; i++)
            EACH_NODE (node, blocks[i])
                for (int k = 0; k < node->arg_count && !marked[node->id]; k++)
                    if (!node_is_interned(node->args[k]) && marked[node->args[k]->id])
                        changed = marked[node->id] = true;
    }
}

bool *find_special_dependents(Arena *arena, const Function *function, int special) {
    bool *marked = NEW_ARRAY(arena, bool, function->node_count);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) marked[node->id] |= is_special(node->args[i], special);
    mark_dependents(function->blocks.items, function->blocks.count, marked);
    return marked;
}
