#include "compiler/targets/gpu/deferred_checks.h"

#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/bounds_elimination.h"
#include "compiler/transforms/gvn.h"

/* Each pending check keeps its index in a register. */
enum { MAX_PENDING_CHECKS = 12 };

typedef LIST(Node *) PendingChecks; /* CHECK nodes that are in no block yet. */

typedef struct CheckGroup {
    PendingChecks checks;
    Node *marker; /* A placeholder at the point where they must raise. */
} CheckGroup;

/* The thread's local arrays end with it, so a store to one is not visible. */
static bool is_side_effect(const Node *node) {
    if (node->op == OP_STORE) return get_base_address(node->args[0])->op != OP_LOCAL;
    return !is_deferrable_check(node) && get_node_effects(node) & ~READS;
}

/* Replaces the result of `bounds`, and returns the equivalent CHECK. Leaves `b` after the new nodes. */
static Node *clamp_index(Builder *b, Node *bounds) {
    Node *fails = build_bounds_failure(b, bounds),
         *check = node_new(b->arena, OP_CHECK, SCALAR_VOID, bounds->arg_count - 1, bounds->args + 1);
    check->args[0] = fails;
    check->site = bounds->site;
    check->flags = bounds->flags;
    check->location = bounds->location;
    b->before = bounds->next;
    node_remove(bounds);
    node_replace(bounds, build_select(b, fails, build_constant(b, bounds->type, 0), bounds->args[0]));
    return check;
}

/* Raises at `node`, a marker, if any pending check has failed. */
static void insert_checks(PassContext *p, Function *function, const PendingChecks *pending, Node *node) {
    if (pending->count == 1) node_insert(node->block, node, pending->items[0]);
    if (pending->count > 1) {
        Builder b = create_builder_before(p, function, node);
        Node *any_fails = build_bool(&b, false);
        EACH (check, *pending) any_fails = build_binary(&b, OP_OR, any_fails, check->args[0]);
        Block *tail = split_block_after(p->arena, function, node), *raises = block_new(p->arena, function);
        b.before = NULL;
        build_branch(&b, any_fails, raises, tail);
        b.block = raises;
        pending->items[pending->count - 1]->args[0] = build_bool(&b, true);
        EACH (check, *pending) node_insert(raises, NULL, check);
        build_node(&b, OP_UNREACHABLE, SCALAR_VOID, 0, NULL);
    }
}

/* Whether another check follows `check` before any side effect. Otherwise deferring it would gain nothing. */
static bool precedes_another_check(const Node *check) {
    const Node *node = check->next;
    while (!is_side_effect(node) && !is_deferrable_check(node)) node = node->next;
    return is_deferrable_check(node);
}

static void defer_within_block(PassContext *p, Function *function, Block *block) {
    PendingChecks pending = {0};
    LIST(CheckGroup) groups = {0};
    EACH_NODE (node, block) {
        if (pending.count && (is_side_effect(node) || (pending.count == MAX_PENDING_CHECKS && is_check(node)))) {
            Node *marker = node_new(p->arena, OP_UNASSIGNED, SCALAR_VOID, 0, NULL);
            marker->location = node->location;
            node_insert(block, node, marker);
            PUSH(p->arena, groups, ((CheckGroup){pending, marker}));
            pending = (PendingChecks){0};
        }
        if (!is_deferrable_check(node)) continue;
        if (!pending.count && !precedes_another_check(node)) {
            fix_bounds_check_in_place(p->arena, node);
            continue;
        }
        Builder b = create_builder_before(p, function, node);
        Node *check = clamp_index(&b, node);
        PUSH(p->arena, pending, check);
    }
    /* In reverse, so that splitting the block moves each node only once. */
    for (int i = groups.count - 1; i >= 0; i--) {
        insert_checks(p, function, &groups.items[i].checks, groups.items[i].marker);
        node_remove(groups.items[i].marker);
    }
}

/* ---- Loops ---- */

static bool is_skippable(const Node *node) { return node->op == OP_STORE || has_trait(node, TRAIT_ATOMIC); }

