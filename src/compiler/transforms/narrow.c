#include "compiler/transforms/narrow.h"

#include "compiler/analysis/ranges.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/loop_versioning.h"

/* Until the end of the pass, `args` still holds the nodes that were analysed. */
static Node *get_rewritten_operand(const Node *node, int operand_index) {
    return node_resolve(node->args[operand_index]);
}

static bool is_wide(ScalarType type) { return type == SCALAR_I64 || type == SCALAR_U64; }

static bool operands_fit(const Node *node, const NodeRange *range, ScalarType type) {
    return interval_fits(range->operands[0], type) && (node->arg_count == 1 || interval_fits(range->operands[1], type));
}

static ScalarType get_narrowest_type(const Node *node, const NodeRange *range) {
    return is_wide(node->type) && operands_fit(node, range, SCALAR_I32) ? SCALAR_I32 : node->type;
}

/* Computes `op` in `type` on the operands of `node`, and converts the result back to the type of `node`. */
static Node *compute_as(Builder *b, const Node *node, Op op, ScalarType type, bool is_exact) {
    Node *args[2];
    for (int i = 0; i < node->arg_count; i++) args[i] = build_convert(b, type, get_rewritten_operand(node, i));
    Builder well_defined = *b;
    well_defined.flags |= is_exact ? NODE_WELL_DEFINED : 0;
    Node *result = build_operation(&well_defined, op, is_comparison(node) ? SCALAR_BOOL : type, node->arg_count, args);
    if (result->block && !result->name) result->name = node->name;
    return build_convert(b, node->type, result);
}

/* ---- Division ---- */

enum { MAX_DOUBLING_DEPTH = 5 };

static Node *divide_by_shift(Builder *b, const Node *node, const NodeRange *range, bool is_quotient) {
    ScalarType type = get_narrowest_type(node, range);
    uint64_t divisor = (uint64_t)range->operands[1].low;
    Node *x = build_convert(b, type, get_rewritten_operand(node, 0));
    Builder well_defined = *b;
    well_defined.flags |= NODE_WELL_DEFINED;
    return build_convert(b, node->type,
                         is_quotient
                             ? build_binary(&well_defined, OP_SHR, x, build_constant(b, type, __builtin_ctzll(divisor)))
                             : build_binary(b, OP_AND, x, build_constant(b, type, divisor - 1)));
}

static bool is_constant_power_of_two(const Node *node) {
    return node_is_constant(node) && get_integer_value(node) > 0 && !(node->bits & (node->bits - 1));
}

/* Whether the signed `node` is a power of two whenever it is positive, as is a variable that starts at 1 and doubles.
 * The answer for `assumed_phi` follows by induction. */
static bool is_doubled_value(const Node *node, const Node *assumed_phi, int depth) {
    if (node == assumed_phi || is_constant_power_of_two(node)) return true;
    if (!depth || !scalar_is_signed(node->type)) return false;
    bool is_phi = node->op == OP_PHI;
    if (!is_phi && node->op != OP_MUL && node->op != OP_SHL && node->op != OP_CONVERT) return false;
    for (int i = 0; i < (node->op == OP_SHL ? 1 : node->arg_count); i++)
        if (!is_doubled_value(node->args[i], is_phi ? node : assumed_phi, depth - 1)) return false;
    return true;
}

static Node *build_remainder_by_mask(Builder *b, const Node *node, const NodeRange *range) {
    ScalarType type = get_narrowest_type(node, range);
    Node *x = build_convert(b, type, get_rewritten_operand(node, 0)),
         *y = build_convert(b, type, get_rewritten_operand(node, 1));
    Node *mask = build_binary(b, OP_SUB, y, build_constant(b, type, 1));
    return build_convert(b, node->type, build_binary(b, OP_AND, x, mask));
}

/* As in `(i + 1) % n`, where the dividend differs from the result by at most one divisor. */
static Node *build_remainder_by_subtraction(Builder *b, const Node *node, const NodeRange *range) {
    ScalarType type = get_narrowest_type(node, range);
    Node *x = build_convert(b, type, get_rewritten_operand(node, 0)),
         *y = build_convert(b, type, get_rewritten_operand(node, 1));
    Node *result = build_select(b, build_binary(b, OP_LT, x, y), x, build_binary(b, OP_SUB, x, y));
    return build_convert(b, node->type, range->operands[0].low < 0 ? build_binary(b, OP_WRAP, result, y) : result);
}

