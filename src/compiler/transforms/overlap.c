#include "compiler/transforms/overlap.h"

#include "compiler/ir/patterns.h"
#include "compiler/transforms/gvn.h"

static bool is_allocation(const Node *base) {
    return base->op == OP_LOCAL || base->op == OP_SHARED || base->op == OP_DATA;
}

/* A device function may be passed shared memory, but not its own local array. */
static bool cannot_be_argument(const Node *base, bool in_entry) {
    return in_entry ? is_allocation(base) : base->op == OP_LOCAL;
}

static bool are_disjoint(PassContext *p, bool in_entry, const Node *target, const Node *source) {
    if (target == source) return false;
    if (target->op != OP_PARAMETER)
        return source->op == OP_PARAMETER ? cannot_be_argument(target, in_entry)
                                          : is_allocation(target) && is_allocation(source);
    if (source->op != OP_PARAMETER) return cannot_be_argument(source, in_entry);
    if (!in_entry || !p->assumptions || p->assumptions->may_alias[target->id]) return false;
    return p->assumptions->noalias[target->id] = true;
}

void decide_overlaps(PassContext *p, Function *function) {
    bool changed = false;
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_MAY_ALIAS) continue;
            Builder b = create_builder_before(p, function, node);
            bool is_disjoint = are_disjoint(p, function == get_entry_function(p->module),
                                            get_base_address(node->args[0]), get_base_address(node->args[1]));
            node_replace(node, build_bool(&b, !is_disjoint));
            changed = true;
        }
    if (changed) simplify_function(p, function);
}
