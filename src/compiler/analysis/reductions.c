#include "compiler/analysis/reductions.h"

#include "compiler/analysis/dependents.h"

typedef struct ReductionSearch {
    LoopReduction *reduction;
    bool *is_dependent; /* By node id: whether it depends on the phi. */
} ReductionSearch;

static bool depends_on_phi(const ReductionSearch *search, const Node *node) {
    return !node_is_interned(node) && search->is_dependent[node->id];
}

/* A bit for each operand that depends on the phi. */
static unsigned get_dependent_operands(const ReductionSearch *search, const Node *node) {
    unsigned bits = 0;
    for (int i = 0; i < node->arg_count; i++)
        bits |= (unsigned)depends_on_phi(search, node->args[i]) << (i < 31 ? i : 31);
    return bits;
}

static bool is_nan_test(const Node *node) { return node->op == OP_NE && node->args[0] == node->args[1]; }

static bool is_fmin_or_fmax(const Node *node) {
    return is_intrinsic(node, INTRINSIC_FMIN) || is_intrinsic(node, INTRINSIC_FMAX);
}

/* Python's max(x, y) of floats is `x if x != x else fmax(x, y)`. */
static bool is_nan_propagating_select(const Node *node) {
    return node->op == OP_SELECT && is_nan_test(node->args[0]) && node->args[0]->args[0] == node->args[1] &&
           is_fmin_or_fmax(node->args[2]) && node->args[2]->args[0] == node->args[1];
}

/* The operation by which `node` updates the accumulator; OP_PHI if it only forwards it; OP_COUNT if it does neither. */
static Op classify_update(const ReductionSearch *search, const Node *node) {
    unsigned dependent_bits = get_dependent_operands(search, node);
    for (int i = 0; i < node->arg_count; i++)
        if (depends_on_phi(search, node->args[i]) && is_nan_test(node->args[i]))
            return is_nan_propagating_select(node) ? OP_PHI : OP_COUNT;
    bool has_one_dependent = dependent_bits == 1 || dependent_bits == 2;
    switch (node->op) {
    case OP_PHI: return dependent_bits == (1U << (node->arg_count & 31)) - 1 ? OP_PHI : OP_COUNT;
    case OP_SELECT: return dependent_bits == 6 || is_nan_propagating_select(node) ? OP_PHI : OP_COUNT;
    case OP_NE: return is_nan_test(node) ? OP_PHI : OP_COUNT;
    case OP_SUB: return dependent_bits == 1 ? OP_ADD : OP_COUNT;
    case OP_FMA: return dependent_bits == 4 ? OP_ADD : OP_COUNT;
    case OP_INTRINSIC:
        return !has_one_dependent || !is_fmin_or_fmax(node) ? OP_COUNT
               : is_intrinsic(node, INTRINSIC_FMIN)         ? OP_MIN
                                                            : OP_MAX;
    case OP_ADD:
    case OP_MUL:
    case OP_MIN:
    case OP_MAX:
    case OP_AND:
    case OP_OR:
    case OP_XOR: return has_one_dependent ? node->op : OP_COUNT;
    default: return OP_COUNT;
    }
}

/* Records the operation of `node`, which depends on the phi. False if it does not fit the reduction. */
static bool record_update(ReductionSearch *search, const Node *node) {
    LoopReduction *reduction = search->reduction;
    if (node->op == OP_PHI && node->block == reduction->phi->block && node != reduction->phi) return false;
    Op op = node == reduction->phi ? OP_PHI : classify_update(search, node);
    if (op == OP_PHI) return true;
    if (op == OP_COUNT || (reduction->op != OP_COUNT && reduction->op != op)) return false;
    reduction->op = op;
    if (node->op == OP_INTRINSIC) reduction->intrinsic = node->intrinsic;
    return true;
}

bool find_reduction(Arena *arena, const Function *function, Block *const *blocks, int block_count, Node *phi,
                    LoopReduction *out_reduction) {
    *out_reduction = (LoopReduction){phi, OP_COUNT};
    ReductionSearch search = {out_reduction, NEW_ARRAY(arena, bool, function->node_count)};
    search.is_dependent[phi->id] = true;
    mark_dependents(blocks, block_count, search.is_dependent);
    EACH (predecessor, phi->block->predecessors)
        if (predecessor->id >= phi->block->id && !depends_on_phi(&search, phi->args[predecessor_index])) return false;
    for (int i = 0; i < block_count; i++)
        EACH_NODE (node, blocks[i])
            if (search.is_dependent[node->id] && !record_update(&search, node)) return false;
    return out_reduction->op != OP_COUNT && !scalar_is_narrow_float(phi->type);
}

Node *build_reduction_start(Builder *b, const LoopReduction *reduction, Node *initial) {
    Op op = reduction->op;
    if (op != OP_ADD && op != OP_MUL && op != OP_XOR) return initial; /* These operations are idempotent. */
    if (scalar_is_float(initial->type)) return build_real(b, initial->type, op == OP_MUL ? 1 : -0.0);
    return build_constant(b, initial->type, op == OP_MUL);
}

Node *build_reduction_combine(Builder *b, const LoopReduction *reduction, Node *total, Node *partial) {
    if (!reduction->intrinsic) return build_binary(b, reduction->op, total, partial);
    return build_intrinsic(b, reduction->intrinsic->id, total->type, NODES(total, partial));
}