static Node *rewrite_division(Builder *b, const Node *node, const NodeRange *range) {
    Interval x = range->operands[0], y = range->operands[1];
    bool is_quotient = node->op == OP_DIV || node->op == OP_FLOOR_DIV;
    bool rounds_down = node->op == OP_FLOOR_DIV || node->op == OP_FLOOR_MOD || x.low >= 0;
    if (!is_quotient && x.low >= 0 && x.high < y.low) return get_rewritten_operand(node, 0);
    if (rounds_down && interval_is_single(y) && y.low > 0 && !(y.low & (y.low - 1)))
        return divide_by_shift(b, node, range, is_quotient);
    if (!is_quotient && rounds_down && y.low > 0 && is_doubled_value(node->args[1], NULL, MAX_DOUBLING_DEPTH))
        return build_remainder_by_mask(b, node, range);
    if (range->is_proved) return build_remainder_by_subtraction(b, node, range);
    if (x.low >= 0 && y.low >= 0)
        return compute_as(b, node, is_quotient ? OP_DIV : OP_REM,
                          operands_fit(node, range, SCALAR_U32) ? SCALAR_U32 : SCALAR_U64, y.low > 0);
    bool can_narrow =
        is_wide(node->type) && operands_fit(node, range, SCALAR_I32) && interval_fits(range->value, SCALAR_I32);
    return compute_as(b, node, node->op, can_narrow ? SCALAR_I32 : node->type, y.low > 0 && !rounds_down);
}

/* ---- Indices ---- */

static bool has_64_bit_term(Node *node, int depth) {
    node = node_resolve(node);
    if (!is_wide(node->type)) return false;
    if (node_is_constant(node)) return !interval_contains(get_type_range(SCALAR_I32), get_integer_value(node));
    if (depth == 0 || (node->op != OP_ADD && node->op != OP_SUB && node->op != OP_MUL)) return node->op == OP_PARAMETER;
    return has_64_bit_term(node->args[0], depth - 1) || has_64_bit_term(node->args[1], depth - 1);
}

bool is_wide_index(Node *index) {
    index = node_resolve(index);
    if (index->op == OP_WRAP) index = node_resolve(index->args[0]);
    return (index->op == OP_LOAD && is_wide(index->type)) || has_64_bit_term(index, 3);
}

/* The low 32 bits of a node whose value is known to be at most `limit` here, whatever analysis found. */
static Node *build_narrow_index(const Ranges *r, Builder *b, Node *node, Int128 limit, int depth) {
    if (depth == 0 || (node->op != OP_ADD && node->op != OP_MUL))
        return build_convert(b, SCALAR_I32, node_resolve(node));
    const NodeRange *range = &r->nodes[node->id];
    bool can_split = range->is_exact && range->value.low >= INT32_MIN && range->value.high > INT32_MAX;
    Int128 limits[2];
    for (int i = 0; can_split && i < 2; i++) {
        Int128 other = range->operands[!i].low;
        limits[i] = int128_min(range->operands[i].high, node->op == OP_ADD ? limit - other
                                                        : other > 0        ? limit
                                                                           : INT64_MAX);
        can_split = interval_fits((Interval){range->operands[i].low, limits[i]}, SCALAR_I32) ||
                    (node->op == OP_MUL && range->operands[0].low >= 0 && range->operands[1].low >= 0);
    }
    if (!can_split) return build_convert(b, SCALAR_I32, node_resolve(node));
    Node *parts[2];
    for (int i = 0; i < 2; i++)
        parts[i] = build_narrow_index(r, b, node->args[i], limits[i], limits[i] > INT32_MAX ? 0 : depth - 1);
    Builder well_defined = *b;
    well_defined.flags |= NODE_WELL_DEFINED;
    return build_binary(&well_defined, node->op, parts[0], parts[1]);
}

/* An index that lies within an extent of 31 bits fits 32 bits itself, however it was computed. One that does not lie
 * within its extent has no defined result, and is caught beforehand wherever bounds are checked. */
static void narrow_index(const Ranges *r, Builder *b, Node *offset) {
    Node *wrap = offset->args[1];
    if (wrap->op != OP_WRAP || interval_fits(r->nodes[offset->id].operands[0], SCALAR_I32)) return;
    const NodeRange *range = &r->nodes[wrap->id];
    if (!interval_is_subset(range->operands[1], (Interval){0, INT32_MAX}) || is_wide_index(wrap)) return;
    Node *index = range->is_proved
                      ? build_narrow_index(r, b, wrap->args[0], int128_max(range->operands[1].high, 1 << 30), 6)
                      : build_binary(b, OP_WRAP, build_convert(b, SCALAR_I32, get_rewritten_operand(wrap, 0)),
                                     build_convert(b, SCALAR_I32, get_rewritten_operand(wrap, 1)));
    offset->args[1] = build_convert(b, SCALAR_I64, index);
}

