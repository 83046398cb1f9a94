#include "compiler/analysis/combinable_atomics.h"

#include "compiler/analysis/access_conflicts.h"
#include "compiler/ir/patterns.h"

enum { MAX_ACCESSES_PER_ARRAY = 256 };

typedef struct ArrayUses {
    Node *base;
    LIST(Node *) accesses;
    bool has_other_use;
} ArrayUses;

bool get_constant_offset(const Node *address, int64_t *out_offset) {
    uint64_t offset = 0;
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        if (!node_is_constant(address->args[1]) || !node_is_constant(address->args[2])) return false;
        offset += address->args[1]->bits * address->args[2]->bits;
    }
    *out_offset = (int64_t)offset;
    return true;
}

bool *find_used_nodes(Arena *arena, const Function *function) {
    bool *is_used = NEW_ARRAY(arena, bool, function->node_count);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++)
                if (node->args[i]->block) is_used[node->args[i]->id] = true;
    return is_used;
}

bool is_unused_update(const bool *is_used, const Node *node) {
    if (!has_trait(node, TRAIT_ATOMIC) || is_used[node->id]) return false;
    if (get_scalar_size(node->type) < 4) return false; /* The accumulators and tables hold only wider types. */
    IntrinsicId id = node->intrinsic->id;
    return id != INTRINSIC_ATOMIC_CAS && id != INTRINSIC_ATOMIC_EXCHANGE && id != INTRINSIC_ATOMIC_INC &&
           id != INTRINSIC_ATOMIC_DEC;
}

static bool are_disjoint(const Node *a, const Node *b) {
    int64_t first, second;
    if (!get_constant_offset(a->args[0], &first) || !get_constant_offset(b->args[0], &second)) return false;
    return first < second ? (uint64_t)second - (uint64_t)first >= (uint64_t)get_scalar_size(get_accessed_type(a))
                          : (uint64_t)first - (uint64_t)second >= (uint64_t)get_scalar_size(get_accessed_type(b));
}

static bool is_unobserved(const ArrayUses *uses, const bool *is_used, const Node *atomic) {
    if (uses->has_other_use || uses->accesses.count > MAX_ACCESSES_PER_ARRAY) return false;
    EACH (other, uses->accesses)
        if (!(is_unused_update(is_used, other) && are_same_update(atomic, other)) && !are_disjoint(atomic, other))
            return false;
    return true;
}

static void record_operand(PassContext *p, ArrayUses *by_component, Node *node, int operand_index) {
    Node *base = get_base_address(node->args[operand_index]);
    if (node->op == OP_OFFSET || (base->op != OP_PARAMETER && base->op != OP_CAPTURE)) return;
    ArrayUses *uses = &by_component[base->op == OP_PARAMETER ? base->id : p->program->component_count + base->index];
    uses->base = base;
    if (operand_index == 0 && get_accessed_type(node))
        PUSH(p->arena, uses->accesses, node);
    else
        uses->has_other_use = true;
}

/* An address that is loaded or made from an integer may be in any array. */
static bool is_unknown_address(const Node *node) {
    return node->type == SCALAR_PTR && node->op != OP_OFFSET && node->op != OP_PHI && node->op != OP_SELECT &&
           node->op != OP_LOCAL;
}

AtomicArrays find_combinable_atomics(PassContext *p, const char **out_obstacle) {
    const Function *entry = get_entry_function(p->module);
    ArrayUses *by_component =
        NEW_ARRAY(p->arena, ArrayUses, p->program->component_count + count_capture_nodes(p->program));
    bool *is_used = find_used_nodes(p->arena, entry), has_unknown_address = false;
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            has_unknown_address |= is_unknown_address(node);
            for (int i = 0; i < node->arg_count; i++)
                if (node->args[i]->type == SCALAR_PTR) record_operand(p, by_component, node, i);
        }
    AtomicArrays arrays = {0};
    *out_obstacle = NULL;
    GuardOperands operands = list_guard_operands(p->arena, p->program);
    EACH (operand, operands) {
        const ArrayUses *uses = &by_component[operand.component];
        AtomicArray array = {uses->base, operand};
        bool may_alias = has_unknown_address || p->given->may_alias[operand.component];
        EACH (access, uses->accesses) {
            if (!is_unused_update(is_used, access) || operand.type->kind != TYPE_ARRAY) continue;
            if (!may_alias && is_unobserved(uses, is_used, access))
                PUSH(p->arena, array.atomics, access);
            else
                *out_obstacle = arena_format(
                    p->arena, may_alias ? "%s may overlap another array" : "the kernel also accesses %s in another way",
                    operand.name);
        }
        if (array.atomics.count) PUSH(p->arena, arrays, array);
    }
    return arrays;
}
