#include "compiler/transforms/store_sinking.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/scalar_promotion.h"

enum { MAX_SUNK_STORES = 16, MAX_LOOP_NODES = 2000 };

static bool can_sink(const PassContext *p, const CountedLoop *loop, const Node *store) {
    const Node *base = get_base_address(store->args[0]);
    if (base->op != OP_PARAMETER || !p->access_info.noalias[base->id] || store->flags & NODE_UNALIGNED) return false;
    if (!runs_in_every_iteration(loop, store->block) || !is_loop_invariant(loop, store->args[0])) return false;
    EACH (block, loop->blocks)
        EACH_NODE (node, block)
            if (get_node_effects(node) & (READS | WRITES) &&
                (may_overlap_partly(node, store) || (block == loop->header && accesses_same_element(node, store))))
                return false;
    return true;
}

/* An address has no data dependence on such a check, but may be valid only after it. */
static bool has_fixed_check(const CountedLoop *loop) {
    EACH (block, loop->blocks)
        EACH_NODE (node, block)
            if (is_check(node) && !is_deferrable_check(node)) return true;
    return false;
}

static bool is_small(const CountedLoop *loop) {
    return loop->blocks.items[loop->blocks.count - 1]->last->id - loop->header->first->id <= MAX_LOOP_NODES;
}

/* Starts a block that runs only if the loop has an iteration, on the edge from `from` to `to`. */
static IfBlocks begin_on_edge(Builder *b, const CountedLoop *loop, Block *from, Block *to) {
    b->block = split_edge(b->arena, b->function, from, to);
    return build_if(b, build_binary(b, OP_LT, loop->start, loop->stop));
}

static void end_on_edge(Builder *b, const Block *first, Block *to) {
    build_node(b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b->block->successors[0] = to;
    to->predecessors.items[get_predecessor_index(to, first)] = b->block;
}

static void sink_store(PassContext *p, Function *function, CountedLoop *loop, const Node *store) {
    Builder b = {p->arena, p->module, function, .location = store->location};
    ScalarType type = store->args[1]->type;
    Block *entry = loop->header->predecessors.items[loop->entry_index];
    IfBlocks blocks = begin_on_edge(&b, loop, entry, loop->header);
    Node *loaded = build_load(&b, type, build_for_iteration(&b, loop, store->args[0], NULL));
    build_end_if(&b, &blocks);
    Node *initial_value = build_if_result(&b, loaded, build_constant(&b, type, 0));
    end_on_edge(&b, loop->header->predecessors.items[loop->entry_index], loop->header);

    LoopBlocks loop_blocks = {loop->blocks.items, loop->blocks.count};
    promote_element(p->arena, &loop_blocks, store, b.block, initial_value);
    EACH (block, loop->blocks)
        EACH_NODE (node, block)
            if (node->op == OP_STORE && accesses_same_element(node, store)) node_remove(node);

    Block *exit = loop->header->successors[1];
    blocks = begin_on_edge(&b, loop, loop->header, exit);
    build_store(&b, build_for_iteration(&b, loop, store->args[0], NULL), loop->header->first);
    build_end_if(&b, &blocks);
    end_on_edge(&b, loop->header->successors[1], exit);
}

void sink_stores(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    if (entry->inlining == INLINE_NEVER || p->target->check_races) return;
    CountedLoops loops = find_counted_loops(p->arena, entry, find_loops(p->arena, entry));
    bool changed = false;
    EACH (loop, loops) {
        if (!loop.is_innermost || !is_small(&loop) || may_end_early(&loop) || has_fixed_check(&loop)) continue;
        LIST(Node *) stores = {0};
        EACH (block, loop.blocks)
            EACH_NODE (node, block)
                if (node->op == OP_STORE && stores.count < MAX_SUNK_STORES && can_sink(p, &loop, node))
                    PUSH(p->arena, stores, node);
        EACH (store, stores)
            if (store->block) sink_store(p, entry, &loop, store);
        if (stores.count) function_resolve(entry);
        changed |= stores.count > 0;
    }
    if (changed) simplify_function(p, entry);
}
