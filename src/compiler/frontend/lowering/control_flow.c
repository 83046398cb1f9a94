/* Blocks are visited in preorder of the dominator tree, so each comes after all its predecessors except its latches.
 * A block that no edge has reached is skipped, which prunes constant branches. If a back edge has a wider type than its
 * loop assumed, the walk restarts at the loop header, and the blocks built since then become unreachable. So an error
 * ends only its own block, and a restart discards it: the wider type may make that code valid. */
#include "compiler/frontend/lowering/control_flow.h"

#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/lowering/closures.h"
#include "compiler/frontend/lowering/merge.h"
#include "compiler/frontend/lowering/nodes.h"
#include "compiler/frontend/values/convert.h"

typedef LIST(PendingEdge) PendingEdgeList;

typedef struct LoopCheckpoint { /* The state when a loop header was lowered, which roll_back_loop restores. */
    Block *header;
    Value *assumed_types, *phis;
    PendingEdgeList entry_edges;
    int edge_target_count, annotation_count;
    LoweringFailure failure;
    const char *warning;
} LoopCheckpoint;

typedef struct UntypedBlockState {
    PendingEdgeList edges; /* The incoming edges since the block was last lowered. */
    LoopCheckpoint *loop;
} UntypedBlockState;

/* ---- Entering a block ---- */

static bool is_loop_header(const Block *block) {
    EACH (predecessor, block->predecessors)
        if (block_dominates(block, predecessor)) return true;
    return false;
}

static Value *make_undefined_values(Arena *arena, int count) {
    Value *values = NEW_ARRAY(arena, Value, count);
    for (int i = 0; i < count; i++) values[i].type = type_undefined;
    return values;
}

/* The types inferred so far for the phis of `header`. */
static Value *get_assumed_types(FunctionLowering *f, const Block *header) {
    const void *key[] = {f->body_copy, header};
    Value *assumed_types = map_get(&f->loop_types, key, sizeof key);
    if (!assumed_types)
        map_put(f->parent->arena, &f->loop_types, key, sizeof key,
                assumed_types = make_undefined_values(f->parent->arena, count_phis(header)));
    return assumed_types;
}

static void enter_block(FunctionLowering *f, const Block *block) {
    Builder *b = &f->context.builder;
    UntypedBlockState *state = &f->block_states[block->id];
    PendingEdgeList edges = state->edges;
    *state = (UntypedBlockState){0};
    bool is_header = is_loop_header(block);
    f->context.loop_count += is_header;
    Value *values = edges.items[0].values;
    b->block = edges.items[0].from;
    if (is_header || edges.count > 1) {
        Value *merged = is_header ? get_assumed_types(f, block) : make_undefined_values(b->arena, count_phis(block));
        EACH (edge, edges) widen_phis(b, block, merged, edge);
        values = merge_edges(b, block, edges.count, edges.items, merged, is_header);
        LoopCheckpoint loop = {
            b->block,   merged,    values, edges, f->edge_targets.count, f->parent->program->annotations.count,
            f->failure, f->warning};
        if (is_header) state->loop = arena_copy(b->arena, &loop, sizeof loop);
    }
    for (const Node *phi = block->first; phi->op == OP_PHI; phi = phi->next)
        name_value(f, phi, f->values[phi->id] = *values++);
}

/* ---- Loops ---- */

static void take_back_edge(FunctionLowering *f, const Block *header, PendingEdge edge) {
    const LoopCheckpoint *loop = f->block_states[header->id].loop;
    if (!widen_phis(&f->context.builder, header, loop->assumed_types, edge))
        merge_back_edge(&f->context.builder, loop->header, count_phis(header), loop->phis, edge);
    else if (!f->restart_header || header->dfs_in < f->restart_header->dfs_in)
        f->restart_header = header;
}

/* The number of leading `edges` whose source was created before `header`. Block ids increase in order of creation. */
static int count_edges_before(const PendingEdge *edges, int count, const Block *header) {
    while (count && edges[count - 1].from->id >= header->id) count--;
    return count;
}

static void roll_back_loop(FunctionLowering *f) {
    UntypedBlockState *state = &f->block_states[f->restart_header->id];
    const LoopCheckpoint *loop = state->loop;
    while (f->edge_targets.count > loop->edge_target_count) {
        PendingEdgeList *edges = &f->edge_targets.items[--f->edge_targets.count]->edges;
        edges->count = count_edges_before(edges->items, edges->count, loop->header);
    }
    f->returns.count = count_edges_before(f->returns.items, f->returns.count, loop->header);
    f->parent->program->annotations.count = loop->annotation_count;
    f->failure = loop->failure;
    f->warning = loop->warning;
    f->restart_header = NULL;
    state->edges = loop->entry_edges;
    EACH (edge, state->edges) {
        node_remove(edge.from->last);
        edge.from->successors[0] = NULL;
    }
}

/* ---- Leaving a block ---- */

static void take_edge(FunctionLowering *f, const Block *from, const Block *to) {
    int predecessor_index = 0, count = count_phis(to);
    while (count && to->predecessors.items[predecessor_index] != from) predecessor_index++;
    PendingEdge edge = {f->context.builder.block, NEW_ARRAY(f->parent->arena, Value, count),
                        f->context.builder.location};
    const Node *phi = to->first;
    for (int i = 0; i < count; i++, phi = phi->next) edge.values[i] = get_node_value(f, phi->args[predecessor_index]);
    if (block_dominates(to, from)) {
        take_back_edge(f, to, edge);
    } else {
        PUSH(f->parent->arena, f->block_states[to->id].edges, edge);
        PUSH(f->parent->arena, f->edge_targets, &f->block_states[to->id]);
    }
}