/* Compares in 32 bits if both operands fit. Its result, if it has one, fits if the extent does. */
static Node *narrow_bounds_check(Builder *b, Node *check, const NodeRange *range) {
    if (range->is_proved) return get_rewritten_operand(check, 0);
    if (!is_wide(check->args[0]->type) || !interval_fits(range->operands[1], SCALAR_I32)) return NULL;
    Node *copy = node_copy(b->arena, check);
    for (int i = 0; i < 2 && operands_fit(check, range, SCALAR_I32); i++)
        copy->args[i] = build_convert(b, SCALAR_I32, get_rewritten_operand(check, i));
    node_insert(b->block, b->before, copy);
    if (check->type == SCALAR_VOID) return copy;
    copy->type = copy->args[0]->type;
    return build_convert(b, check->type, build_convert(b, SCALAR_I32, copy));
}

/* ---- Other nodes ---- */

/* The operand that `node` always equals, or NULL. */
static Node *get_decided_operand(const Node *node, const NodeRange *range) {
    Interval x = range->operands[0], y = range->operands[1];
    switch (node->op) {
    case OP_WRAP:
    case OP_ABS: return x.low >= 0 ? get_rewritten_operand(node, 0) : NULL;
    case OP_MIN:
    case OP_MAX:
        if (x.high <= y.low) return get_rewritten_operand(node, node->op == OP_MAX);
        return y.high <= x.low ? get_rewritten_operand(node, node->op == OP_MIN) : NULL;
    default: return NULL;
    }
}

static Node *rewrite_arithmetic(Builder *b, Node *node, const NodeRange *range) {
    Node *decided = get_decided_operand(node, range);
    if (decided) return decided;
    if (is_division(node)) return rewrite_division(b, node, range);
    bool is_shift = node->op == OP_SHL || node->op == OP_SHR;
    bool can_narrow = is_wide(node->args[0]->type) && range->is_exact && operands_fit(node, range, SCALAR_I32) &&
                      interval_fits(range->value, SCALAR_I32) &&
                      (!is_shift || interval_is_subset(range->operands[1], (Interval){0, 31}));
    Op op = node->op == OP_STEP && range->is_exact ? OP_ADD : node->op;
    bool is_exact = is_shift
                        ? interval_is_subset(range->operands[1], (Interval){0, 8 * get_scalar_size(node->type) - 1})
                        : range->is_exact && op <= OP_ABS;
    if (can_narrow) return compute_as(b, node, op, SCALAR_I32, is_exact);
    node->op = op;
    node->flags |= is_exact ? NODE_WELL_DEFINED : 0;
    return NULL;
}

/* NULL if `node` stays. */
static Node *get_replacement(const Ranges *r, Builder *b, Node *node) {
    const NodeRange *range = &r->nodes[node->id];
    if (node->op == OP_BOUNDS) return narrow_bounds_check(b, node, range);
    if (node->op > OP_OFFSET) return NULL;
    if (scalar_is_integral(node->type) && interval_is_single(range->value))
        return build_constant(b, node->type, (uint64_t)range->value.low);
    switch (node->op) {
    case OP_LOCAL:
    case OP_BITCAST: return NULL;
    case OP_OFFSET: narrow_index(r, b, node); return NULL;
    case OP_CONVERT:
        if (!scalar_is_float(node->type) || !is_wide(node->args[0]->type) || !operands_fit(node, range, SCALAR_I32))
            return NULL;
        return build_convert(b, node->type, build_convert(b, SCALAR_I32, get_rewritten_operand(node, 0)));
    case OP_SELECT:
        if (interval_is_single(range->operands[0])) return get_rewritten_operand(node, range->operands[0].low ? 1 : 2);
        if (!is_wide(node->type) || !interval_fits(range->value, SCALAR_I32)) return NULL;
        Node *if_true = build_convert(b, SCALAR_I32, get_rewritten_operand(node, 1)),
             *if_false = build_convert(b, SCALAR_I32, get_rewritten_operand(node, 2));
        return build_convert(b, node->type, build_select(b, get_rewritten_operand(node, 0), if_true, if_false));
    default: return scalar_is_integer(node->args[0]->type) ? rewrite_arithmetic(b, node, range) : NULL;
    }
}

