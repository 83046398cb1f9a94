#include "compiler/targets/gpu/loop_flattening.h"

#include "compiler/analysis/combinable_atomics.h"
#include "compiler/analysis/counted_loop.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

#include <stdlib.h>

enum { MAX_FLATTENED_EXTENT = 1 << 30, MAX_COMPARED_STORES = 64 };

typedef struct StrideLoop {
    PassContext *p;
    const ThreadSpace *space;
    const AffineAnalysis *analysis;
    const bool *is_used; /* By node id. */
    const CountedLoop *loop;
    int axis;
    int64_t offset; /* The counter starts at the axis plus this. */
} StrideLoop;

/* Sets `axis`, and returns whether the loop is of the matcher's kind. */
typedef bool LoopMatcher(StrideLoop *s);

static bool match_uniform_loop(StrideLoop *s) {
    if (!node_is_constant(s->loop->start) || !s->loop->has_unit_step) return false;
    /* Atomics gain more from being combined in the loop. */
    EACH (block, s->loop->blocks)
        EACH_NODE (node, block)
            if (has_trait(node, TRAIT_ATOMIC)) return false;
    for (s->axis = 0; s->axis < AXIS_COUNT; s->axis++)
        if (!s->space->box[s->axis].low && !s->space->box[s->axis].high) return true;
    return false;
}

static bool match_stride_loop(StrideLoop *s) {
    AffineForm start = get_affine_form(s->analysis, s->loop->start);
    for (s->axis = 0; s->axis < AXIS_COUNT; s->axis++)
        if (start.count == 1 && get_affine_coefficient(&start, s->space->axes[s->axis]) == 1)
            return get_integer_value(s->loop->step) == get_axis_extent(s->space, s->axis);
    return false;
}

static bool match_loop(StrideLoop *s, LoopMatcher *find_axis) {
    const CountedLoop *loop = s->loop;
    if (loop->loop->parent || !node_is_constant(loop->step) || !node_is_constant(loop->stop)) return false;
    if (loop->header->first != loop->counter || loop->counter->next->op == OP_PHI) return false;
    AffineForm start = get_affine_form(s->analysis, loop->start);
    s->offset = start.constant;
    return start.count == !node_is_constant(loop->start) && find_axis(s) && get_scalar_size(loop->counter->type) >= 4 &&
           llabs(s->offset) < MAX_FLATTENED_EXTENT &&
           interval_contains((Interval){0, MAX_FLATTENED_EXTENT}, get_integer_value(loop->stop) - s->offset);
}

/* The bytes that `access` may touch, relative to the terms of its address that one iteration cannot vary. Those are
 * left in `*out_fixed`. */
static Interval get_varying_bytes(const StrideLoop *s, const Node *access, AffineForm *out_fixed) {
    AffineForm form = get_affine_form(s->analysis, access->args[0]);
    int size = get_scalar_size(get_accessed_type(access));
    Interval bytes = {form.constant, form.constant + size - 1};
    *out_fixed = (AffineForm){0};
    for (const AffineTerm *term = form.terms; term < form.terms + form.count; term++) {
        if (term->atom == s->loop->counter || !is_defined_in_loop(s->loop, term->atom)) {
            out_fixed->terms[out_fixed->count++] = *term;
        } else {
            Interval range = get_term_range(s->analysis, *term);
            if (term->atom->type == SCALAR_PTR) range = get_type_range(SCALAR_I64);
            bytes = (Interval){bytes.low + range.low, bytes.high + range.high};
        }
    }
    return bytes;
}

/* Whether no other iteration of the same thread accesses the element that `store` writes. */
static bool is_private_to_iteration(const StrideLoop *s, const Node *store) {
    const Node *base = get_base_address(store->args[0]);
    AffineForm fixed, other_fixed;
    Interval bytes = get_varying_bytes(s, store, &fixed);
    EACH (block, s->space->function->blocks)
        EACH_NODE (node, block) {
            if (!is_access(node) || get_base_address(node->args[0]) != base) continue;
            if (node->op == OP_INTRINSIC || !is_defined_in_loop(s->loop, node)) return false;
            bytes = interval_union(bytes, get_varying_bytes(s, node, &other_fixed));
            if (!have_same_terms(&fixed, &other_fixed)) return false;
        }
    return bytes.high - bytes.low <
           llabs(get_affine_coefficient(&fixed, s->loop->counter)) * get_integer_value(s->loop->step);
}

