#include "compiler/transforms/loop_unrolling.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/evaluate.h"
#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

#include <string.h>

enum { ENTRY, LATCH }; /* The indices of the header's predecessors, after normalise_loop. */

typedef struct Unroller {
    PassContext *p;
    Function *function;
    Loop *const *loops;
    const Loop *loop;
    Block *test_block; /* Its branch exits the loop in a known iteration, and it dominates each back edge. */
    int exit_index;    /* Among the successors of `test_block`. */
    LIST(Block *) blocks;
    int node_count;
    bool has_local;
    /* By id. Each copy has the id that follows the originals', which has no entry. */
    Block **block_map;
    Node **node_map;
    int block_count;
} Unroller;

static Unroller create_unroller(PassContext *p, Function *function, Loop *const *loops, const Loop *loop) {
    Unroller u = {p, function, loops, loop};
    EACH (block, function->blocks) {
        if (!loop_contains(loops, loop, block)) continue;
        PUSH(p->arena, u.blocks, block);
        EACH_NODE (node, block) {
            u.node_count += node->op != OP_PHI && node->op != OP_JUMP;
            u.has_local |= node->op == OP_LOCAL;
        }
    }
    return u;
}

/* ---- Normal form ---- */

/* For each block outside the loop, by id: the phi that holds one value of the loop there. */
typedef struct ExitPhis {
    Node **by_block;
    LIST(Node *) incomplete;
} ExitPhis;

static Node *get_value_in_block(const Unroller *u, ExitPhis *phis, Node *value, Block *block) {
    if (loop_contains(u->loops, u->loop, block)) return value;
    if (phis->by_block[block->id]) return phis->by_block[block->id];
    Node *phi = phis->by_block[block->id] = node_new(u->p->arena, OP_PHI, value->type, block->predecessors.count, NULL);
    phi->location = value->location;
    phi->name = value->name;
    phi->id = -1;
    node_insert(block, block->first, phi);
    PUSH(u->p->arena, phis->incomplete, phi);
    return phi;
}

static Node *build_exit_phis(const Unroller *u, ExitPhis *phis, Node *value, Block *user_block) {
    if (!phis->by_block) phis->by_block = NEW_ARRAY(u->p->arena, Node *, u->function->blocks.count);
    Node *result = get_value_in_block(u, phis, value, user_block);
    while (phis->incomplete.count) {
        Node *phi = phis->incomplete.items[--phis->incomplete.count];
        EACH (predecessor, phi->block->predecessors)
            phi->args[predecessor_index] = get_value_in_block(u, phis, value, predecessor);
    }
    return result;
}

/* Gives loop-closed SSA form: the loop's values leave it only through phis on its exit edges. */
static void close_loop(const Unroller *u) {
    ExitPhis *phis = NEW_ARRAY(u->p->arena, ExitPhis, u->function->node_count);
    EACH (block, u->function->blocks) {
        if (loop_contains(u->loops, u->loop, block)) continue;
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && node->id >= 0; i++) {
                Node *value = node->args[i];
                if (!loop_contains(u->loops, u->loop, value->block)) continue;
                Block *user_block = node->op == OP_PHI ? block->predecessors.items[i] : block;
                node->args[i] = build_exit_phis(u, &phis[value->id], value, user_block);
            }
    }
}

/* Redirects the header's back edges, or its entry edges, to a new block, which gets a phi for each of the header's. */
static Block *merge_header_edges(const Unroller *u, bool are_back_edges) {
    Block *header = u->loop->header;
    Builder b = create_builder_before(u->p, u->function, header->last);
    b.block = block_new(b.arena, u->function);
    b.before = NULL;
    EACH (predecessor, header->predecessors) {
        if (loop_contains(u->loops, u->loop, predecessor) != are_back_edges) continue;
        replace_successor(predecessor, header, b.block);
        PUSH(b.arena, b.block->predecessors, predecessor);
    }
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        Node *merged = build_node(&b, OP_PHI, phi->type, b.block->predecessors.count, NULL);
        EACH (predecessor, b.block->predecessors)
            merged->args[predecessor_index] = phi->args[get_predecessor_index(header, predecessor)];
    }
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.block->successors[0] = header;
    return b.block;
}