static void rewrite_node(const Ranges *r, Node *node) {
    const NodeRange *range = &r->nodes[node->id];
    Builder b = create_builder_before(r->p, r->function, node);
    if ((node->op == OP_BRANCH || node->op == OP_CHECK) && interval_is_single(range->operands[0]))
        node->args[0] = build_bool(&b, range->operands[0].low);
    Node *replacement = get_replacement(r, &b, node);
    if (replacement) node_replace(node, replacement);
}

/* ---- Phis ---- */

/* convert_phi_operands converts the operands later, after they have been rewritten. */
static void narrow_phi(const Ranges *r, Node *phi, Node *first_non_phi) {
    Interval value = r->nodes[phi->id].value;
    Builder b = create_builder_before(r->p, r->function, first_non_phi);
    if (scalar_is_integral(phi->type) && interval_is_single(value)) {
        node_replace(phi, build_constant(&b, phi->type, (uint64_t)value.low));
    } else if (is_wide(phi->type) && interval_fits(value, SCALAR_I32)) {
        Node *narrow = node_copy(b.arena, phi);
        narrow->type = SCALAR_I32;
        node_insert(phi->block, phi, narrow);
        node_replace(phi, build_convert(&b, phi->type, narrow));
    }
}

static void convert_phi_operands(const Ranges *r, Node *phi) {
    EACH (predecessor, phi->block->predecessors) {
        Builder b = create_builder_before(r->p, r->function, predecessor->last);
        phi->args[predecessor_index] = build_convert(&b, phi->type, get_rewritten_operand(phi, predecessor_index));
    }
}

static void rewrite_function(const Ranges *r) {
    EACH (block, r->function->blocks) {
        if (!r->is_reachable[block->id]) continue;
        Node *first_non_phi = block->first;
        while (first_non_phi->op == OP_PHI) first_non_phi = first_non_phi->next;
        for (Node *phi = block->first, *next; phi->op == OP_PHI; phi = next) {
            next = phi->next;
            narrow_phi(r, phi, first_non_phi);
        }
        for (Node *node = first_non_phi, *next; node; node = next) {
            next = node->next;
            rewrite_node(r, node);
        }
    }
    EACH (block, r->function->blocks)
        for (Node *phi = block->first; phi->op == OP_PHI; phi = phi->next) convert_phi_operands(r, phi);
}

void narrow_function(PassContext *p, Function *function, const Interval *parameters) {
    rewrite_function(analyse_ranges(p, function, parameters));
    simplify_function(p, function);
}

/* ---- The module ---- */

/* Gives each parameter of a callee the union of the ranges of its arguments. */
static void propagate_to_callees(const Ranges *r, Interval **parameters) {
    EACH (block, r->function->blocks)
        EACH_NODE (call, block) {
            if (call->op != OP_CALL || call->callee->external || !r->is_reachable[block->id]) continue;
            Interval **callee_ranges = &parameters[call->callee->id];
            bool is_first_call = !*callee_ranges;
            if (is_first_call) *callee_ranges = get_parameter_type_ranges(r->p->arena, call->callee);
            for (int i = 0; i < call->arg_count && call->callee->inlining != INLINE_NEVER; i++) {
                const Node *arg = call->args[i];
                if (!scalar_is_integral(arg->type)) continue;
                (*callee_ranges)[i] = is_first_call ? get_current_range(r, arg)
                                                    : interval_union((*callee_ranges)[i], get_current_range(r, arg));
            }
        }
}

void narrow_integers(PassContext *p) {
    Interval **parameters = NEW_ARRAY(p->arena, Interval *, p->module->functions.count);
    Function *entry = get_entry_function(p->module);
    parameters[entry->id] = get_argument_ranges(p);
    for (int id = entry->id; id >= 0; id--) {
        Function *function = p->module->functions.items[id];
        if (function->external) continue;
        const Interval *given = parameters[id] ? parameters[id] : get_parameter_type_ranges(p->arena, function);
        Ranges *r = analyse_ranges(p, function, given);
        if (bound_local_elements(r)) r = analyse_ranges(p, function, given);
        if (function == entry) r = version_loops(r, given);
        propagate_to_callees(r, parameters);
        rewrite_function(r);
        simplify_function(p, function);
    }
}
