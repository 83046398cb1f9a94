#include "compiler/transforms/loop_versioning.h"

#include "compiler/analysis/loops.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/transforms/gvn.h"

enum { MAX_LOOPS = 8, MAX_NODES = 200, MAX_TESTS = 6, MAX_HOST_TESTS = 24, MIN_TRIP_COUNT = 16, MAX_INDEX_DEPTH = 6 };

typedef struct RangeTest {
    Node *index;
    Node *extent; /* Tests `index < extent`; or if this is NULL, `index >= 0`. */
} RangeTest;

typedef struct VersioningCandidate { /* An innermost loop with one entry edge and one exit edge. */
    const Ranges *r;
    Loop *const *loops;
    const Loop *loop;
    LIST(Block *) blocks;
    int node_count;
    bool is_unsuitable;
    Block *preheader, *exiting_block;
    LIST(RangeTest) tests;
} VersioningCandidate;

static bool is_inside(const VersioningCandidate *c, const Block *block) {
    return loop_contains(c->loops, c->loop, block);
}

/* The invariant upper bound that the exit condition puts on `counter`, or NULL. */
static Node *get_upper_bound(const VersioningCandidate *c, const Node *counter) {
    const Node *test = c->exiting_block->last->args[0];
    bool is_bound = test->op == OP_LT && test->args[0] == counter && is_inside(c, c->exiting_block->successors[0]);
    return is_bound && !is_inside(c, test->args[1]->block) ? test->args[1] : NULL;
}

/* Whether the minimum of `node` over the loop can be computed before it; or the maximum, if `sign` is negative. */
static bool has_extreme(const VersioningCandidate *c, const Node *node, int sign, int depth) {
    if (!is_inside(c, node->block)) return true;
    if (depth == 0 || !c->r->nodes[node->id].is_exact) return false;
    switch (node->op) {
    case OP_PHI: {
        Interval value = c->r->nodes[node->id].value;
        if (node->block != c->loop->header || value.high - value.low <= MIN_TRIP_COUNT) return false;
        return c->r->phis[node->id]->direction == sign || (sign < 0 && get_upper_bound(c, node));
    }
    case OP_MUL:
        if (!node_is_constant(node->args[1]) || get_integer_value(node->args[1]) < 0) return false;
        return has_extreme(c, node->args[0], sign, depth - 1);
    case OP_CONVERT: return has_extreme(c, node->args[0], sign, depth - 1);
    case OP_ADD:
    case OP_SUB:
        return has_extreme(c, node->args[0], sign, depth - 1) &&
               has_extreme(c, node->args[1], node->op == OP_SUB ? -sign : sign, depth - 1);
    default: return false;
    }
}

static Node *build_last_counter_value(const VersioningCandidate *c, Builder *b, Node *upper_bound) {
    bool may_wrap =
        c->r->nodes[c->exiting_block->last->args[0]->id].operands[1].low == get_type_range(upper_bound->type).low;
    if (may_wrap)
        upper_bound = build_binary(b, OP_MAX, upper_bound,
                                   build_constant(b, upper_bound->type, !scalar_is_signed(upper_bound->type)));
    return build_binary(b, OP_SUB, upper_bound, build_constant(b, upper_bound->type, 1));
}

static Node *build_extreme(const VersioningCandidate *c, Builder *b, Node *node, int sign) {
    if (!is_inside(c, node->block)) return node;
    if (node->op == OP_PHI && c->r->phis[node->id]->direction == sign)
        return node->args[get_predecessor_index(node->block, c->preheader)];
    if (node->op == OP_PHI) return build_last_counter_value(c, b, get_upper_bound(c, node));
    Node *first = build_extreme(c, b, node->args[0], sign);
    if (node->op == OP_CONVERT) return build_convert(b, node->type, first);
    return build_binary(b, node->op, first, build_extreme(c, b, node->args[1], node->op == OP_SUB ? -sign : sign));
}

static void add_candidate_block(Arena *arena, VersioningCandidate *c, Block *block) {
    PUSH(arena, c->blocks, block);
    EACH_NODE (node, block) {
        c->node_count++;
        /* Threads that took different copies would wait at different barriers. */
        c->is_unsuitable |= node->op == OP_LOCAL || (node->op >= OP_INTRINSIC && node->next &&
                                                     get_node_effects(node) & (CONVERGENT | OBSERVABLE));
    }
    if (get_exit_condition(c->loops, block)) {
        c->is_unsuitable |= c->exiting_block != NULL;
        c->exiting_block = block;
    }
    EACH (predecessor, block->predecessors) {
        if (is_inside(c, predecessor)) continue;
        c->is_unsuitable |= c->preheader != NULL;
        c->preheader = predecessor;
    }
}

static void add_test(Arena *arena, VersioningCandidate *c, Node *index, Node *extent) {
    bool is_skipped = c->tests.count == (is_host_function(c->r->p) ? MAX_HOST_TESTS : MAX_TESTS);
    EACH (earlier, c->tests) is_skipped |= earlier.index == index && earlier.extent == extent;
    if (!is_skipped && has_extreme(c, index, extent ? -1 : 1, MAX_INDEX_DEPTH))
        PUSH(arena, c->tests, ((RangeTest){index, extent}));
}

static void add_bounds_tests(Arena *arena, VersioningCandidate *c, const Node *check) {
    Node *index = check->args[0], *extent = check->args[1];
    if (index->op == OP_WRAP && is_inside(c, index->block)) index = index->args[0];
    if (is_inside(c, extent->block)) return;
    if (c->r->nodes[check->id].operands[0].low < 0) add_test(arena, c, index, NULL);
    add_test(arena, c, index, extent);
}

