#include "compiler/transforms/load_elimination.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

bool is_noalias_load(const PassContext *p, const Node *node) {
    const Node *base = node->op == OP_LOAD ? get_base_address(node->args[0]) : NULL;
    return base && base->op == OP_PARAMETER && p->access_info.noalias[base->id];
}

bool is_repeatable(const PassContext *p, const Node *node) {
    if (node->op != OP_LOAD) return node->op == OP_BOUNDS;
    const Node *base = get_base_address(node->args[0]);
    return base->op == OP_DATA || (is_noalias_load(p, node) && !p->access_info.written[base->id]);
}

void eliminate_redundant_loads(PassContext *p) { eliminate_redundant_loads_in(p, get_entry_function(p->module)); }

void eliminate_redundant_loads_in(PassContext *p, Function *entry) {
    if (entry->inlining == INLINE_NEVER) return; /* A recursive call may pass other arrays. */
    Map latest = {0};
    Block **order = list_dominator_preorder(p->arena, entry);
    for (int i = 0; i < entry->blocks.count; i++)
        EACH_NODE (node, order[i]) {
            if (!is_repeatable(p, node)) continue;
            uintptr_t key[] = {(uintptr_t)node_resolve(node->args[0]),
                               node->op == OP_LOAD ? node->type : (uintptr_t)node_resolve(node->args[1])};
            Node *earlier = map_get(&latest, key, sizeof key);
            if (earlier && earlier->type == node->type && block_dominates(earlier->block, node->block))
                node_replace(node, earlier);
            else
                map_put(p->arena, &latest, key, sizeof key, node);
        }
    simplify_function(p, entry);
}
