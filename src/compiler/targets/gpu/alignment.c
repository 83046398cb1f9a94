/* After unrolling, such a counter indexes adjacent elements. */
#include "compiler/targets/gpu/alignment.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"

static bool is_counter_from_constant(const Node *index) {
    if (index->op != OP_PHI || !is_loop_header(index->block)) return false;
    EACH (predecessor, index->block->predecessors)
        if (predecessor->id < index->block->id && !node_is_constant(index->args[predecessor_index])) return false;
    return true;
}

typedef struct IndexTerms { /* Of an address. */
    uint64_t scales;        /* The bitwise OR of the byte strides of the other terms. */
    bool has_adjacent_accesses;
} IndexTerms;

static void add_terms(IndexTerms *terms, Node *index, uint64_t scale, int depth) {
    index = strip_conversions(index);
    if (node_is_constant(index) || (scale < MAX_ACCESS_SIZE && is_counter_from_constant(index))) {
        terms->has_adjacent_accesses = true;
    } else if (depth > 0 && index->op == OP_ADD) {
        for (int i = 0; i < 2; i++) add_terms(terms, index->args[i], scale, depth - 1);
    } else {
        bool is_scaled = index->op == OP_MUL && node_is_constant(index->args[1]);
        terms->scales |= is_scaled ? scale * index->args[1]->bits : scale;
    }
}

static bool may_be_vectorised(const Node *address, int size) {
    IndexTerms terms = {0};
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        if (!node_is_constant(address->args[2])) return false;
        add_terms(&terms, address->args[1], address->args[2]->bits, 3);
    }
    return terms.has_adjacent_accesses && terms.scales % (2 * (uint64_t)size) == 0;
}

static bool *find_candidates(PassContext *p, const Function *entry) {
    bool *candidates = NEW_ARRAY(p->arena, bool, entry->parameters.count);
    EACH (block, entry->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_LOAD && node->op != OP_STORE) continue;
            const Node *base = get_base_address(node->args[0]), *value = node->op == OP_LOAD ? node : node->args[1];
            if (base->op == OP_PARAMETER)
                candidates[base->id] |= may_be_vectorised(node->args[0], get_scalar_size(value->type));
        }
    return candidates;
}

void declare_alignment(PassContext *p) {
    const Assumptions *given = p->given;
    Function *entry = get_entry_function(p->module);
    bool *candidates = find_candidates(p, entry);
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    EACH (parameter, entry->parameters) {
        if (!candidates[parameter_index] || given->ranges[parameter_index].zero_bits != MAX_ACCESS_SIZE - 1) continue;
        p->assumptions->ranges[parameter_index] = given->ranges[parameter_index];
        Node *given_address = entry->parameters.items[parameter_index] = node_copy(p->arena, parameter);
        node_replace(parameter, build_intrinsic(&b, INTRINSIC_ASSUME_ALIGNED, SCALAR_PTR,
                                                NODES(given_address, build_constant(&b, SCALAR_I32, MAX_ACCESS_SIZE))));
    }
    function_resolve(entry);
}