/* Closes the loop, and gives its header two predecessors that end in jumps. Invalidates `u->loops`. */
static void normalise_loop(Unroller *u) {
    close_loop(u);
    Block *header = u->loop->header, *entry = merge_header_edges(u, false), *latch = merge_header_edges(u, true);
    header->predecessors.count = 2;
    header->predecessors.items[ENTRY] = entry;
    header->predecessors.items[LATCH] = latch;
    for (Node *phi = header->first, *first = entry->first, *next = latch->first; phi->op == OP_PHI; phi = phi->next) {
        phi->arg_count = 2;
        phi->args[ENTRY] = first;
        phi->args[LATCH] = next;
        first = first->next;
        next = next->next;
    }
    PUSH(u->p->arena, u->blocks, latch);
    function_number(u->function);
    u->block_count = u->function->blocks.count;
    u->block_map = NEW_ARRAY(u->p->arena, Block *, u->block_count + 1);
    u->node_map = NEW_ARRAY(u->p->arena, Node *, u->function->node_count + 1);
}

/* ---- Peeling ---- */

/* Marks a block and its nodes as having no entry in the maps. */
static void mark_unmapped(const Unroller *u, Block *block) {
    block->id = u->block_count;
    EACH_NODE (node, block) node->id = u->function->node_count;
}

static Node *map_node(const Unroller *u, Node *node) {
    return !node_is_interned(node) && u->node_map[node->id] ? u->node_map[node->id] : node;
}

static void copy_exit_edge(const Unroller *u, Block *exiting_block, Block *exit) {
    int index = get_predecessor_index(exit, exiting_block);
    PUSH(u->p->arena, exit->predecessors, u->block_map[exiting_block->id]);
    for (Node *phi = exit->first; phi->op == OP_PHI; phi = phi->next) {
        Node **args = NEW_ARRAY(u->p->arena, Node *, phi->arg_count + 1);
        memcpy(args, phi->args, (size_t)phi->arg_count * sizeof(Node *));
        args[phi->arg_count++] = map_node(u, args[index]);
        phi->args = args;
    }
}

/* Inserts a copy of one iteration before the loop. The branch of `test_block` must not exit in that iteration. */
static void peel_iteration(const Unroller *u) {
    clone_blocks(u->p->arena, u->function, u->blocks.items, u->blocks.count, u->block_map, u->node_map);
    EACH (block, u->blocks) {
        mark_unmapped(u, u->block_map[block->id]);
        for (int i = 0; i < 2 && block->successors[i]; i++)
            if (!u->block_map[block->successors[i]->id]) copy_exit_edge(u, block, block->successors[i]);
    }
    fold_branch(u->block_map[u->test_block->id], !u->exit_index);
    Block *header = u->loop->header, *header_copy = u->block_map[header->id];
    Block *latch_copy = header_copy->predecessors.items[LATCH];
    block_drop_predecessor(header_copy, latch_copy);
    header->predecessors.items[ENTRY]->successors[0] = header_copy;
    header->predecessors.items[ENTRY] = latch_copy;
    replace_successor(latch_copy, header_copy, header);
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next)
        phi->args[ENTRY] = map_node(u, phi->args[LATCH]);
}

/* Peels `trip_count` iterations. What remains of the loop then runs only as far as its test. */
static void unroll_fully(const Unroller *u, int trip_count) {
    for (int i = 0; i < trip_count; i++) peel_iteration(u);
    fold_branch(u->test_block, u->exit_index);
    simplify_function(u->p, u->function);
}

/* ---- Trip counts ---- */

typedef struct Evaluator {
    const Unroller *u;
    Builder builder;
    /* By node id: the constant that the node has in iteration `iterations[id]`, or NULL. The first iteration is 1. */
    Node **values;
    int *iterations;
    int iteration;
} Evaluator;

static Node *evaluate_in_iteration(Evaluator *e, Node *node, int depth);

/* The constant that `phi` has from all of its predecessors inside the loop, or from all of those outside it. */
static Node *evaluate_phi(Evaluator *e, const Node *phi, bool from_inside, int depth) {
    Node *result = NULL;
    EACH (predecessor, phi->block->predecessors) {
        if (loop_contains(e->u->loops, e->u->loop, predecessor) != from_inside) continue;
        Node *value = evaluate_in_iteration(e, phi->args[predecessor_index], depth);
        if (!value || (result && value != result)) return NULL;
        result = value;
    }
    return result;
}

