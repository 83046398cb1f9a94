#include "compiler/transforms/licm.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/load_elimination.h"
#include "compiler/transforms/scalar_promotion.h"

typedef struct CodeMotion {
    PassContext *p;
    Function *function;
    Loop **loops;
} CodeMotion;

/* Whether `node` can be computed before `loop`. With `first_iteration`, only its value in that iteration is needed, so
 * it may depend on the header's phis and on loads. The caller ensures that no write precedes those loads. */
static bool is_available(const CodeMotion *motion, const Loop *loop, const Node *node, bool first_iteration,
                         int depth) {
    if (!loop_contains(motion->loops, loop, node->block)) return true;
    if (node->op == OP_PHI) return first_iteration && node->block == loop->header;
    if (!depth || !(is_arithmetic(node) || (first_iteration && node->op == OP_LOAD))) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_available(motion, loop, node->args[i], first_iteration, depth - 1)) return false;
    return true;
}

static bool are_operands_available(const CodeMotion *motion, const Loop *loop, const Node *node, bool first_iteration) {
    enum { MAX_DEPTH = 5, MAX_FIRST_ITERATION_DEPTH = 8 };
    for (int i = 0; i < node->arg_count; i++)
        if (!is_available(motion, loop, node->args[i], first_iteration,
                          first_iteration ? MAX_FIRST_ITERATION_DEPTH : MAX_DEPTH))
            return false;
    return true;
}

static Node *copy_before(const CodeMotion *motion, Builder *b, const Loop *loop, Node *node) {
    if (!loop_contains(motion->loops, loop, node->block)) return node;
    if (node->op == OP_PHI) return node->args[get_predecessor_index(loop->header, loop->header->immediate_dominator)];
    Node *copy = node_copy(b->arena, node);
    for (int i = 0; i < node->arg_count; i++) copy->args[i] = copy_before(motion, b, loop, node->args[i]);
    node_insert(b->block, b->before, copy);
    return copy;
}

typedef struct HoistedNode {
    Node *node;
    bool is_invariant; /* If false, it is a check that stays in the loop, and its first iteration is copied. */
} HoistedNode;

typedef struct HoistPlan {
    const Loop *loop;
    bool entry_condition_value; /* The value of the header's condition if the body runs. */
    LIST(HoistedNode) nodes;
    LoopBlocks blocks;
} HoistPlan;

static bool is_invariant(const CodeMotion *motion, const HoistPlan *plan, const Node *node) {
    if (!is_repeatable(motion->p, node) && !is_noalias_load(motion->p, node)) return false;
    return are_operands_available(motion, plan->loop, node, false) &&
           (is_repeatable(motion->p, node) || can_promote(&plan->blocks, node));
}

/* Range analysis uses each check to prove later accesses and divisions safe. So every check that precedes a hoisted
 * node also runs before the loop, with the operands of the first iteration. No check moves above a write. */
static void collect_hoisted_nodes(const CodeMotion *motion, HoistPlan *plan, const Block *body) {
    int hoisted_count = 0;
    bool has_written = false;
    EACH_NODE (node, body) {
        bool is_hoistable_check = node->op == OP_BOUNDS && node->site->optional;
        if (is_hoistable_check ? has_written || !are_operands_available(motion, plan->loop, node, true)
                               : get_node_effects(node) & OBSERVABLE)
            break;
        has_written |= (get_node_effects(node) & WRITES) != 0;
        HoistedNode hoisted = {node, is_invariant(motion, plan, node)};
        if (is_hoistable_check || hoisted.is_invariant) PUSH(motion->p->arena, plan->nodes, hoisted);
        if (hoisted.is_invariant) hoisted_count = plan->nodes.count;
    }
    plan->nodes.count = hoisted_count;
}

/* Selects the nodes that the first iteration always runs, and that later iterations only repeat. */
static HoistPlan plan_hoisting(const CodeMotion *motion, const Loop *loop) {
    HoistPlan plan = {loop};
    const Block *header = loop->header;
    int entry_count = 0;
    EACH (predecessor, header->predecessors) entry_count += predecessor->id < header->id;
    if (entry_count != 1 || !get_exit_condition(motion->loops, header) ||
        !are_operands_available(motion, loop, header->last, true))
        return plan;
    for (const Node *node = header->first; node != header->last; node = node->next)
        if (get_node_effects(node) & ~READS) return plan;
    plan.entry_condition_value = loop_contains(motion->loops, loop, header->successors[0]);
    Block *body = header->successors[!plan.entry_condition_value];
    if (is_loop_header(body)) return plan;
    plan.blocks = list_promotable_blocks(motion->p, motion->function, motion->loops, loop);
    collect_hoisted_nodes(motion, &plan, body);
    return plan;
}

static void hoist_nodes(const CodeMotion *motion, HoistPlan *plan) {
    Block *header = plan->loop->header, *entry = header->immediate_dominator;
    int predecessor_index = get_predecessor_index(header, entry);
    Block *guard_block = block_new(motion->p->arena, motion->function);
    Builder b = {motion->p->arena, motion->p->module, motion->function, guard_block,
                 .location = header->last->location};
    Node *condition = copy_before(motion, &b, plan->loop, header->last->args[0]);
    IfBlocks if_blocks = build_if(&b, plan->entry_condition_value ? condition : build_unary(&b, OP_NOT, condition));
    Node **copies = NEW_ARRAY(b.arena, Node *, plan->nodes.count);
    EACH (hoisted, plan->nodes) copies[hoisted_index] = copy_before(motion, &b, plan->loop, hoisted.node);
    build_end_if(&b, &if_blocks);
    EACH (hoisted, plan->nodes)
        if (hoisted.node->op == OP_LOAD)
            copies[hoisted_index] =
                build_if_result(&b, copies[hoisted_index], build_constant(&b, hoisted.node->type, 0));
    build_node(&b, OP_JUMP, SCALAR_VOID, 0, NULL);
    b.block->successors[0] = header;
    header->predecessors.items[predecessor_index] = b.block;
    entry->successors[entry->successors[0] != header] = guard_block;
    PUSH(b.arena, guard_block->predecessors, entry);
    EACH (hoisted, plan->nodes) {
        Node *node = hoisted.node;
        if (!hoisted.is_invariant) continue;
        if (node->op != OP_LOAD)
            node_remove(node);
        else if (is_repeatable(motion->p, node))
            node_replace(node, copies[hoisted_index]);
        else if (!node->replacement)
            promote_element(b.arena, &plan->blocks, node, b.block, copies[hoisted_index]);
    }
}

void hoist_loop_invariants(PassContext *p) { hoist_loop_invariants_in(p, get_entry_function(p->module)); }

void hoist_loop_invariants_in(PassContext *p, Function *entry) {
    if (entry->inlining == INLINE_NEVER) return; /* A recursive call may pass other arrays. */
    CodeMotion *motion = &(CodeMotion){p, entry, find_loops(p->arena, entry)};
    LIST(HoistPlan) plans = {0};
    EACH (block, motion->function->blocks) {
        const Loop *loop = motion->loops[block->id];
        HoistPlan plan = loop && loop->header == block ? plan_hoisting(motion, loop) : (HoistPlan){0};
        if (plan.nodes.count) PUSH(motion->p->arena, plans, plan);
    }
    /* In reverse, so that the operands of each loop have not been replaced yet. */
    for (int i = plans.count - 1; i >= 0; i--) hoist_nodes(motion, &plans.items[i]);
    simplify_function(p, entry);
}