static void collect_tests(Arena *arena, VersioningCandidate *c) {
    if (c->is_unsuitable || !c->exiting_block || c->node_count > MAX_NODES) return;
    EACH (block, c->blocks)
        EACH_NODE (node, block) {
            if (!c->r->is_reachable[block->id] || c->r->nodes[node->id].is_proved) continue;
            if (node->op == OP_WRAP && is_inside(c, node->args[0]->block)) add_test(arena, c, node->args[0], NULL);
            if (node->op == OP_BOUNDS && is_host_function(c->r->p)) add_bounds_tests(arena, c, node);
        }
}

/* A balanced tree, since range analysis looks only so deep into a condition. */
static Node *build_conjunction(const VersioningCandidate *c, Builder *b, const RangeTest *tests, int count) {
    if (count > 1) {
        Node *first_half = build_conjunction(c, b, tests, count / 2);
        return build_binary(b, OP_AND, first_half, build_conjunction(c, b, tests + count / 2, count - count / 2));
    }
    Node *index = build_extreme(c, b, tests->index, tests->extent ? -1 : 1);
    if (tests->extent) return build_binary(b, OP_LT, index, tests->extent);
    return build_binary(b, OP_LE, build_constant(b, index->type, 0), index);
}

/* Gives each use after the loop a phi of the value in the original and in the clone. */
static void merge_exit_values(const VersioningCandidate *c, Builder *b, int old_block_count, Node **node_map) {
    Node **merged = NEW_ARRAY(b->arena, Node *, b->function->node_count);
    for (int i = 0; i < old_block_count; i++) {
        if (is_inside(c, b->function->blocks.items[i])) continue;
        EACH_NODE (node, b->function->blocks.items[i])
            for (Node **arg = node->args; arg < node->args + node->arg_count; arg++) {
                int id = (*arg)->id;
                if (!(*arg)->block || !node_map[id]) continue;
                if (!merged[id]) merged[id] = build_node(b, OP_PHI, (*arg)->type, NODES(*arg, node_map[id]));
                *arg = merged[id];
            }
    }
}

static void version_loop(PassContext *p, Function *function, const VersioningCandidate *c) {
    Block *header = c->loop->header,
          *exit = c->exiting_block->successors[is_inside(c, c->exiting_block->successors[0])];
    Builder b = create_builder_before(p, function, c->preheader->last);
    int old_block_count = function->blocks.count;
    Block **block_map = NEW_ARRAY(p->arena, Block *, old_block_count);
    Node **node_map = NEW_ARRAY(p->arena, Node *, function->node_count);
    clone_blocks(p->arena, function, c->blocks.items, c->blocks.count, block_map, node_map);

    b.block = split_edge(p->arena, function, c->exiting_block, exit);
    b.before = NULL;
    replace_successor(block_map[c->exiting_block->id], exit, b.block);
    PUSH(p->arena, b.block->predecessors, block_map[c->exiting_block->id]);
    merge_exit_values(c, &b, old_block_count, node_map);
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);

    b = create_builder_before(p, function, c->preheader->last);
    Node *are_indices_valid = build_conjunction(c, &b, c->tests.items, c->tests.count);
    b.block = split_edge(p->arena, function, c->preheader, header);
    b.before = NULL;
    Block *clone_header = b.block->successors[1] = block_map[header->id];
    clone_header->predecessors.items[get_predecessor_index(clone_header, c->preheader)] = b.block;
    build_node(&b, OP_BRANCH, SCALAR_VOID, NODES(are_indices_valid));
}

/* The first loop that has tests and has not been versioned, or NULL. A header's `scratch` marks those that have. */
static VersioningCandidate *find_next_candidate(const Ranges *r) {
    Arena *arena = r->p->arena;
    Loop **loops = find_loops(arena, r->function);
    VersioningCandidate *by_header = NEW_ARRAY(arena, VersioningCandidate, r->function->blocks.count);
    EACH (block, r->function->blocks) {
        const Loop *loop = loops[block->id];
        if (!loop) continue;
        VersioningCandidate *c = &by_header[loop->header->id];
        if (block == loop->header) *c = (VersioningCandidate){r, loops, loop, .is_unsuitable = block->scratch};
        if (loop->parent) by_header[loop->parent->header->id].is_unsuitable = true;
        if (!c->is_unsuitable) add_candidate_block(arena, c, block);
    }
    for (VersioningCandidate *c = by_header; c < by_header + r->function->blocks.count; c++) {
        collect_tests(arena, c);
        if (c->tests.count) return c;
    }
    return NULL;
}

Ranges *version_loops(Ranges *r, const Interval *parameters) {
    PassContext *p = r->p;
    Function *function = r->function;
    if (!is_host_function(p) && !p->assumptions) return r;
    EACH (block, function->blocks) block->scratch = NULL;
    VersioningCandidate *c;
    for (int count = 0; count < MAX_LOOPS && (c = find_next_candidate(r)); count++) {
        if (!is_host_function(p) && !p->assumptions->is_variant) {
            p->assumptions->benefits_from_variant = true;
            break;
        }
        int first_copy = function->blocks.count;
        version_loop(p, function, c);
        c->loop->header->scratch = function->blocks.items[first_copy]->scratch = c;
        simplify_function(p, function);
        r = analyse_ranges(p, function, parameters);
    }
    return r;
}
