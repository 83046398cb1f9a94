#include "compiler/transforms/unread_temporaries.h"

#include "compiler/analysis/address_flow.h"
#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/cfg.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/extents.h"
#include "compiler/transforms/temporary_promotion.h"

/* Removes the stores to `local` if it has no other use, and returns whether it did. */
static bool remove_stores_if_unread(AddressFlow *flow, Node *local) {
    NodeList derived = list_derived_nodes(flow, local), stores = {0};
    EACH (address, derived)
        for (const AddressUse *use = flow->uses[address->id]; use; use = use->next) {
            if (use->operand_index || (use->user->op != OP_STORE && use->user->op != OP_OFFSET)) return false;
            if (use->user->op == OP_STORE) PUSH(flow->arena, stores, use->user);
        }
    EACH (store, stores) node_remove(store);
    return stores.count > 0;
}

static bool remove_dead_stores(PassContext *p, Function *function) {
    NodeList locals = list_locals(p->arena, function);
    AddressFlow flow = build_address_flow(p->arena, function);
    bool changed = false;
    EACH (local, locals) changed |= local->flags & NODE_ARRAY && remove_stores_if_unread(&flow, local);
    return changed;
}

/* Marks the loops around `block` that do not contain `user_block`, which may be NULL. */
static void mark_loops_as_needed(Loop *const *loops, bool *is_needed, const Block *block, const Block *user_block) {
    for (const Loop *loop = loops[block->id]; loop && !loop_contains(loops, loop, user_block); loop = loop->parent)
        is_needed[loop->header->id] = true;
}

/* Removes each loop of an array operation that has no effect and no result. Those always terminate. */
static bool remove_empty_loops(PassContext *p, Function *function) {
    Loop **loops = find_loops(p->arena, function);
    bool *is_needed = NEW_ARRAY(p->arena, bool, function->blocks.count), changed = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node != block->last && get_node_effects(node) & ~READS)
                mark_loops_as_needed(loops, is_needed, block, NULL);
            for (int i = 0; i < node->arg_count; i++)
                if (node->args[i]->block) mark_loops_as_needed(loops, is_needed, node->args[i]->block, block);
        }
    CountedLoops counted_loops = find_counted_loops(p->arena, function, loops);
    EACH (loop, counted_loops) {
        if (!(loop.counter->flags & NODE_ARRAY) || is_needed[loop.header->id]) continue;
        fold_branch(loop.header, 1);
        changed = true;
    }
    return changed;
}

void remove_unread_temporaries(PassContext *p, Function *function) {
    if (!has_array_operations(function)) return;
    clean_up_function(p, function);
    promote_temporaries(p, function); /* An accumulator in memory would keep its loop. */
    while (remove_dead_stores(p, function) || remove_empty_loops(p, function)) clean_up_function(p, function);
}