static Node *evaluate_arithmetic(Evaluator *e, const Node *node, int depth) {
    Node *operands[3] = {NULL};
    for (int i = 0; i < node->arg_count; i++) {
        if (!(operands[i] = evaluate_in_iteration(e, node->args[i], depth))) return NULL;
        if (node->op == OP_SELECT) return evaluate_in_iteration(e, node->args[operands[0]->bits ? 1 : 2], depth);
    }
    return evaluate_constant(&e->builder, node->op, node->type, operands);
}

static Node *evaluate_in_iteration(Evaluator *e, Node *node, int depth) {
    enum { MAX_DEPTH = 16 };
    if (node_is_constant(node)) return node;
    if (depth == MAX_DEPTH || !node->block || e->u->loops[node->block->id] != e->u->loop) return NULL;
    if (e->iterations[node->id] == e->iteration) return e->values[node->id];
    e->iterations[node->id] = e->iteration;
    e->values[node->id] = NULL;
    if (node->op == OP_PHI) return e->values[node->id] = evaluate_phi(e, node, true, depth + 1);
    if (!is_arithmetic(node) || node->type == SCALAR_PTR) return NULL;
    return e->values[node->id] = evaluate_arithmetic(e, node, depth + 1);
}

static void start_next_iteration(Evaluator *e) {
    Node *first = e->u->loop->header->first;
    for (Node *phi = first; phi->op == OP_PHI; phi = phi->next) phi->scratch = evaluate_phi(e, phi, e->iteration, 0);
    e->iteration++;
    for (Node *phi = first; phi->op == OP_PHI; phi = phi->next) {
        e->values[phi->id] = phi->scratch;
        e->iterations[phi->id] = e->iteration;
    }
}

static bool is_tested_in_every_iteration(const Unroller *u, const Block *block) {
    if (u->loops[block->id] != u->loop || !get_exit_condition(u->loops, block)) return false;
    EACH (predecessor, u->loop->header->predecessors)
        if (loop_contains(u->loops, u->loop, predecessor) && !block_dominates(block, predecessor)) return false;
    return true;
}

/* The number of iterations that pass the test that this stores in `u`; or -1 if unknown or above `max_trip_count`. */
static int find_trip_count(Unroller *u, int max_trip_count) {
    int node_count = u->function->node_count;
    Evaluator e = {u, create_builder_before(u->p, u->function, u->loop->header->last),
                   NEW_ARRAY(u->p->arena, Node *, node_count), NEW_ARRAY(u->p->arena, int, node_count)};
    for (bool has_constant_test = true; has_constant_test && e.iteration <= max_trip_count;) {
        start_next_iteration(&e);
        has_constant_test = false;
        EACH (block, u->blocks) {
            if (e.iteration == 1) block->scratch = is_tested_in_every_iteration(u, block) ? block : NULL;
            Node *condition = block->scratch ? evaluate_in_iteration(&e, block->last->args[0], 0) : NULL;
            if (!condition) block->scratch = NULL;
            if (!condition) continue;
            has_constant_test = true;
            u->test_block = block;
            u->exit_index = !condition->bits;
            if (!loop_contains(u->loops, u->loop, block->successors[u->exit_index])) return e.iteration - 1;
        }
    }
    return -1;
}

/* An inner loop's header follows its parent's in reverse postorder. */
static bool unroll_last_constant_loop(PassContext *p, Function *function, int max_added_nodes, int max_trip_count) {
    Loop **loops = find_loops(p->arena, function);
    for (int i = function->blocks.count - 1; i > 0; i--) {
        if (!loops[i] || loops[i]->header->id != i) continue;
        const SourceLocation *location = loops[i]->header->last->location;
        if (location && location->unroll_count > 0) continue; /* The user chose the factor. */
        Unroller u = create_unroller(p, function, loops, loops[i]);
        if (u.has_local || !u.node_count) continue;
        int trip_count = find_trip_count(&u, max_added_nodes / u.node_count + 1);
        if (trip_count < 0 || trip_count > max_trip_count) continue;
        normalise_loop(&u);
        unroll_fully(&u, trip_count);
        return true;
    }
    return false;
}

bool unroll_constant_loops(PassContext *p, Function *function, int max_added_nodes) {
    return unroll_short_loops(p, function, max_added_nodes, INT32_MAX);
}

bool unroll_short_loops(PassContext *p, Function *function, int max_added_nodes, int max_trip_count) {
    enum { MAX_LOOPS = 64 };
    simplify_function(p, function);
    int max_node_count = function->node_count + max_added_nodes, loop_count = 0;
    while (loop_count < MAX_LOOPS && function->node_count <= max_node_count &&
           unroll_last_constant_loop(p, function, max_node_count - function->node_count, max_trip_count))
        loop_count++;
    return loop_count;
}

