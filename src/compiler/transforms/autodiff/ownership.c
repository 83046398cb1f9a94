/* A value is `determined` if it is equal in any two executions that access the same element. The indices are, and each
 * rule inverts one injective operation, until threadIdx, blockIdx and the loop counters are determined too. */
#include "compiler/transforms/autodiff/ownership.h"

#include "compiler/transforms/autodiff/memory_objects.h"

enum { MAX_EXPRESSION_DEPTH = 6 };

/* ---- Indices ---- */

/* `rank` counts axes from the innermost. */
static bool is_axis_stride(const Differentiator *d, const GuardOperand *array, int rank, const Node *stride) {
    char layout = array->type->layout;
    if (stride == get_stride_component(d, array, get_axis_by_rank(array, layout, rank))) return true;
    if (layout == 'A') return false;
    if (!rank) return node_is_constant(stride) && stride->bits == get_item_type(array)->size;
    const Node *inner_extent = get_array_extent(d, array, get_axis_by_rank(array, layout, rank - 1));
    return stride->op == OP_MUL && stride->args[0] == inner_extent &&
           is_axis_stride(d, array, rank - 1, stride->args[1]);
}

static bool add_index_term(const Differentiator *d, const GuardOperand *array, const Node *offset,
                           ElementIndices *element) {
    Node *index = offset->args[1];
    if (node_is_constant(index) && node_is_constant(offset->args[2])) {
        element->field_offset += (int64_t)(index->bits * offset->args[2]->bits);
        return true;
    }
    for (int rank = 0; rank < array->type->ndim; rank++) {
        int axis = get_axis_by_rank(array, array->type->layout, rank);
        if (element->indices[axis] || !is_axis_stride(d, array, rank, offset->args[2])) continue;
        if (index->op == OP_BOUNDS) index = index->args[0];
        element->may_wrap[axis] = index->op == OP_WRAP;
        element->indices[axis] = index->op == OP_WRAP ? index->args[0] : index;
        return index->op != OP_WRAP || index->args[1] == get_array_extent(d, array, axis);
    }
    return false;
}

bool get_element_indices(const Differentiator *d, const AccessedObject *object, const Node *access,
                         ElementIndices *out_element) {
    const GuardOperand *array = object->operand;
    int ndim = array->type->ndim;
    ElementIndices element = {NEW_ARRAY(d->arena, Node *, ndim), NEW_ARRAY(d->arena, bool, ndim)};
    for (const Node *address = access->args[0]; address->op == OP_OFFSET; address = address->args[0])
        if (!add_index_term(d, array, address, &element)) return false;
    int64_t item_size = (int64_t)get_item_type(array)->size;
    bool is_contiguous = array->type->layout != 'A';
    /* The term of an index of 0 is folded away, but so are the outer axes of a flattened view. */
    if (is_contiguous && ndim > 1 && !element.indices[get_axis_by_rank(array, array->type->layout, ndim - 1)])
        return false;
    for (int rank = 0; rank < ndim; rank++) {
        Node **index = &element.indices[get_axis_by_rank(array, array->type->layout, rank)];
        int64_t value = !*index && is_contiguous && !rank && item_size ? element.field_offset / item_size : 0;
        if (!*index) *index = module_intern(d->p->module, OP_CONSTANT, SCALAR_I64, (uint64_t)value);
        element.field_offset -= value * item_size;
    }
    *out_element = element;
    return element.field_offset >= 0 && element.field_offset + get_scalar_size(get_accessed_type(access)) <= item_size;
}

Block *find_dominator_of_nodes(NodeList nodes) {
    Block *dominator = nodes.items[0]->block;
    EACH (node, nodes)
        while (!block_dominates(dominator, node->block)) dominator = dominator->immediate_dominator;
    return dominator;
}

IntegerFacts collect_access_facts(const Differentiator *d, const AccessedObject *object, NodeList accesses) {
    IntegerFacts facts = collect_integer_facts(d->arena, find_dominator_of_nodes(accesses));
    Node *zero = module_intern(d->p->module, OP_CONSTANT, SCALAR_I64, 0);
    EACH (operand, d->operands)
        for (int axis = 0; operand.type->kind == TYPE_ARRAY && axis < operand.type->ndim; axis++) {
            Op op = operand.component == object->operand->component ? OP_LT : OP_LE;
            PUSH(d->arena, facts, ((IntegerFact){op, zero, get_array_extent(d, &operand, axis)}));
        }
    return facts;
}

/* ---- The proof ---- */

typedef struct OwnerProof {
    Arena *arena;
    IntegerFacts facts;
    NodeList determined;
} OwnerProof;

static bool is_determined_within(const OwnerProof *proof, const Node *node, int depth) {
    EACH (determined, proof->determined)
        if (determined == node) return true;
    if (node->op == OP_SPECIAL) return node->index >= SPECIAL_BLOCK_SIZE && node->index != SPECIAL_LANE;
    if (!node->block) return true;
    if (!depth || !is_arithmetic(node)) return false;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_determined_within(proof, node->args[i], depth - 1)) return false;
    return true;
}

static bool is_determined(const OwnerProof *proof, const Node *node) {
    return is_determined_within(proof, node, MAX_EXPRESSION_DEPTH);
}

static void mark_determined(OwnerProof *proof, Node *node) {
    if (!is_determined_within(proof, node, 0)) PUSH(proof->arena, proof->determined, node);
}

