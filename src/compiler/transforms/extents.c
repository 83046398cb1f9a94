#include "compiler/transforms/extents.h"

#include "compiler/analysis/address_flow.h"
#include "compiler/analysis/extent_ranges.h"
#include "compiler/analysis/ranges.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/temporaries.h"
#include "compiler/transforms/gvn.h"

static bool is_extent_intrinsic(const Node *node) {
    return is_intrinsic(node, INTRINSIC_BROADCAST_EXTENT) || is_intrinsic(node, INTRINSIC_IS_SMALL_CONSTANT);
}

bool has_array_operations(const Function *function) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (node->flags & NODE_ARRAY || is_extent_intrinsic(node)) return true;
    return false;
}

/* ---- Taking extents from the launch ---- */

typedef enum ExtentUse { USE_NONE, USE_SHAPE, USE_STORAGE } ExtentUse;

/* With no launch to go by, a temporary's extents are guessed, so that it is small. A launch then corrects them. */
enum { DEFAULT_EXTENT = 3, MAX_EXTENT_COMBINATIONS = 2 };

static void mark_operands(Arena *arena, ExtentUse *uses, Node *root, ExtentUse use) {
    NodeList worklist = {0};
    PUSH(arena, worklist, root);
    EACH (node, worklist) {
        if (node_is_interned(node) || uses[node->id] >= use) continue;
        uses[node->id] = use;
        if (node->op == OP_PHI || is_arithmetic(node) || is_extent_intrinsic(node))
            for (int i = 0; i < node->arg_count; i++) PUSH(arena, worklist, node->args[i]);
    }
}

static int64_t get_sampled_value(const Assumptions *given, int sample_index, int component) {
    return given->sample_count ? (int64_t)given->samples[sample_index].components[component] : DEFAULT_EXTENT;
}

static int get_newest_sample(const Assumptions *given) { return given->sample_count - 1; }

/* Whether the newest launch's value of `component` is a count for which the guards can test a narrower range. */
static bool can_assume_extent(const Assumptions *given, int component) {
    ValueAssumption range = given->ranges[component];
    int64_t value = get_sampled_value(given, get_newest_sample(given), component);
    return range.low > INT64_MIN && value >= 0 && assumption_holds(range, value);
}

/* By node id: how it is used, if the arguments alone determine the extent that it contributes to. */
static ExtentUse *find_extent_uses(PassContext *p, const Function *entry) {
    Interval *parameters = get_parameter_type_ranges(p->arena, entry);
    for (int i = 0; i < entry->parameters.count; i++) {
        int64_t value = get_sampled_value(p->given, get_newest_sample(p->given), i);
        if (can_assume_extent(p->given, i)) parameters[i] = (Interval){value, value};
    }
    const Interval *ranges = compute_extent_ranges(p->arena, entry, parameters);
    ExtentUse *uses = NEW_ARRAY(p->arena, ExtentUse, entry->node_count);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            bool is_loop_test = node->op == OP_LT && node->args[0]->op == OP_PHI && node->args[0]->flags & NODE_ARRAY;
            if (!is_loop_test && !is_extent_intrinsic(node) && !(node->flags & NODE_ARRAY && node->op != OP_PHI))
                continue;
            for (int i = 0; i < node->arg_count; i++)
                if (interval_is_single(get_extent_range(ranges, node->args[i])))
                    mark_operands(p->arena, uses, node->args[i], node->op == OP_LOCAL ? USE_STORAGE : USE_SHAPE);
        }
    return uses;
}

/* The values that one specialisation serves, together with `value`. */
static Interval classify_extent(int64_t value, ExtentUse use) {
    if (value <= MAX_SMALL_EXTENT) return (Interval){value, value};
    Interval range = {MAX_SMALL_EXTENT + 1, (Int128)4 * MAX_SMALL_EXTENT};
    for (; use == USE_STORAGE && range.high < MAX_TEMPORARY_SIZE; range = (Interval){range.high + 1, 4 * range.high})
        if (value <= range.high) return range;
    return (Interval){range.low, INT64_MAX};
}

static Interval classify_sample(const Assumptions *given, const ExtentUse *uses, int sample_index, int component) {
    return classify_extent(get_sampled_value(given, sample_index, component), uses[component]);
}

/* The number of the launches so far that differ in their extents from each earlier one. */
static int count_extent_combinations(const Assumptions *given, const ExtentUse *uses, int parameter_count) {
    int count = 0;
    for (int sample = 0; sample < given->sample_count; sample++) {
        bool is_new = true;
        for (int other = 0; other < sample; other++) {
            bool differs = false;
            for (int i = 0; i < parameter_count; i++)
                differs |= uses[i] &&
                           classify_sample(given, uses, sample, i).low != classify_sample(given, uses, other, i).low;
            is_new &= differs;
        }
        count += is_new;
    }
    return count;
}