/* ---- Many counted loops at once ---- */

Int128 count_loop_iterations(const CountedLoop *loop) {
    if (!node_is_constant(loop->start) || !node_is_constant(loop->stop) || !node_is_constant(loop->step)) return -1;
    Int128 start = get_integer_value(loop->start), step = get_integer_value(loop->step);
    if (step <= 0) return -1;
    Int128 trip_count = (int128_max(get_integer_value(loop->stop) - start, 0) + step - 1) / step;
    return start + trip_count * step <= get_type_range(loop->counter->type).high ? trip_count : -1;
}

static void swap_header_edges(Block *header) {
    Block *entry = header->predecessors.items[LATCH];
    header->predecessors.items[LATCH] = header->predecessors.items[ENTRY];
    header->predecessors.items[ENTRY] = entry;
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        Node *initial = phi->args[LATCH];
        phi->args[LATCH] = phi->args[ENTRY];
        phi->args[ENTRY] = initial;
    }
}

/* A counted loop exits only from its header, which stays after the copies. So it need not be in loop-closed form. */
void unroll_innermost_loops(PassContext *p, Function *function, CountedLoops loops) {
    EACH (loop, loops) {
        get_preheader(p->arena, function, &loop);
        if (loop.entry_index != ENTRY) swap_header_edges(loop.header);
    }
    function_number(function);
    Unroller u = {p, function, .exit_index = 1, .block_count = function->blocks.count};
    u.block_map = NEW_ARRAY(p->arena, Block *, u.block_count + 1);
    u.node_map = NEW_ARRAY(p->arena, Node *, function->node_count + 1);
    EACH (loop, loops) {
        u.loop = loop.loop;
        u.test_block = loop.header;
        u.blocks.items = loop.blocks.items;
        u.blocks.count = loop.blocks.count;
        for (Int128 remaining = count_loop_iterations(&loop); remaining > 0; remaining--) peel_iteration(&u);
        fold_branch(loop.header, u.exit_index);
        EACH (block, loop.blocks) {
            u.block_map[block->id] = NULL;
            EACH_NODE (node, block) u.node_map[node->id] = NULL;
        }
    }
    simplify_function(p, function);
}

/* ---- Partial unrolling ---- */

/* A loop whose counter runs from `first` to `end`. In each of the `factor` copies of the old body, the old counter is
 * `origin + (counter * factor + copy) * step`. */
typedef struct MainLoop {
    int factor;
    Node *first, *end;
    uint64_t origin;
    bool is_exact;   /* That expression does not overflow. */
    Node *remainder; /* The old counter's value after it. */
} MainLoop;

/* Inserts the main loop on the entry edge of the normalised `loop`, which then runs the remaining iterations. */
static void build_main_loop(const Unroller *u, const CountedLoop *loop, MainLoop main) {
    Block *header = loop->header, *entry = header->predecessors.items[ENTRY];
    ScalarType type = loop->counter->type;
    uint64_t step = loop->step->bits;
    Builder b = create_builder_before(u->p, u->function, header->last);
    Block *main_header = b.block = split_edge(b.arena, u->function, entry, header);
    Block *body = split_edge(b.arena, u->function, main_header, header);
    b.before = NULL;
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        phi->args[ENTRY] = phi->scratch = build_node(&b, OP_PHI, phi->type, NODES(phi->args[ENTRY], NULL));
        phi->args[ENTRY]->name = phi->name;
    }
    Node *counter = build_node(&b, OP_PHI, type, NODES(main.first, NULL));
    Node *test = build_binary(&b, OP_LT, counter, main.end);
    build_node(&b, OP_BRANCH, SCALAR_VOID, NODES(test));
    mark_unmapped(u, main_header);

    b.block = body;
    b.before = build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.flags = main.is_exact ? NODE_WELL_DEFINED : 0;
    Node *offset = build_binary(&b, OP_MUL, counter, build_constant(&b, type, step * (uint64_t)main.factor));
    for (int copy = 0; copy < main.factor; copy++) {
        Node *first_value = build_constant(&b, type, main.origin + step * (uint64_t)copy);
        loop->counter->args[ENTRY] = build_binary(&b, OP_ADD, offset, first_value);
        mark_unmapped(u, body);
        peel_iteration(u);
    }

    Block *latch = header->predecessors.items[ENTRY];
    b.block = latch;
    b.before = latch->last;
    counter->args[LATCH] = build_binary(&b, OP_ADD, counter, build_constant(&b, type, 1));
    latch->successors[0] = main_header;
    PUSH(b.arena, main_header->predecessors, latch);
    b.block = block_new(b.arena, u->function);
    b.before = NULL;
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    mark_unmapped(u, b.block);
    main_header->successors[1] = header->predecessors.items[ENTRY] = b.block;
    PUSH(b.arena, b.block->predecessors, main_header);
    b.block->successors[0] = header;
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) {
        Node *main_phi = phi->scratch;
        main_phi->args[LATCH] = phi->args[ENTRY];
        phi->args[ENTRY] = main_phi;
    }
    loop->counter->args[ENTRY] = main.remainder;
}

