/* Bounds the elements of local int32 arrays, so that their sums and minima can be computed in 32 bits.
 *
 * If each stored value is bounded, or is an element plus a bounded step, then a store extends the range of the
 * elements by at most one step; and trip counts bound the number of stores. Loads then get INT30_RANGE and nothing
 * tighter, because a tighter bound could remove a check that guards against an uninitialised element. */
#include "compiler/analysis/loops.h"
#include "compiler/analysis/ranges.h"

enum { MAX_VISITED_NODES = 64, MAX_STORES = 256 };

typedef struct StoredRange { /* A value is in `fixed`, or is an element plus a number in `step`. */
    Interval fixed, step;
} StoredRange;

typedef struct ElementAnalysis {
    const Ranges *r;
    /* By node id: a union-find forest of the addresses that may point into the same array. */
    int *parent;
    bool *is_untracked; /* By root: the array has other accesses than int32 ones, or unbounded values. */
    LIST(Node *) loads, stores;
    int budget;
} ElementAnalysis;

static const StoredRange ELEMENT = {{1, 0}, {0, 0}}, ANY_INT32 = {{INT32_MIN, INT32_MAX}, {1, 0}};

/* ---- Tracked arrays ---- */

static int find_root(ElementAnalysis *analysis, const Node *address) {
    int id = address->id;
    while (analysis->parent[id] != id) id = analysis->parent[id] = analysis->parent[analysis->parent[id]];
    return id;
}

static bool is_tracked(ElementAnalysis *analysis, const Node *access) {
    return access->args[0]->block && !analysis->is_untracked[find_root(analysis, access->args[0])];
}

static bool derives_address(const Node *node) {
    if (node->op == OP_OFFSET) return node_is_constant(node->args[2]) && node->args[2]->bits % 4 == 0;
    return node->op == OP_PHI || node->op == OP_SELECT;
}

static bool is_int32_access(const Node *node) {
    if (node->op != OP_LOAD && node->op != OP_STORE) return false;
    return (node->op == OP_STORE ? node->args[1] : node)->type == SCALAR_I32 && !(node->flags & NODE_UNALIGNED);
}

static void classify_node(ElementAnalysis *analysis, Node *node) {
    if (node->type == SCALAR_PTR && node->op != OP_LOCAL && !derives_address(node))
        analysis->is_untracked[find_root(analysis, node)] = true;
    for (int i = 0; i < node->arg_count && !is_int32_access(node); i++) {
        const Node *address = node->args[i];
        if (address->type != SCALAR_PTR) continue;
        if (address->block && derives_address(node)) {
            int root = find_root(analysis, address);
            analysis->is_untracked[root] |= analysis->is_untracked[find_root(analysis, node)];
            analysis->parent[find_root(analysis, node)] = root;
        } else {
            analysis->is_untracked[find_root(analysis, address->block ? address : node)] = true;
        }
    }
    if (is_int32_access(node) && node->op == OP_LOAD) PUSH(analysis->r->p->arena, analysis->loads, node);
    if (is_int32_access(node) && node->op == OP_STORE) PUSH(analysis->r->p->arena, analysis->stores, node);
}

/* ---- Stored values ---- */

static bool is_in_int30_range(Interval a) { return interval_is_empty(a) || interval_is_subset(a, INT30_RANGE); }
static bool holds_int32(ScalarType type) { return type == SCALAR_I32 || type == SCALAR_I64; }

static Interval apply_offset(Op op, Interval a, Interval by) {
    return interval_is_empty(a) ? a : interval_apply(op, SCALAR_I64, a, by);
}

static const Node *strip_extensions(const Node *node) {
    while (node->op == OP_CONVERT && holds_int32(node->type) && holds_int32(node->args[0]->type)) node = node->args[0];
    return node;
}

/* A phi operand that has been stored to a tracked array has the same bound as its elements. */
static bool was_stored(ElementAnalysis *analysis, const Node *value, const Block *by_end_of) {
    EACH (store, analysis->stores)
        if (strip_extensions(store->args[1]) == strip_extensions(value) && block_dominates(store->block, by_end_of) &&
            is_tracked(analysis, store))
            return true;
    return false;
}

static StoredRange get_stored_range(ElementAnalysis *analysis, Node *node);

