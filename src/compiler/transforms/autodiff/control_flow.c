#include "compiler/transforms/autodiff/control_flow.h"

#include "compiler/ir/cfg.h"
#include "compiler/transforms/autodiff/base_addresses.h"
#include "compiler/transforms/autodiff/variables.h"

typedef LIST(Block *) BlockWorklist;

void mark_ancestors(Arena *arena, Block *block, bool *is_marked) {
    if (is_marked[block->id]) return;
    BlockWorklist worklist = {0};
    is_marked[block->id] = true;
    PUSH(arena, worklist, block);
    EACH (item, worklist)
        EACH (predecessor, item->predecessors) {
            if (!is_marked[predecessor->id]) PUSH(arena, worklist, predecessor);
            is_marked[predecessor->id] = true;
        }
}

static Builder create_block_builder(const Differentiator *d, Block *block, const Node *model) {
    return (Builder){d->arena, d->p->module, d->function, block, block->first, model->location};
}

/* ---- Edges ---- */

/* Routes either the back edges of `header`, or its other edges, through a new block. Sets the operand `index` of each
 * of `new_operands`, which has a pair for each phi. */
static Block *merge_header_edges(Differentiator *d, Block *header, int index, Node **new_operands) {
    Block *merge = block_new(d->arena, d->function);
    LIST(int) edges = {0};
    EACH (predecessor, header->predecessors) {
        if ((predecessor->id >= header->id) != (index == LATCH_INDEX)) continue;
        PUSH(d->arena, edges, predecessor_index);
        PUSH(d->arena, merge->predecessors, predecessor);
        replace_successor(predecessor, header, merge);
    }
    Builder b = create_block_builder(d, merge, header->last);
    for (const Node *phi = header->first; phi->op == OP_PHI; phi = phi->next, new_operands += 2) {
        Node *value = phi->args[edges.items[0]], **operands = NEW_ARRAY(d->arena, Node *, edges.count);
        bool is_unique = true;
        EACH (edge, edges) is_unique &= (operands[edge_index] = phi->args[edge]) == value;
        new_operands[index] = is_unique ? value : build_node(&b, OP_PHI, phi->type, edges.count, operands);
    }
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    merge->successors[0] = header;
    return merge;
}

static void canonicalise_header(Differentiator *d, Block *header) {
    int phi_count = 0;
    for (const Node *phi = header->first; phi->op == OP_PHI; phi = phi->next) phi_count++;
    Node **operands = NEW_ARRAY(d->arena, Node *, 2 * phi_count);
    Block *preheader = merge_header_edges(d, header, PREHEADER_INDEX, operands);
    Block *latch = merge_header_edges(d, header, LATCH_INDEX, operands);
    header->predecessors.count = 2;
    header->predecessors.items[PREHEADER_INDEX] = preheader;
    header->predecessors.items[LATCH_INDEX] = latch;
    for (Node *phi = header->first; phi->op == OP_PHI; phi = phi->next, operands += 2) {
        phi->arg_count = 2;
        phi->args = operands;
    }
}

static void split_critical_edges(Differentiator *d) {
    EACH (block, d->function->blocks)
        for (int i = 0; block->successors[1] && i < 2; i++) {
            if (block->successors[i]->predecessors.count == 1) continue;
            Block *middle = split_edge(d->arena, d->function, block, block->successors[i]);
            Builder b = create_block_builder(d, middle, block->last);
            build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
        }
}

/* A path that has its own return dominates its part of the reverse sweep, which can then use its values directly. */
static void duplicate_returns(Function *function) {
    for (int i = function->blocks.count - 1; i >= 0; i--) {
        Block *block = function->blocks.items[i];
        if (block->first->op != OP_RETURN || block->predecessors.count < 2) continue;
        EACH (predecessor, block->predecessors) {
            predecessor->last->op = OP_RETURN;
            predecessor->successors[0] = NULL;
        }
    }
}

static void add_setup_block(Differentiator *d) {
    Block *body = d->function->blocks.items[0], *setup = block_new(d->arena, d->function);
    d->function->blocks.items[setup->id] = body;
    d->function->blocks.items[0] = setup;
    d->setup = (Builder){d->arena, d->p->module, d->function, setup, .location = d->function->location};
    NodeList locals = list_locals(d->arena, d->function);
    EACH (local, locals) {
        node_remove(local);
        node_insert(setup, NULL, local);
    }
    build_jump(&d->setup, body);
    d->setup.before = setup->last;
}

/* ---- Values that leave a loop ---- */

static const Loop *get_loop_at_depth(const Differentiator *d, const Block *block, int depth) {
    const Loop *loop = d->loops[block->id];
    while (loop && loop->depth > depth) loop = loop->parent;
    return loop && loop->depth == depth ? loop : NULL;
}

static Node *build_exit_copy(const Differentiator *d, Block *exit, Node *value) {
    Builder b = create_block_builder(d, exit, value);
    return build_node(&b, OP_PHI, value->type, NODES(value));
}

/* Returns a variable that each exit of `loop` sets to `value`. */
static Node *create_exit_variable(const Differentiator *d, const Loop *loop, Node *value) {
    Node *variable = create_variable(d->arena, module_intern(d->p->module, OP_CONSTANT, value->type, 0));
    EACH (block, d->function->blocks) {
        if (block->predecessors.count != 1 || !block_dominates(value->block, block)) continue;
        if (!loop_contains(d->loops, loop, block->predecessors.items[0]) || loop_contains(d->loops, loop, block))
            continue;
        Node *copy = build_exit_copy(d, block, value);
        Builder b = create_builder_before(d->p, d->function, get_first_non_phi(block));
        write_variable(&b, variable, copy);
    }
    return variable;
}