void unroll_counted_loop(PassContext *p, Function *function, const CountedLoop *loop, int factor) {
    Int128 start = get_integer_value(loop->start), step = get_integer_value(loop->step);
    Int128 max_value = get_type_range(loop->counter->type).high;
    Unroller u = create_unroller(p, function, loop->loops, loop->loop);
    if (step <= 0 || u.has_local) return;
    Int128 trip_count = (int128_max(get_integer_value(loop->stop) - start, 0) + step - 1) / step;
    for (int i = 0; i < loop->counter->arg_count; i++)
        if (i != loop->entry_index && loop->counter->args[i]->op == OP_ADD && start + trip_count * step > max_value)
            return;
    if (trip_count / factor > max_value) return;
    u.test_block = loop->header;
    u.exit_index = 1;
    normalise_loop(&u);
    Builder b = create_builder_before(p, function, loop->header->last);
    ScalarType type = loop->counter->type;
    Int128 span = trip_count / factor * factor * step;
    MainLoop main = {factor,
                     build_constant(&b, type, 0),
                     build_constant(&b, type, (uint64_t)(trip_count / factor)),
                     loop->start->bits,
                     span <= max_value,
                     build_constant(&b, type, (uint64_t)int128_min(start + span, max_value))};
    if (trip_count >= factor) build_main_loop(&u, loop, main);
    unroll_fully(&u, (int)(trip_count % factor));
}

/* The first multiple of `factor` from the loop's start on; or its stop, or its start if it is empty. */
static Node *build_aligned_start(Builder *b, const CountedLoop *loop, int factor) {
    ScalarType type = loop->counter->type, unsigned_type = get_integer_scalar(get_scalar_size(type), false);
    Node *length = build_binary(b, OP_SUB, build_binary(b, OP_MAX, loop->stop, loop->start), loop->start);
    Node *gap =
        build_binary(b, OP_AND, build_unary(b, OP_NEG, loop->start), build_constant(b, type, (uint64_t)factor - 1));
    Node *count =
        build_binary(b, OP_MIN, build_convert(b, unsigned_type, length), build_convert(b, unsigned_type, gap));
    return build_binary(b, OP_ADD, loop->start, build_convert(b, type, count));
}

void unroll_aligned_loop(PassContext *p, Function *function, const CountedLoop *loop, int factor) {
    Unroller u = create_unroller(p, function, loop->loops, loop->loop);
    u.test_block = loop->header;
    u.exit_index = 1;
    normalise_loop(&u);
    SourceLocation *location = arena_copy(p->arena, loop->header->last->location, sizeof *location);
    location->unroll_count = 1;
    loop->header->last->location = location;
    Builder b = create_builder_before(p, function, loop->header->predecessors.items[ENTRY]->last);
    ScalarType type = loop->counter->type;
    Node *shift = build_constant(&b, type, (uint64_t)__builtin_ctz((unsigned)factor));
    Node *aligned = build_aligned_start(&b, loop, factor), *end = build_binary(&b, OP_SHR, loop->stop, shift);
    /* An `aligned` that is no multiple is at least the stop, so the main loop is then empty. */
    Node *first = build_binary(&b, OP_SHR, aligned, shift);
    Node *remainder = build_binary(&b, OP_MAX, aligned, build_binary(&b, OP_SHL, end, shift));
    mark_unmapped(&u, b.block);
    build_main_loop(&u, loop, (MainLoop){1, loop->start, aligned, 0, true, aligned});
    build_main_loop(&u, loop, (MainLoop){factor, first, end, 0, true, remainder});
    simplify_function(p, function);
}