/* Only additions commute with each other, whatever arrays they alias. */
static bool is_unordered_atomic(const StrideLoop *s, const Node *node) {
    return is_intrinsic(node, INTRINSIC_ATOMIC_ADD) && !s->is_used[node->id];
}

static bool is_independent_of_other_iterations(const StrideLoop *s, const Node *node, int *store_count) {
    if (node->op >= OP_JUMP || get_node_effects(node) == PURE) return node->op != OP_LOCAL;
    bool is_in_body = is_defined_in_loop(s->loop, node) && node->block != s->loop->header;
    /* A new thread repeats what precedes the loop. */
    if (is_check(node)) return is_in_body || block_dominates(node->block, s->loop->header);
    if (!is_access(node)) return false;
    const Node *base = get_base_address(node->args[0]);
    if (node->op == OP_INTRINSIC) return is_in_body && is_unordered_atomic(s, node);
    if (base->op == OP_DATA) return true;
    if (base->op != OP_PARAMETER || !s->p->access_info.noalias[base->id]) return false;
    if (node->op == OP_LOAD) return is_in_body || !s->p->access_info.written[base->id];
    return is_in_body && ++*store_count <= MAX_COMPARED_STORES && is_private_to_iteration(s, node);
}

static bool are_iterations_independent(const StrideLoop *s) {
    int store_count = 0;
    EACH (block, s->space->function->blocks)
        EACH_NODE (node, block)
            if (!is_independent_of_other_iterations(s, node, &store_count)) return false;
    return true;
}

static void flatten_loop(const StrideLoop *s, ThreadSpace *space) {
    PassContext *p = s->p;
    const CountedLoop *loop = s->loop;
    Function *function = space->function;
    Node *axis = space->axes[s->axis];
    Builder b = create_builder_before(p, function, function->blocks.items[0]->first);
    ScalarType type = loop->counter->type;
    Node *counter =
        build_binary(&b, OP_ADD, build_convert(&b, type, axis), build_constant(&b, type, (uint64_t)s->offset));
    replace_later_uses(b.before, function, axis,
                       build_binary(&b, OP_REM, axis, build_convert(&b, SCALAR_I32, loop->step)));
    node_replace(loop->counter, counter);
    b = (Builder){p->arena, p->module, function, block_new(p->arena, function), .location = b.location};
    build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
    Block *preheader = loop->header->predecessors.items[loop->entry_index];
    EACH (predecessor, loop->header->predecessors) {
        if (predecessor == preheader) continue;
        replace_successor(predecessor, loop->header, b.block);
        PUSH(p->arena, b.block->predecessors, predecessor);
    }
    loop->header->predecessors.items[0] = preheader;
    loop->header->predecessors.count = 1;
    space->box[s->axis].high = int128_max(space->box[s->axis].high, get_integer_value(loop->stop) - s->offset - 1);
    simplify_function(p, function);
    simplify_thread_space(p, space);
}

static bool flatten_one_loop(PassContext *p, ThreadSpace *space, LoopMatcher *matcher, unsigned *flattened_axes) {
    CountedLoops loops = find_counted_loops(p->arena, space->function, find_loops(p->arena, space->function));
    if (!loops.count) return false;
    AffineAnalysis analysis = analyse_thread_space(p, space);
    const bool *is_used = find_used_nodes(p->arena, space->function);
    EACH (loop, loops) {
        StrideLoop s = {p, space, &analysis, is_used, &loop};
        if (!match_loop(&s, matcher) || *flattened_axes >> s.axis & 1 || !are_iterations_independent(&s)) continue;
        flatten_loop(&s, space);
        *flattened_axes |= 1U << s.axis;
        return true;
    }
    return false;
}

static int flatten_loops(PassContext *p, ThreadSpace *space, LoopMatcher *matcher) {
    unsigned flattened_axes = 0;
    while (flatten_one_loop(p, space, matcher, &flattened_axes)) continue;
    return __builtin_popcount(flattened_axes);
}

int flatten_grid_stride_loops(PassContext *p, ThreadSpace *space) { return flatten_loops(p, space, match_stride_loop); }

int flatten_uniform_loops(PassContext *p, ThreadSpace *space) { return flatten_loops(p, space, match_uniform_loop); }