static void close_loops_at_depth(Differentiator *d, int depth) {
    Map variables = {0};
    EACH (block, d->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                Node *value = node->args[i], *use = node->op == OP_PHI ? block->predecessors.items[i]->last : node;
                const Loop *loop = value->block ? get_loop_at_depth(d, value->block, depth) : NULL;
                if (!loop || value->type == SCALAR_PTR || loop_contains(d->loops, loop, use->block)) continue;
                Node *variable = map_get(&variables, &value, sizeof(Node *));
                if (!variable) variable = create_exit_variable(d, loop, value);
                map_put(d->arena, &variables, &value, sizeof(Node *), variable);
                Builder b = create_builder_before(d->p, d->function, use);
                node->args[i] = read_variable(&b, variable);
            }
    promote_variables(d->arena, d->function);
}

static void close_loops(Differentiator *d) {
    int max_depth = 0;
    EACH (block, d->function->blocks) {
        if (d->loops[block->id] && d->loops[block->id]->depth > max_depth) max_depth = d->loops[block->id]->depth;
        EACH_NODE (node, block) {
            if (!is_access(node)) continue;
            Builder b = create_builder_before(d->p, d->function, node);
            node->args[0] = rebase_address(&b, node->args[0], get_base_address(node->args[0]));
        }
    }
    for (int depth = max_depth; depth > 0; depth--) close_loops_at_depth(d, depth);
}

/* ---- Decisions ---- */

static Decision *create_decision(Arena *arena, Decision decision) {
    return arena_copy(arena, &decision, sizeof decision);
}

/* Distinguishes the `count` predecessors of `block` at `indices` by the branches that dominate them, or returns NULL.
 */
static Decision *decide_by_branches(const Differentiator *d, const Block *block, int *indices, int count) {
    if (count == 1) return create_decision(d->arena, (Decision){.predecessor_index = indices[0]});
    Block *const *predecessors = block->predecessors.items;
    const Block *branch = predecessors[indices[0]];
    for (int i = 1; i < count; i++)
        while (!block_dominates(branch, predecessors[indices[i]])) branch = branch->immediate_dominator;
    if (!branch->successors[1] || !is_in_loops_of(d, branch, block)) return NULL;
    int true_count = 0;
    for (int i = 0; i < count; i++) {
        int index = indices[i];
        if (block_dominates(branch->successors[1], predecessors[index])) continue;
        if (!block_dominates(branch->successors[0], predecessors[index])) return NULL;
        indices[i] = indices[true_count];
        indices[true_count++] = index;
    }
    Decision *if_true = decide_by_branches(d, block, indices, true_count);
    Decision *if_false = if_true ? decide_by_branches(d, block, indices + true_count, count - true_count) : NULL;
    return if_false ? create_decision(d->arena, (Decision){branch->last->args[0], if_true, if_false}) : NULL;
}

/* The selector is `index` if the block was entered through that predecessor, and greater for a later one. */
static Decision *decide_by_selector(Builder *b, Node *selector, int index) {
    Decision *leaf = create_decision(b->arena, (Decision){.predecessor_index = index});
    if (index == selector->arg_count - 1) return leaf;
    Node *condition = build_node(b, OP_LE, SCALAR_BOOL, NODES(selector, build_constant(b, selector->type, index)));
    return create_decision(b->arena, (Decision){condition, leaf, decide_by_selector(b, selector, index + 1)});
}

static void add_decision(const Differentiator *d, Block *block) {
    BlockInfo *info = get_block_info(block);
    int count = block->predecessors.count, *indices = NEW_ARRAY(d->arena, int, count);
    for (int i = 0; i < count; i++) indices[i] = i;
    bool is_header = is_header_block(d, block);
    if (!is_header) info->decision = decide_by_branches(d, block, indices, count);
    if (info->decision) return;
    Builder b = create_block_builder(d, block, block->last);
    info->selector = build_node(&b, OP_PHI, is_header ? SCALAR_I64 : SCALAR_I32, count, NULL);
    for (int i = 0; i < count; i++) info->selector->args[i] = build_constant(&b, info->selector->type, (uint64_t)i);
    b.before = get_first_non_phi(block);
    info->decision = decide_by_selector(&b, info->selector, 0);
    if (is_header) info->selector->args[LATCH_INDEX] = build_binary(&b, OP_ADD, info->selector, build_int(&b, 1));
}

static void describe_blocks(Differentiator *d) {
    d->block_count = d->function->blocks.count;
    bool *reaches_return = NEW_ARRAY(d->arena, bool, d->block_count);
    EACH (block, d->function->blocks)
        if (block->last->op == OP_RETURN) mark_ancestors(d->arena, block, reaches_return);
    EACH (block, d->function->blocks) {
        BlockInfo *info = block->scratch = NEW(d->arena, BlockInfo);
        info->reaches_return = reaches_return[block->id];
        if (block->predecessors.count) add_decision(d, block);
        const Loop *loop = block->predecessors.count == 1 ? d->loops[block->predecessors.items[0]->id] : NULL;
        for (; loop && !loop_contains(d->loops, loop, block); loop = loop->parent)
            PUSH(d->arena, info->iteration_counts, build_exit_copy(d, block, get_block_info(loop->header)->selector));
    }
}

void canonicalise_control_flow(Differentiator *d) {
    BlockWorklist headers = {0};
    EACH (block, d->function->blocks)
        if (is_loop_header(block)) PUSH(d->arena, headers, block);
    EACH (header, headers) canonicalise_header(d, header);
    split_critical_edges(d);
    duplicate_returns(d->function);
    add_setup_block(d);
    cfg_order(d->arena, d->function);
    cfg_dominators(d->arena, d->function);
    d->loops = find_loops(d->arena, d->function);
    close_loops(d);
    describe_blocks(d);
}