/* Whether `multiple` has a determined factor that exceeds `remainder`. */
static bool has_larger_factor(const OwnerProof *proof, Node *multiple, Node *remainder, int depth) {
    if (is_determined(proof, multiple) && is_below(&proof->facts, remainder, multiple)) return true;
    for (int i = 0; depth && multiple->op == OP_MUL && i < 2; i++)
        if (has_larger_factor(proof, multiple->args[i], remainder, depth - 1)) return true;
    return false;
}

static void invert_binary_operation(OwnerProof *proof, const Node *node, Node *operand, Node *other) {
    bool is_injective =
        node->op == OP_MUL ? is_determined(proof, other) && is_non_zero(&proof->facts, other)
                           : is_determined(proof, other) ||
                                 (node->op == OP_ADD && has_larger_factor(proof, other, operand, MAX_EXPRESSION_DEPTH));
    if (is_injective) mark_determined(proof, operand);
}

static void invert_operation(OwnerProof *proof, Node *node) {
    InductionVariable variable;
    if (node->op == OP_CONVERT && scalar_is_integer(node->args[0]->type) && get_scalar_size(node->type) == 8)
        mark_determined(proof, node->args[0]);
    if (node->type != SCALAR_I64) return;
    for (int i = 0; (node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL) && i < 2; i++)
        invert_binary_operation(proof, node, node->args[i], node->args[!i]);
    if (match_induction_variable(node, &variable) &&
        has_larger_factor(proof, variable.step, variable.start, MAX_EXPRESSION_DEPTH))
        mark_determined(proof, variable.start);
    if (node->op != OP_FLOOR_DIV || !is_determined(proof, node->args[1]) || !is_non_zero(&proof->facts, node->args[1]))
        return;
    EACH (other, proof->determined)
        if (other->op == OP_FLOOR_MOD && other->args[0] == node->args[0] && other->args[1] == node->args[1])
            mark_determined(proof, node->args[0]);
}

static void propagate_determined_values(OwnerProof *proof) {
    for (int previous_count = -1; previous_count != proof->determined.count;) {
        previous_count = proof->determined.count;
        EACH (fact, proof->facts) {
            if (fact.op == OP_EQ && is_determined(proof, fact.left)) mark_determined(proof, fact.right);
            if (fact.op == OP_EQ && is_determined(proof, fact.right)) mark_determined(proof, fact.left);
        }
        EACH (node, proof->determined) invert_operation(proof, node);
    }
}

static bool is_iteration_determined(const OwnerProof *proof, const Loop *loop) {
    InductionVariable variable;
    for (Node *phi = loop->header->first; phi->op == OP_PHI; phi = phi->next)
        if (phi->type == SCALAR_I64 && is_determined(proof, phi) && match_induction_variable(phi, &variable) &&
            (variable.next->op == OP_STEP || is_non_zero(&proof->facts, variable.step)))
            return true;
    return false;
}

/* The user's code converts a special register before any use. That of a collective operation does not. */
static bool reads_axis(const Function *function, int axis) {
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                if (is_special(node->args[i], axis) && (!axis || axis >= SPECIAL_BLOCK_INDEX || node->op == OP_CONVERT))
                    return true;
                if (is_special(node->args[i], SPECIAL_LANE) && axis < SPECIAL_BLOCK_INDEX) return true;
            }
    return false;
}

bool prove_single_owner(const Differentiator *d, IntegerFacts facts, NodeList indices, const Loop *loop,
                        unsigned *unit_axes) {
    OwnerProof proof = {d->arena, facts};
    EACH (index, indices) mark_determined(&proof, index);
    propagate_determined_values(&proof);
    for (; loop; loop = loop->parent)
        if (!is_iteration_determined(&proof, loop)) return false;
    unsigned ignored_axes = 0;
    for (int axis = 0; axis < SPECIAL_BLOCK_SIZE; axis++) {
        if (is_determined(&proof, module_intern(d->p->module, OP_SPECIAL, SCALAR_I32, (uint64_t)axis))) continue;
        if (reads_axis(d->function, axis)) return false;
        ignored_axes |= 1U << axis;
    }
    *unit_axes |= ignored_axes;
    return true;
}

/* ---- Whole arrays ---- */

static bool prove_thread_private(Differentiator *d, const AccessedObject *object) {
    NodeList accesses = {0}, common_indices = {0};
    EACH (access, object->accesses)
        if (object->is_mutable || access->op == OP_LOAD) PUSH(d->arena, accesses, access);
    if (!accesses.count) return false;
    ElementIndices *elements = NEW_ARRAY(d->arena, ElementIndices, accesses.count);
    EACH (access, accesses)
        if (!get_element_indices(d, object, access, &elements[access_index])) return false;
    IntegerFacts facts = collect_access_facts(d, object, accesses);
    for (int axis = 0; axis < object->operand->type->ndim; axis++) {
        Node *index = elements[0].indices[axis];
        bool is_common = true;
        for (int i = 0; i < accesses.count; i++)
            is_common &=
                elements[i].indices[axis] == index && (!elements[i].may_wrap[axis] || is_non_negative(&facts, index));
        if (is_common) PUSH(d->arena, common_indices, index);
    }
    return prove_single_owner(d, facts, common_indices, NULL, &d->unit_axes);
}

void find_thread_private_objects(Differentiator *d) {
    EACH (object, d->objects) {
        /* The elements of a gradient array that is not contiguous may share memory. */
        bool has_distinct_elements =
            object->is_mutable || (object->input_gradient && object->input_gradient->type->layout != 'A');
        if (object->operand && has_distinct_elements) object->is_thread_private = prove_thread_private(d, object);
    }
}
