#include "compiler/targets/gpu/shared_arrays.h"

#include "compiler/ir/interval.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"

int64_t assume_dynamic_shared_limit(PassContext *p, int64_t max_size) {
    RelationTerm term = {-1, 1, {p->assumptions->component_count + OPERAND_SHARED_SIZE}};
    for (int64_t limit = 0; limit <= max_size; limit = limit ? 2 * limit : MAX_ACCESS_SIZE) {
        Relation relation = {limit, 1, &term};
        if (may_assume_relation(p->given, &relation) && assume_relations(p->arena, p->assumptions, &relation, 1))
            return limit;
    }
    return -1;
}

SharedBases list_shared_bases(PassContext *p) {
    SharedBases bases = {0};
    EACH (block, get_entry_function(p->module)->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                bool is_new = is_shared_base(node->args[i]);
                EACH (base, bases) is_new &= base != node->args[i];
                if (is_new) PUSH(p->arena, bases, node->args[i]);
            }
    return bases;
}

Node *create_shared_array(PassContext *p, const char *name, size_t size) {
    const Data *data = arena_copy(p->arena, &(Data){name, size, MAX_ACCESS_SIZE}, sizeof(Data));
    return module_intern(p->module, OP_SHARED, SCALAR_PTR, (uintptr_t)data);
}

int64_t get_free_shared_size(PassContext *p) {
    int64_t dynamic_size = assume_dynamic_shared_limit(p, KL_MAX_STATIC_SHARED_SIZE);
    int64_t size = dynamic_size < 0 ? -1 : KL_MAX_STATIC_SHARED_SIZE - dynamic_size;
    SharedBases bases = list_shared_bases(p);
    EACH (base, bases)
        if (base->op == OP_SHARED)
            size -= (int64_t)(base->data->size + int128_max(base->data->alignment, MAX_ACCESS_SIZE) - 1);
    return size;
}

static int64_t get_offset_factor(const Node *offset) {
    uint64_t stride = offset->args[2]->bits;
    return (int64_t)(node_is_constant(offset->args[1]) ? offset->args[1]->bits * stride : stride);
}

bool has_element_strides(const Node *address, int element_size) {
    for (; address->op == OP_OFFSET; address = address->args[0])
        if (!node_is_constant(address->args[2]) || get_offset_factor(address) % element_size) return false;
    return true;
}

Node *build_element_index(Builder *b, const Node *address, int element_size) {
    Node *index = build_constant(b, SCALAR_I32, 0);
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        Node *term = build_constant(b, SCALAR_I32, (uint64_t)(get_offset_factor(address) / element_size));
        if (!node_is_constant(address->args[1]))
            term = build_binary(b, OP_MUL, build_convert(b, SCALAR_I32, address->args[1]), term);
        index = build_binary(b, OP_ADD, index, term);
    }
    return index;
}
