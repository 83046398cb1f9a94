#include "compiler/transforms/autodiff/integers.h"

#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"

enum { MAX_PROOF_DEPTH = 8 };

/* ---- Facts ---- */

bool get_integer_fact(Node *condition, bool is_true, IntegerFact *out_fact) {
    if (!is_comparison(condition) || !scalar_is_signed(condition->args[0]->type)) return false;
    Node *left = condition->args[0], *right = condition->args[1];
    if (condition->op == OP_EQ || condition->op == OP_NE) {
        *out_fact = (IntegerFact){OP_EQ, left, right};
        return is_true == (condition->op == OP_EQ);
    }
    *out_fact = is_true ? (IntegerFact){condition->op, left, right}
                        : (IntegerFact){condition->op == OP_LT ? OP_LE : OP_LT, right, left};
    return true;
}

static void add_condition_facts(Arena *arena, IntegerFacts *facts, Node *condition, bool is_true, int depth) {
    IntegerFact fact;
    if (get_integer_fact(condition, is_true, &fact)) PUSH(arena, *facts, fact);
    if (!depth) return;
    if (condition->op == OP_NOT) add_condition_facts(arena, facts, condition->args[0], !is_true, depth - 1);
    for (int i = 0; condition->op == (is_true ? OP_AND : OP_OR) && i < 2; i++)
        add_condition_facts(arena, facts, condition->args[i], is_true, depth - 1);
}

IntegerFacts collect_integer_facts(Arena *arena, const Block *block) {
    IntegerFacts facts = {0};
    for (; block; block = block->immediate_dominator) {
        const Block *branch = block->predecessors.count == 1 ? block->predecessors.items[0] : NULL;
        if (branch && branch->successors[1])
            add_condition_facts(arena, &facts, branch->last->args[0], branch->successors[0] == block, MAX_PROOF_DEPTH);
    }
    return facts;
}

/* ---- Signs ---- */

static bool prove_non_negative(const IntegerFacts *facts, Node *x, int depth);

/* Whether a fact makes `x` at least `minimum`, which is 0 or 1. */
static bool has_lower_bound(const IntegerFacts *facts, const Node *x, int minimum, int depth) {
    if (!facts) return false;
    EACH (fact, *facts) {
        if (fact.right != x || fact.op == OP_EQ) continue;
        int margin = fact.op == OP_LT;
        if (node_is_constant(fact.left) ? get_integer_value(fact.left) + margin >= minimum
                                        : margin >= minimum && prove_non_negative(facts, fact.left, depth / 2))
            return true;
    }
    return false;
}

static bool has_non_negative_operands(const IntegerFacts *facts, Node *x, int depth) {
    InductionVariable variable;
    switch (x->op) {
    case OP_CONVERT: return scalar_is_integral(x->args[0]->type) && prove_non_negative(facts, x->args[0], depth);
    case OP_FLOOR_MOD: return prove_non_negative(facts, x->args[1], depth);
    case OP_SHR:
    case OP_REM: return prove_non_negative(facts, x->args[0], depth);
    case OP_AND:
    case OP_MAX: return prove_non_negative(facts, x->args[0], depth) || prove_non_negative(facts, x->args[1], depth);
    case OP_ADD:
    case OP_STEP:
    case OP_MUL:
    case OP_DIV:
    case OP_FLOOR_DIV:
    case OP_MIN: return prove_non_negative(facts, x->args[0], depth) && prove_non_negative(facts, x->args[1], depth);
    case OP_PHI:
        return match_induction_variable(x, &variable) && prove_non_negative(facts, variable.start, depth) &&
               prove_non_negative(facts, variable.step, depth);
    default: return false;
    }
}

static bool prove_non_negative(const IntegerFacts *facts, Node *x, int depth) {
    if (node_is_constant(x)) return get_integer_value(x) >= 0;
    if (x->op == OP_SPECIAL || (!scalar_is_signed(x->type) && x->type != SCALAR_U64)) return true;
    if (!depth) return false;
    return has_lower_bound(facts, x, 0, depth) ||
           (x->type == SCALAR_I64 && has_non_negative_operands(facts, x, depth - 1));
}

bool is_non_negative(const IntegerFacts *facts, Node *x) { return prove_non_negative(facts, x, MAX_PROOF_DEPTH); }