static void take_branch(FunctionLowering *f, const Block *block) {
    Builder *b = &f->context.builder;
    Node *condition = convert_to_bool(b, use_operand(f, block->last->args[0]));
    if (node_is_constant(condition)) {
        take_edge(f, block, block->successors[!condition->bits]);
        return;
    }
    Block *arms[] = {block_new(b->arena, b->function), NULL}, *header = b->block;
    arms[1] = block_new(b->arena, b->function);
    build_branch(b, condition, arms[0], arms[1]);
    const Node *test = block->last->args[0];
    if (test->op == OP_PY_MORE) attach_unroll_hint(b, header->last, get_node_value(f, test->args[0]));
    for (int i = 0; i < 2; i++) {
        b->block = arms[i];
        take_edge(f, block, block->successors[i]);
    }
}

static void take_return(FunctionLowering *f, const Node *node) {
    Value result = use_operand(f, node->args[0]);
    if (node->arg_count > 1) result = bind_result(f, result, node->args + 1);
    PUSH(f->parent->arena, f->returns,
         ((PendingEdge){f->context.builder.block, arena_copy(f->parent->arena, &result, sizeof result),
                        f->context.builder.location}));
}

static void lower_body(FunctionLowering *f, const Block *block) {
    for (const Node *node = block->first; node; node = node->next) {
        if (node->op == OP_PHI) continue;
        f->node = node;
        f->context.builder.location = node->location;
        if (raise_if_unassigned(f, node)) return;
        if (node != block->last) lower_node(f, node);
    }
    switch (block->last->op) {
    case OP_JUMP: take_edge(f, block, block->successors[0]); break;
    case OP_BRANCH: take_branch(f, block); break;
    case OP_RETURN: take_return(f, block->last); break;
    default: build_node(&f->context.builder, OP_UNREACHABLE, SCALAR_VOID, 0, NULL);
    }
}

/* ---- The walk ---- */

typedef struct BlockVisit {
    FunctionLowering *f;
    const Block *block;
} BlockVisit;

static void lower_block_range(FunctionLowering *f, int start, int end);

static void try_lower_block(FunctionLowering *f, void (*body)(void *context), const Block *block) {
    LoweringFailure failure = catch_failure(f->parent->arena, body, &(BlockVisit){f, block});
    if (!f->failure.code || (f->failure.awaits_result_type && failure.code && !failure.awaits_result_type))
        f->failure = failure;
}

static void visit_body(void *context) {
    const BlockVisit *visit = context;
    lower_body(visit->f, visit->block);
}

/* The items of a tuple may differ in type, so a loop over one gets a copy of its body for each, selected by the loop
 * counter. The body is the set of blocks that `body` dominates. */
static void unroll_loop(FunctionLowering *f, const Block *body, Value state, int count) {
    Builder *b = &f->context.builder;
    const void *outer = f->body_copy;
    for (int item_index = 0; item_index < count && !f->restart_header; item_index++) {
        Block *next_test = NULL;
        if (item_index < count - 1) {
            Block *copy_block = block_new(b->arena, b->function);
            next_test = block_new(b->arena, b->function);
            build_branch(b, build_binary(b, OP_EQ, get_loop_counter(state), build_int(b, item_index)), copy_block,
                         next_test);
            b->block = copy_block;
        }
        uintptr_t key[] = {(uintptr_t)outer, (uintptr_t)body, (uintptr_t)item_index};
        f->body_copy = map_get(&f->body_copies, key, sizeof key);
        if (!f->body_copy) map_put(b->arena, &f->body_copies, key, sizeof key, f->body_copy = NEW(b->arena, char));
        f->unrolled_index = item_index;
        try_lower_block(f, visit_body, body);
        lower_block_range(f, body->dfs_in + 1, body->dfs_out);
        b->block = next_test;
    }
    f->body_copy = outer;
}

static void visit_block(void *context) {
    const BlockVisit *visit = context;
    FunctionLowering *f = visit->f;
    enter_block(f, visit->block);
    const Node *first = visit->block->first;
    int count = first->op == OP_PY_CURRENT ? get_unroll_count(f->values[first->args[0]->id]) : -1;
    f->unrolled_index = -1;
    if (count > 0)
        unroll_loop(f, visit->block, f->values[first->args[0]->id], count);
    else
        lower_body(f, visit->block);
}

/* Lowers the blocks with preorder indices in [start, end). Stops early if a loop with a header before `start` must
 * restart. */
static void lower_block_range(FunctionLowering *f, int start, int end) {
    for (int index = start; index < end && !f->restart_header; index++) {
        if (f->block_states[f->preorder[index]->id].edges.count) try_lower_block(f, visit_block, f->preorder[index]);
        if (!f->restart_header || f->restart_header->dfs_in < start) continue;
        index = f->restart_header->dfs_in - 1;
        roll_back_loop(f);
    }
}

void lower_blocks(FunctionLowering *f) {
    Arena *arena = f->parent->arena;
    const Function *untyped = f->untyped->function;
    f->values = NEW_ARRAY(arena, Value, untyped->node_count);
    f->iterator_users = NEW_ARRAY(arena, const Node *, untyped->node_count);
    f->cell_updates = NEW_ARRAY(arena, Value *, f->untyped->shared_cells.count ? untyped->node_count : 0);
    f->block_states = NEW_ARRAY(arena, UntypedBlockState, untyped->blocks.count);
    f->preorder = NEW_ARRAY(arena, const Block *, untyped->blocks.count);
    f->edge_targets.count = 0;
    EACH (block, untyped->blocks) f->preorder[block->dfs_in] = block;
    EACH (parameter, untyped->parameters) lower_node(f, parameter);
    PUSH(arena, f->block_states[0].edges,
         ((PendingEdge){f->context.builder.block, .location = f->context.builder.location}));
    lower_block_range(f, 0, untyped->blocks.count);
}