static StoredRange get_sum_range(ElementAnalysis *analysis, Node *node) {
    const Interval *operands = analysis->r->nodes[node->id].operands;
    int side = node->op == OP_ADD && is_in_int30_range(operands[0]);
    StoredRange from = get_stored_range(analysis, node->args[side]);
    StoredRange to = {apply_offset(node->op, from.fixed, operands[!side]),
                      apply_offset(node->op, from.step, operands[!side])};
    return is_in_int30_range(from.fixed) && is_in_int30_range(operands[!side]) && is_in_int30_range(to.step)
               ? to
               : ANY_INT32;
}

static StoredRange get_merged_range(ElementAnalysis *analysis, Node *node) {
    StoredRange all = {EMPTY_INTERVAL, EMPTY_INTERVAL};
    for (int i = node->op == OP_SELECT; i < node->arg_count; i++) {
        if (!scalar_is_integral(node->args[i]->type)) return ANY_INT32;
        bool is_element = node->op == OP_PHI && was_stored(analysis, node->args[i], node->block->predecessors.items[i]);
        StoredRange operand_range = is_element ? ELEMENT : get_stored_range(analysis, node->args[i]);
        all =
            (StoredRange){interval_union(all.fixed, operand_range.fixed), interval_union(all.step, operand_range.step)};
    }
    return all;
}

/* As long as the elements are in INT30_RANGE, so is each `fixed` and `step`, and no intermediate result wraps. */
static StoredRange get_stored_range(ElementAnalysis *analysis, Node *node) {
    Interval value = node->block ? analysis->r->nodes[node->id].value : get_current_range(analysis->r, node);
    if (is_in_int30_range(value)) return (StoredRange){value, EMPTY_INTERVAL};
    if (--analysis->budget < 0 || !holds_int32(node->type)) return ANY_INT32;
    switch (node->op) {
    case OP_LOAD: return is_tracked(analysis, node) ? ELEMENT : ANY_INT32;
    case OP_ADD:
    case OP_SUB: return get_sum_range(analysis, node);
    case OP_CONVERT:
    case OP_MIN:
    case OP_MAX:
    case OP_SELECT:
    case OP_PHI: return get_merged_range(analysis, node);
    default: return ANY_INT32;
    }
}

/* An upper bound on how often `block` runs, saturated at INT32_MAX. */
static Int128 get_max_execution_count(const Ranges *r, Loop *const *loops, const Block *block) {
    Int128 execution_count = 1;
    for (const Loop *loop = loops[block->id]; loop; loop = loop->parent) {
        Int128 trip_count = r->max_trip_counts[loop->header->id];
        execution_count = trip_count < 0 ? INT32_MAX : int128_min(execution_count * (trip_count + 1), INT32_MAX);
    }
    return execution_count;
}

/* The first store that may take the elements of the tracked arrays out of INT30_RANGE, or NULL. */
static Node *find_unbounded_store(ElementAnalysis *analysis, Loop *const *loops) {
    Interval fixed = {0, 0}, drift = {0, 0};
    EACH (store, analysis->stores) {
        if (!is_tracked(analysis, store)) continue;
        analysis->budget = MAX_VISITED_NODES;
        StoredRange range = get_stored_range(analysis, store->args[1]);
        Int128 execution_count = get_max_execution_count(analysis->r, loops, store->block);
        Interval step = interval_union(range.step, (Interval){0, 0});
        fixed = interval_union(fixed, range.fixed);
        drift = (Interval){drift.low + execution_count * step.low, drift.high + execution_count * step.high};
        if (!is_in_int30_range((Interval){fixed.low + drift.low, fixed.high + drift.high})) return store;
    }
    return NULL;
}

bool bound_local_elements(const Ranges *r) {
    Arena *arena = r->p->arena;
    int count = r->function->node_count;
    ElementAnalysis state = {r, NEW_ARRAY(arena, int, count), NEW_ARRAY(arena, bool, count)}, *analysis = &state;
    for (int id = 0; id < count; id++) analysis->parent[id] = id;
    EACH (block, r->function->blocks)
        EACH_NODE (node, block) classify_node(analysis, node);
    if (!analysis->loads.count || !analysis->stores.count || analysis->stores.count > MAX_STORES) return false;
    Loop **loops = find_loops(arena, r->function);
    for (Node *store; (store = find_unbounded_store(analysis, loops));)
        analysis->is_untracked[find_root(analysis, store->args[0])] = true;
    bool found = false;
    EACH (load, analysis->loads) {
        if (!is_tracked(analysis, load)) continue;
        load->flags |= NODE_INT30_RANGE;
        found = true;
    }
    return found;
}
