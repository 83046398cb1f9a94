#include "compiler/targets/gpu/axis_merging.h"

#include "compiler/transforms/gvn.h"

enum { MAX_MERGED_COORDINATE = 1 << 30 };

typedef LIST(Node *) Nodes;

/* The axes and the affine nodes that have a use which is not affine, once each. */
static Nodes list_affine_results(Arena *arena, const ThreadSpace *space, const AffineAnalysis *analysis) {
    Nodes results = {0};
    bool *is_listed = NEW_ARRAY(arena, bool, space->function->node_count);
    EACH (block, space->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count && !analysis->forms[node->id]; i++) {
                Node *operand = node->args[i];
                if (node_is_interned(operand) || is_listed[operand->id]) continue;
                is_listed[operand->id] = true;
                if (operand->op == OP_PARAMETER || analysis->forms[operand->id]) PUSH(arena, results, operand);
            }
    return results;
}

static Interval get_merged_range(const ThreadSpace *space, int inner, int outer) {
    int64_t extent = get_axis_extent(space, inner);
    return (Interval){space->box[outer].low * extent + space->box[inner].low,
                      space->box[outer].high * extent + space->box[inner].high};
}

static bool can_merge(const ThreadSpace *space, const AffineAnalysis *analysis, Nodes results, int inner, int outer) {
    if (inner == outer || get_axis_extent(space, inner) == 1 || get_axis_extent(space, outer) == 1) return false;
    EACH (result, results) {
        AffineForm form = get_affine_form(analysis, result);
        if (get_affine_coefficient(&form, space->axes[outer]) !=
            (Int128)get_affine_coefficient(&form, space->axes[inner]) * get_axis_extent(space, inner))
            return false;
    }
    return get_merged_range(space, inner, outer).high <= MAX_MERGED_COORDINATE;
}

/* The value of `form` without the term of `omitted`. The old nodes do not serve, since they may be narrowed for the
 * old ranges. */
static Node *build_form_without(Builder *b, const AffineForm *form, const Node *omitted, ScalarType type) {
    uint64_t bits = (uint64_t)form->constant;
    Node *base = NULL;
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++)
        if (term->atom->type == SCALAR_PTR)
            base = term->atom;
        else
            bits |= (uint64_t)term->coefficient;
    int64_t unit = base ? (int64_t)(bits & -bits) : 1;
    Node *sum = build_int(b, form->constant / unit);
    for (const AffineTerm *term = form->terms; term < form->terms + form->count; term++) {
        if (term->atom == base || term->atom == omitted) continue;
        Node *atom = build_convert(b, SCALAR_I64, term->atom);
        sum = build_binary(b, OP_ADD, build_binary(b, OP_MUL, atom, build_int(b, term->coefficient / unit)), sum);
    }
    return base ? build_offset(b, base, sum, build_int(b, unit)) : build_convert(b, type, sum);
}

/* `inner` becomes the merged axis. */
static void merge_axes(PassContext *p, ThreadSpace *space, const AffineAnalysis *analysis, Nodes results, int inner,
                       int outer) {
    EACH (result, results) {
        AffineForm form = get_affine_form(analysis, result);
        if (!get_affine_coefficient(&form, space->axes[inner])) continue;
        Builder b = create_builder_before(p, space->function, result);
        node_replace(result, build_form_without(&b, &form, space->axes[outer], result->type));
    }
    space->box[inner] = get_merged_range(space, inner, outer);
    space->box[outer] = (Interval){0, 0};
    simplify_function(p, space->function);
    simplify_thread_space(p, space);
}

static bool merge_one_pair(PassContext *p, ThreadSpace *space) {
    AffineAnalysis analysis = analyse_thread_space(p, space);
    Nodes results = list_affine_results(p->arena, space, &analysis);
    for (int inner = 0; inner < AXIS_COUNT; inner++)
        for (int outer = 0; outer < AXIS_COUNT; outer++) {
            if (!can_merge(space, &analysis, results, inner, outer)) continue;
            merge_axes(p, space, &analysis, results, inner, outer);
            return true;
        }
    return false;
}

void merge_contiguous_axes(PassContext *p, ThreadSpace *space) {
    while (merge_one_pair(p, space)) continue;
}