/* Each value of a message, other than the index, must be available after the loop. */
static bool can_defer_past_loop(const CountedLoop *loop) {
    int check_count = 0, effect_count = 0;
    EACH (block, loop->blocks)
        for (const Node *node = block->first; node != block->last; node = node->next) {
            if (is_side_effect(node) && (!is_skippable(node) || block == loop->header)) return false;
            effect_count += is_side_effect(node);
            if (!is_deferrable_check(node)) continue;
            check_count++;
            for (int i = FIRST_BOUNDS_VALUE + 1; i < node->arg_count; i++)
                if (!is_loop_invariant(loop, node->args[i])) return false;
        }
    return loop->is_innermost && check_count && check_count <= MAX_PENDING_CHECKS && effect_count <= MAX_PENDING_CHECKS;
}

/* If `stop` is corrupt, a failed check may be all that would end the loop within hours. */
static bool may_be_very_long(const CountedLoop *loop) {
    const Node *stop = strip_conversions(loop->stop);
    return get_scalar_size(stop->type) == 8 && !(node_is_constant(stop) && stop->bits <= UINT32_MAX);
}

static Node *create_zeroed_variable(Builder *b, ScalarType type) {
    Node *variable = build_local(b, sizeof(uint64_t), sizeof(uint64_t));
    build_store(b, variable, build_constant(b, type, 0));
    return variable;
}

/* An atomic that is skipped gives 0. */
static void skip_if_failed(PassContext *p, Function *function, Node *node, Node *failed_variable) {
    Builder b = create_builder_before(p, function, node);
    Node *has_failed = build_load(&b, SCALAR_BOOL, failed_variable), *copy = node_copy(p->arena, node);
    Block *tail = split_block_after(p->arena, function, node);
    node_remove(node);
    b.before = NULL;
    IfBlocks blocks = build_if(&b, build_unary(&b, OP_NOT, has_failed));
    node_insert(b.block, NULL, copy);
    build_end_if(&b, &blocks);
    if (node->type != SCALAR_VOID) node_replace(node, build_if_result(&b, copy, build_constant(&b, node->type, 0)));
    build_jump(&b, tail);
}

/* For each check, a local variable holds the last index that failed. Index 0 cannot fail, so that value means none. */
static void defer_past_loop(PassContext *p, Function *function, const CountedLoop *loop) {
    Builder before = create_builder_before(p, function, get_preheader(p->arena, function, loop)->last), after = before;
    after.block = split_edge(p->arena, function, loop->header, loop->exit);
    after.before = NULL;
    LIST(Node *) effects = {0};
    EACH (block, loop->blocks)
        for (Node *node = block->first; node != block->last; node = node->next)
            if (is_side_effect(node)) PUSH(p->arena, effects, node);
    Node *failed_variable = effects.count ? create_zeroed_variable(&before, SCALAR_BOOL) : NULL;
    EACH (block, loop->blocks)
        EACH_NODE (node, block) {
            if (!is_deferrable_check(node)) continue;
            Builder b = create_builder_before(p, function, node);
            Node *check = clamp_index(&b, node), *fails = check->args[0], *index = check->args[1];
            if (index->op == OP_CONVERT && index->args[0]->type == SCALAR_I32) index = index->args[0];
            Node *variable = create_zeroed_variable(&before, index->type);
            build_store(&b, variable, build_select(&b, fails, index, build_load(&b, index->type, variable)));
            if (failed_variable)
                build_store(&b, failed_variable,
                            build_binary(&b, OP_OR, fails, build_load(&b, SCALAR_BOOL, failed_variable)));
            check->args[1] = build_load(&after, index->type, variable);
            check->args[0] = build_convert(&after, SCALAR_BOOL, check->args[1]);
            for (int i = 2; i < check->arg_count; i++)
                check->args[i] = build_for_iteration(&after, loop, check->args[i], NULL);
            node_insert(after.block, NULL, check);
        }
    build_node(&after, OP_JUMP, SCALAR_VOID, 0, NULL);
    EACH (effect, effects) skip_if_failed(p, function, effect, failed_variable);
}

void defer_bounds_checks(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    CountedLoops loops = find_counted_loops(p->arena, entry, find_loops(p->arena, entry));
    EACH (loop, loops)
        if (can_defer_past_loop(&loop) && !(p->target->has_unverified_fixes && may_be_very_long(&loop)))
            defer_past_loop(p, entry, &loop);
    for (int i = 0, block_count = entry->blocks.count; i < block_count; i++)
        defer_within_block(p, entry, entry->blocks.items[i]);
    simplify_function(p, entry);
}
