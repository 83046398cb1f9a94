#include "compiler/targets/cpu/vector_speculation.h"

#include "compiler/targets/cpu/speculation.h"
#include "compiler/targets/cpu/vector_values.h"

void restart_unless(Vectoriser *v, Node *condition) {
    Builder *b = &v->b;
    Block *restart_block = block_new(b->arena, b->function), *next_block = block_new(b->arena, b->function);
    build_branch(b, condition, next_block, restart_block);
    b->block = restart_block;
    build_node(b, OP_RETURN, SCALAR_VOID, NODES(build_bool(b, false)));
    b->block = next_block;
}

static bool is_widening(const Node *node) {
    return node->op == OP_CONVERT && get_scalar_size(node->type) > get_scalar_size(node->args[0]->type);
}

bool is_speculated(const Vectoriser *v, const Node *node) {
    const bool *is_speculable = v->uniformity_info->is_speculable;
    if (!is_speculable || !is_speculable[node->id] || (node->op == OP_CONVERT && !is_widening(node))) return false;
    return get_current_uniformity(v, node->args[0]).stride ||
           get_current_uniformity(v, node->args[node->arg_count - 1]).stride;
}

/* Whether the strided `node` is known not to wrap around between two lanes. */
static bool is_monotonic(const Vectoriser *v, const Node *node, int depth) {
    if (!node->block || !get_current_uniformity(v, node).stride) return true;
    if (!depth || !v->is_convergent) return false;
    if (is_speculated(v, node) && node->op != OP_CONVERT) return true;
    bool is_exact = node->op == OP_CONVERT ? is_widening(node) : node->op != OP_PHI && node->flags & NODE_WELL_DEFINED;
    if (!is_exact || node->op == OP_SHL || !scalar_is_signed(node->type)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_monotonic(v, node->args[i], depth - 1)) return false;
    return true;
}

static Node *build_last_lane(Vectoriser *v, Node *first, int64_t stride) {
    return build_binary(&v->b, OP_ADD, first, build_constant(&v->b, first->type, stride * (v->lane_count - 1)));
}

typedef struct LaneRange {
    Node *first, *last;
    bool is_descending;
} LaneRange;

static LaneRange get_lane_range(Vectoriser *v, const Node *node) {
    Node *first = get_scalar_value(v, node);
    int64_t stride = get_current_uniformity(v, node).stride;
    return (LaneRange){first, build_last_lane(v, first, stride), stride < 0};
}

/* The lanes span far less than the range of a 32-bit type, so they wrap around at most once. */
static LaneRange get_monotonic_range(Vectoriser *v, const Node *node) {
    enum { MAX_DEPTH = 6 };
    LaneRange range = get_lane_range(v, node);
    if (!is_monotonic(v, node, MAX_DEPTH))
        restart_unless(v, range.is_descending ? build_binary(&v->b, OP_LT, range.last, range.first)
                                              : build_binary(&v->b, OP_LT, range.first, range.last));
    return range;
}

static void require_same_comparison(Vectoriser *v, Op op, LaneRange x, LaneRange y) {
    Builder *b = &v->b;
    restart_unless(v,
                   build_binary(b, OP_EQ, build_binary(b, op, x.first, y.first), build_binary(b, op, x.last, y.last)));
}

/* Whether the threads restart later in the block if `condition` holds, so that one test of the extreme lane suffices.
 */
static bool is_assumed_false(const Node *condition) {
    for (const Node *node = condition->next; node; node = node->next)
        if (node->op == OP_CHECK && node->site == &restart_site && node->args[0] == condition) return true;
    return false;
}

Node *vectorise_speculated_node(Vectoriser *v, const Node *node) {
    Builder *b = &v->b;
    LaneRange x = get_monotonic_range(v, node->args[0]);
    if (node->op == OP_CONVERT) return build_convert(b, node->type, x.first);
    LaneRange y = get_monotonic_range(v, node->args[1]);
    if (node->op == OP_WRAP) {
        restart_unless(v, build_binary(b, OP_LE, build_constant(b, node->type, 0), x.is_descending ? x.last : x.first));
        return x.first;
    }
    if (is_assumed_false(node) && (node->op == OP_LT || node->op == OP_LE) &&
        (x.first == x.last || y.first == y.last)) {
        Node *smallest = x.is_descending ? x.last : x.first, *largest = y.is_descending ? y.first : y.last;
        restart_unless(v, build_unary(b, OP_NOT, build_binary(b, node->op, smallest, largest)));
        return build_bool(b, false);
    }
    Node *first = build_binary(b, node->op, x.first, y.first);
    if (is_comparison(node)) {
        if (node->op != OP_LE) require_same_comparison(v, OP_LT, x, y);
        if (node->op != OP_LT) require_same_comparison(v, OP_LE, x, y);
    } else {
        Node *expected_last = build_last_lane(v, first, get_current_uniformity(v, node).stride);
        restart_unless(v, build_binary(b, OP_EQ, build_binary(b, node->op, x.last, y.last), expected_last));
    }
    return first;
}

/* A signed index that wraps around between two lanes is negative in one of them. */
Node *build_strided_bounds_test(Vectoriser *v, const Node *check) {
    Builder *b = &v->b;
    const Node *index = check->args[0], *extent = check->args[1];
    if (get_current_uniformity(v, index).kind != UNIFORMITY_STRIDED || !scalar_is_signed(index->type) ||
        !is_uniform(get_current_uniformity(v, extent)) || !v->is_convergent)
        return NULL;
    ScalarType type = get_integer_scalar(get_scalar_size(index->type), false);
    LaneRange range = get_lane_range(v, index);
    Node *largest = build_binary(b, OP_MAX, build_convert(b, type, range.first), build_convert(b, type, range.last));
    return build_binary(b, OP_LT, largest, build_convert(b, type, get_scalar_value(v, extent)));
}
