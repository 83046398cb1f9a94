#include "compiler/analysis/divergence.h"

#include "compiler/ir/patterns.h"

#include <string.h>

typedef struct BlockDivergence {
    bool is_divergent; /* It lies between a divergent branch and a post-dominator of that branch. */
    bool is_join;      /* It is such a post-dominator, so its phis are divergent. */
    bool has_divergent_branch;
} BlockDivergence;

typedef struct DivergenceAnalysis {
    PassContext *p;
    const Function *function;
    const ThreadValues *values;
    int group_size;          /* The threads in the scope. */
    bool *is_divergent;      /* By node id. */
    BlockDivergence *blocks; /* By block id. */
    uint8_t *visit_states;   /* By block id, for mark_divergent_region. */
    DivergenceRule rule;     /* If it is set, `values` is NULL. */
} DivergenceAnalysis;

static bool has_common_values(const DivergenceAnalysis *analysis, Node *node) {
    const ThreadValues *values = analysis->values;
    if (!values) return false;
    for (int first = 0; first < values->thread_count; first += analysis->group_size) {
        bool is_run = !node->block || may_thread_run(values, node->block, first);
        if (is_run && !get_common_value(values, node, first, analysis->group_size)) return false;
    }
    return true;
}

static bool is_divergent_operand(const DivergenceAnalysis *analysis, Node *node) {
    if (node->block) return analysis->is_divergent[node->id];
    return is_thread_index(node) && !has_common_values(analysis, node);
}

static bool loads_constant_memory(const PassContext *p, const Node *node) {
    const Node *base = node->op == OP_LOAD ? get_base_address(node->args[0]) : node;
    return base->op == OP_DATA ||
           (base->op == OP_PARAMETER && p->access_info.noalias[base->id] && !p->access_info.written[base->id]);
}

static DivergenceSource classify_conservatively(const DivergenceAnalysis *analysis, const Node *node) {
    bool has_effect = get_node_effects(node) && !is_check(node) && !loads_constant_memory(analysis->p, node);
    return has_effect || node->op == OP_LOCAL ? ALWAYS_DIVERGENT : DIVERGENT_BY_OPERANDS;
}

static bool is_divergent_node(const DivergenceAnalysis *analysis, Node *node) {
    BlockDivergence block = analysis->blocks[node->block->id];
    if (block.is_divergent || (node->op == OP_PHI && block.is_join)) return true;
    DivergenceSource source = (analysis->rule ? analysis->rule : classify_conservatively)(analysis, node);
    if (source != DIVERGENT_BY_OPERANDS) return source == ALWAYS_DIVERGENT;
    for (int i = 0; i < (is_check(node) ? 1 : node->arg_count); i++)
        if (is_divergent_operand(analysis, node->args[i])) return !has_common_values(analysis, node);
    return false;
}

enum { UNVISITED, PENDING, VISITED };

/* Returns the number of blocks that became pending. */
static int add_pending_successors(DivergenceAnalysis *analysis, const Block *block) {
    int count = 0;
    for (int i = 0; i < 2 && block->successors[i]; i++) {
        const Block *successor = block->successors[i];
        if (analysis->rule && successor->last->op == OP_UNREACHABLE) {
            analysis->blocks[successor->id].is_divergent = true;
        } else if (analysis->visit_states[successor->id] == UNVISITED) {
            analysis->visit_states[successor->id] = PENDING;
            count++;
        }
    }
    return count;
}

/* Visits the blocks after `branch` in order, until every path leads to one block. */
static void mark_divergent_region(DivergenceAnalysis *analysis, const Block *branch) {
    uint8_t *states = memset(analysis->visit_states, UNVISITED, (size_t)analysis->function->blocks.count);
    bool may_return = false;
    for (int pending_count = add_pending_successors(analysis, branch); pending_count; pending_count--) {
        int id = 0;
        while (states[id] != PENDING) id++;
        if (pending_count == 1 && !may_return) {
            analysis->blocks[id].is_join = true;
            return;
        }
        const Block *block = analysis->function->blocks.items[id];
        states[id] = VISITED;
        analysis->blocks[id].is_divergent = true;
        may_return |= block->last->op == OP_RETURN;
        pending_count += add_pending_successors(analysis, block);
    }
}

static bool propagate_divergence(DivergenceAnalysis *analysis) {
    bool changed = false;
    EACH (block, analysis->function->blocks) {
        for (Node *node = block->first; node != block->last; node = node->next)
            if (!analysis->is_divergent[node->id] && is_divergent_node(analysis, node))
                changed = analysis->is_divergent[node->id] = true;
        bool *has_divergent_branch = &analysis->blocks[block->id].has_divergent_branch;
        if (*has_divergent_branch || !block->successors[1] || !is_divergent_operand(analysis, block->last->args[0]))
            continue;
        changed = *has_divergent_branch = true;
        mark_divergent_region(analysis, block);
    }
    return changed;
}

static DivergenceAnalysis run_analysis(PassContext *p, const ThreadValues *values, int group_size,
                                       DivergenceRule rule) {
    const Function *entry = get_entry_function(p->module);
    DivergenceAnalysis analysis = {p,
                                   entry,
                                   values,
                                   group_size,
                                   NEW_ARRAY(p->arena, bool, entry->node_count),
                                   NEW_ARRAY(p->arena, BlockDivergence, entry->blocks.count),
                                   NEW_ARRAY(p->arena, uint8_t, entry->blocks.count),
                                   rule};
    while (propagate_divergence(&analysis)) continue;
    return analysis;
}

const Divergence *analyse_block_divergence(PassContext *p, DivergenceRule rule) {
    DivergenceAnalysis analysis = run_analysis(p, NULL, 0, rule);
    return arena_copy(p->arena, &analysis, sizeof analysis);
}

const Function *get_divergence_function(const Divergence *divergence) { return divergence->function; }

bool is_value_divergent(const Divergence *divergence, const Node *node) {
    return node->block ? divergence->is_divergent[node->id] : is_thread_index(node);
}

bool is_block_divergent(const Divergence *divergence, const Block *block) {
    return divergence->blocks[block->id].is_divergent;
}

const Node *find_divergent_synchronisation(PassContext *p, const ThreadValues *values, Effects scope) {
    const Function *entry = get_entry_function(p->module);
    if (!(entry->effects & scope)) return NULL;
    DivergenceAnalysis analysis = run_analysis(p, values, scope == SYNC_WARP ? LANE_COUNT : values->thread_count, NULL);
    EACH (block, entry->blocks)
        EACH_NODE (node, block)
            if (analysis.blocks[block->id].is_divergent && get_node_effects(node) & scope) return node;
    return NULL;
}