static bool is_launch_size(const Node *node) {
    return node->op == OP_SPECIAL && node->index >= SPECIAL_BLOCK_SIZE && node->index < SPECIAL_LANE;
}

static Node *strip_extension(Node *x) {
    return x->op == OP_CONVERT && x->type == SCALAR_I64 && x->args[0]->type == SCALAR_I32 ? x->args[0] : x;
}

static bool prove_non_zero(const IntegerFacts *facts, Node *x, int depth) {
    if (node_is_constant(x)) return x->bits;
    if (is_launch_size(strip_extension(x)) || has_lower_bound(facts, x, 1, depth)) return true;
    return depth && x->op == OP_MUL && x->type == SCALAR_I64 && prove_non_zero(facts, x->args[0], depth - 1) &&
           prove_non_zero(facts, x->args[1], depth - 1);
}

bool is_non_zero(const IntegerFacts *facts, Node *x) { return prove_non_zero(facts, x, MAX_PROOF_DEPTH); }

/* ---- Upper bounds ---- */

/* Whether x + margin <= limit is evident. */
static bool is_at_most(Node *x, int margin, Node *limit) {
    if (node_is_constant(x) && node_is_constant(limit))
        return get_integer_value(x) + margin <= get_integer_value(limit);
    return x == limit && !margin;
}

/* Whether `x` is `high * size + low` and `limit` is `count * size`, with high < count and low < size. */
static bool is_below_product(const IntegerFacts *facts, const Node *x, const Node *limit) {
    if (x->op != OP_ADD || limit->op != OP_MUL || x->type != SCALAR_I64) return false;
    for (int choices = 0; choices < 8; choices++) {
        Node *product = x->args[choices & 1], *low = x->args[!(choices & 1)];
        Node *size = limit->args[!(choices & 2)], *count = limit->args[!!(choices & 2)];
        if (product->op == OP_MUL && product->args[!(choices & 4)] == size &&
            is_below(facts, product->args[!!(choices & 4)], count) && is_below(facts, low, size))
            return true;
    }
    return false;
}

bool is_below(const IntegerFacts *facts, Node *x, Node *limit) {
    if (!is_non_negative(facts, x)) return false;
    const Node *index = strip_extension(x);
    if (index->op == OP_SPECIAL && index->index < SPECIAL_BLOCK_SIZE &&
        is_special(strip_extension(limit), index->index + SPECIAL_BLOCK_SIZE))
        return true;
    for (int i = 0; facts && i < facts->count; i++) {
        IntegerFact fact = facts->items[i];
        if (fact.left == x && fact.op != OP_EQ && is_at_most(fact.right, fact.op == OP_LE, limit)) return true;
    }
    return is_at_most(x, 1, limit) || (x->op == OP_FLOOR_MOD && x->args[1] == limit) ||
           is_below_product(facts, x, limit);
}

/* ---- Loops ---- */

bool match_induction_variable(Node *phi, InductionVariable *out_variable) {
    if (phi->op != OP_PHI || !scalar_is_integer(phi->type) || !phi->block) return false;
    InductionVariable variable = {0};
    EACH (predecessor, phi->block->predecessors) {
        Node **value = block_dominates(phi->block, predecessor) ? &variable.next : &variable.start;
        if (*value && *value != phi->args[predecessor_index]) return false;
        *value = phi->args[predecessor_index];
    }
    const Node *next = variable.next;
    if (!next || (next->op != OP_ADD && next->op != OP_STEP) || (next->args[0] != phi && next->args[1] != phi))
        return false;
    variable.step = next->args[next->args[0] == phi];
    *out_variable = variable;
    return !variable.step->block || !block_dominates(phi->block, variable.step->block);
}

static void hoist_within_depth(Block *entry, Node *node, int depth) {
    if (!depth || !is_arithmetic(node) || !scalar_is_integer(node->type)) return;
    Block *earliest = entry;
    for (int i = 0; i < node->arg_count; i++) {
        hoist_within_depth(entry, node->args[i], depth - 1);
        Block *block = node->args[i]->block;
        if (block && block_dominates(earliest, block)) earliest = block;
    }
    if (earliest == node->block) return;
    node_remove(node);
    node_insert(earliest, earliest->last, node);
}

void hoist_integer_arithmetic(const Function *function, Node *node) {
    hoist_within_depth(function->blocks.items[0], node, MAX_PROOF_DEPTH);
}
