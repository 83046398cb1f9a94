#include "compiler/analysis/launch_relations.h"

/* With no launch to go by, a relation with a larger constant probably comes from the range of a type. */
enum { MAX_UNSAMPLED_CONSTANT = 4096 };

bool is_launch_value(const Node *node) {
    if (node->op != OP_SPECIAL) return node->op == OP_PARAMETER;
    return (node->index >= SPECIAL_BLOCK_SIZE && node->index < SPECIAL_LANE) ||
           node->index == SPECIAL_DYNAMIC_SHARED_SIZE;
}

static int get_operand_index(const Assumptions *assumptions, const Node *value) {
    if (value->op == OP_PARAMETER) return value->id;
    if (value->index == SPECIAL_DYNAMIC_SHARED_SIZE) return assumptions->component_count + OPERAND_SHARED_SIZE;
    int first = value->index < SPECIAL_GRID_SIZE ? OPERAND_BLOCK_SIZE : OPERAND_GRID_SIZE;
    return assumptions->component_count + first + value->index % 3;
}

bool make_launch_relation(const Ranges *r, const Polynomial *goal, Relation *out_relation) {
    const Assumptions *given = r->p->given;
    if (!goal->count || !interval_contains(get_type_range(SCALAR_I64), goal->constant)) return false;
    RelationTerm *terms = NEW_ARRAY(r->p->arena, RelationTerm, goal->count);
    Polynomial negated = {0};
    add_scaled_polynomial(r, &negated, make_constant_monomial(-1), goal);
    if (get_polynomial_minimum(r, &negated) > 0) return false;
    for (int i = 0; i < goal->count; i++) {
        terms[i] = (RelationTerm){goal->terms[i].coefficient, goal->terms[i].degree};
        for (int k = 0; k < terms[i].degree; k++) {
            const Node *value = goal->terms[i].factors[k];
            if (!interval_fits(get_current_range(r, value), SCALAR_I64)) return false;
            terms[i].operands[k] = get_operand_index(given, value);
        }
    }
    *out_relation = (Relation){(int64_t)goal->constant, goal->count, terms};
    if (!given->sample_count && goal->constant < -MAX_UNSAMPLED_CONSTANT) return false;
    return may_assume_relation(given, out_relation);
}