/* The range for an extent that may have varied too often to be worth a specialisation for each value. */
static Interval classify_all_samples(const Assumptions *given, const ExtentUse *uses, int component) {
    Interval range = EMPTY_INTERVAL;
    for (int sample = 0; sample < given->sample_count; sample++)
        range = interval_union(range, classify_sample(given, uses, sample, component));
    if (range.low == range.high || range.low > MAX_SMALL_EXTENT) return range;
    Int128 high = uses[component] == USE_STORAGE ? int128_max(range.high, (Int128)4 * MAX_SMALL_EXTENT) : INT64_MAX;
    return (Interval){range.low < 2 ? int128_min(range.low, 0) : 2, high};
}

void assume_extents(PassContext *p) {
    const Function *entry = get_entry_function(p->module);
    if (p->given->is_variant || p->given->forbids_relations || !has_array_operations(entry)) return;
    const ExtentUse *uses = find_extent_uses(p, entry);
    Assumptions *given = arena_copy(p->arena, p->given, sizeof *given);
    given->ranges = arena_copy(p->arena, given->ranges,
                               (size_t)(given->component_count + GEOMETRY_OPERAND_COUNT) * sizeof *given->ranges);
    bool varies = count_extent_combinations(given, uses, entry->parameters.count) > MAX_EXTENT_COMBINATIONS;
    for (int i = 0; i < entry->parameters.count; i++) {
        if (uses[i] < (given->sample_count ? USE_SHAPE : USE_STORAGE) || !can_assume_extent(given, i)) continue;
        Interval range =
            varies ? classify_all_samples(given, uses, i) : classify_sample(given, uses, get_newest_sample(given), i);
        range = interval_intersect(range, (Interval){given->ranges[i].low, given->ranges[i].high});
        given->ranges[i] = (ValueAssumption){(int64_t)range.low, (int64_t)range.high};
    }
    p->given = given;
}

/* ---- Resolving ---- */

static Node *resolve_broadcast(Builder *b, const Interval *ranges, const Node *node) {
    Node *x = node->args[0], *y = node->args[1];
    if (!interval_contains(get_extent_range(ranges, x), 1)) return x;
    if (!interval_contains(get_extent_range(ranges, y), 1)) return y;
    return build_select(b, build_binary(b, OP_EQ, x, build_int(b, 1)), y, x);
}

static void fix_temporary_size(Builder *b, Node *local, Interval needed_bytes) {
    Data *data = arena_copy(b->arena, local->data, sizeof *data);
    if (needed_bytes.high <= (Int128)data->size) {
        data->size = (size_t)int128_max(needed_bytes.high, 1);
    } else {
        Node *check = build_node(b, OP_CHECK, SCALAR_VOID,
                                 NODES(build_binary(b, OP_LT, build_int(b, (int64_t)data->size), local->args[0])));
        check->site = create_raise_site(
            b->arena, local->location, "MemoryError",
            arena_format(b->arena,
                         "this array must be stored, so it may have at most %d elements\nAssign the expression "
                         "directly to an array that is passed in, as in out[:] = a + b, or reduce it in the same "
                         "statement.",
                         MAX_TEMPORARY_SIZE));
    }
    local->data = data;
    local->arg_count = 0;
}

/* NULL if `node` stays. */
static Node *resolve_node(Builder *b, const Interval *ranges, Node *node) {
    if (is_intrinsic(node, INTRINSIC_IS_SMALL_CONSTANT)) {
        Interval size = get_extent_range(ranges, node->args[0]);
        return build_bool(b, interval_is_single(size) && size.low <= get_integer_value(node->args[1]));
    }
    if (interval_is_single(ranges[node->id])) return build_constant(b, node->type, (uint64_t)ranges[node->id].low);
    if (is_intrinsic(node, INTRINSIC_BROADCAST_EXTENT)) return resolve_broadcast(b, ranges, node);
    if (node->op == OP_LOCAL && node->arg_count) fix_temporary_size(b, node, get_extent_range(ranges, node->args[0]));
    return NULL;
}

void resolve_extents(PassContext *p, Function *function) {
    if (!has_array_operations(function)) return;
    const Interval *ranges = compute_extent_ranges(p->arena, function,
                                                   function == get_entry_function(p->module)
                                                       ? get_argument_ranges(p)
                                                       : get_parameter_type_ranges(p->arena, function));
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            Builder b = create_builder_before(p, function, node);
            Node *replacement = resolve_node(&b, ranges, node);
            if (replacement) node_replace(node, replacement);
        }
    simplify_function(p, function);
}
