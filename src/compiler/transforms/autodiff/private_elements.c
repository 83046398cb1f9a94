#include "compiler/transforms/autodiff/private_elements.h"

#include "compiler/ir/interval.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/ownership.h"
#include "compiler/transforms/autodiff/variables.h"
#include "compiler/transforms/cleanup.h"

#include <string.h>

enum { MAX_ELEMENT_COUNT = 256 }; /* Each pair is compared. */

typedef struct ElementGroup { /* The accesses to an array that have the same indices. */
    const AccessedObject *object;
    ElementIndices element;
    NodeList accesses; /* In program order. */
    bool is_stored;
    Node *scope_start; /* The owner runs this once, before all the accesses. */
    int loop_depth;
} ElementGroup;

typedef LIST(ElementGroup) ElementList;

/* ---- Grouping the accesses ---- */

static bool is_same_element(const ElementGroup *group, const ElementIndices *element, const Node *access) {
    size_t size = sizeof(Node *) * (size_t)group->object->operand->type->ndim;
    return !memcmp(group->element.indices, element->indices, size) &&
           group->element.field_offset == element->field_offset &&
           get_accessed_type(group->accesses.items[0]) == get_accessed_type(access);
}

static bool group_accesses(const Differentiator *d, const AccessedObject *object, ElementList *groups) {
    EACH (access, object->accesses) {
        ElementIndices element;
        if (access->op == OP_INTRINSIC || !get_element_indices(d, object, access, &element)) return false;
        int index = 0;
        while (index < groups->count && !is_same_element(&groups->items[index], &element, access)) index++;
        if (index == MAX_ELEMENT_COUNT) return false;
        if (index == groups->count) PUSH(d->arena, *groups, ((ElementGroup){object, element}));
        ElementGroup *group = &groups->items[index];
        PUSH(d->arena, group->accesses, access);
        group->is_stored |= access->op == OP_STORE;
        for (int axis = 0; axis < object->operand->type->ndim; axis++)
            group->element.may_wrap[axis] |= element.may_wrap[axis];
    }
    return true;
}

/* Returns the constant term of `*index`, and replaces `*index` by the other term, or by NULL. */
static Int128 split_constant_term(Node **index) {
    Node *node = *index;
    bool is_sum = node->op == OP_ADD && node_is_constant(node->args[1]);
    if (!is_sum && !node_is_constant(node)) return 0;
    *index = is_sum ? node->args[0] : NULL;
    return get_integer_value(is_sum ? node->args[1] : node);
}

/* Whether two indices differ in any two threads, as 3 * i and 3 * i + 1 do. */
static bool are_indices_distinct(const IntegerFacts *facts, Node *x, Node *y) {
    if (!is_non_negative(facts, x) || !is_non_negative(facts, y)) return false;
    Int128 distance = split_constant_term(&x) - split_constant_term(&y);
    if (x != y || !distance) return false;
    return !x || (x->op == OP_MUL && node_is_constant(x->args[1]) && distance % get_integer_value(x->args[1]));
}

static bool are_elements_disjoint(const IntegerFacts *facts, const ElementGroup *a, const ElementGroup *b) {
    for (int axis = 0; axis < a->object->operand->type->ndim; axis++)
        if (are_indices_distinct(facts, a->element.indices[axis], b->element.indices[axis])) return true;
    int64_t distance = b->element.field_offset - a->element.field_offset;
    return distance >= get_scalar_size(get_accessed_type(a->accesses.items[0])) ||
           -distance >= get_scalar_size(get_accessed_type(b->accesses.items[0]));
}

/* ---- Finding the owners ---- */

static bool defines_index(Loop *const *loops, const Loop *loop, const ElementGroup *group) {
    for (int axis = 0; axis < group->object->operand->type->ndim; axis++)
        if (loop_contains(loops, loop, group->element.indices[axis]->block)) return true;
    return false;
}

/* Sets `scope_start` and `loop_depth`. */
static bool find_owner(const Differentiator *d, Loop *const *loops, ElementGroup *group, unsigned *unit_axes) {
    Block *scope = find_dominator_of_nodes(group->accesses);
    while (loops[scope->id] && !defines_index(loops, loops[scope->id], group))
        scope = loops[scope->id]->header->immediate_dominator;
    group->scope_start = group->accesses.items[0]->block == scope ? group->accesses.items[0] : scope->last;
    const Loop *loop = loops[scope->id];
    group->loop_depth = loop ? loop->depth : 0;
    EACH (access, group->accesses)
        if (loop && !loop_contains(loops, loop, access->block)) return false;

    IntegerFacts facts = collect_access_facts(d, group->object, group->accesses);
    NodeList indices = {0};
    for (int axis = 0; axis < group->object->operand->type->ndim; axis++) {
        Node *index = group->element.indices[axis];
        if (!group->element.may_wrap[axis] || is_non_negative(&facts, index)) PUSH(d->arena, indices, index);
    }
    return prove_single_owner(d, facts, indices, loop, unit_axes);
}

/* Appends the stored elements of `object` to `elements`, if each has an owner. */
static bool find_private_elements(Differentiator *d, Loop *const *loops, const AccessedObject *object,
                                  ElementList *elements) {
    ElementList groups = {0};
    if (!group_accesses(d, object, &groups)) return false;
    IntegerFacts facts = collect_access_facts(d, object, object->accesses);
    unsigned unit_axes = 0;
    for (ElementGroup *group = groups.items; group < groups.items + groups.count; group++) {
        if (!group->is_stored) continue;
        EACH (other, groups)
            if (other_index != group - groups.items && !are_elements_disjoint(&facts, group, &other)) return false;
        if (!find_owner(d, loops, group, &unit_axes)) return false;
    }
    EACH (group, groups)
        if (group.is_stored) PUSH(d->arena, *elements, group);
    d->unit_axes |= unit_axes;
    return true;
}

static bool has_only_additions(const AccessedObject *object) {
    EACH (access, object->accesses)
        if (!is_intrinsic(access, INTRINSIC_ATOMIC_ADD)) return false;
    return true;
}

static bool needs_copy(Differentiator *d, Loop *const *loops, const AccessedObject *object, ElementList *elements) {
    /* An element that no thread stores to passes its gradient on unchanged. */
    if (object->input_gradient && object->output_gradient) return true;
    if (!object->is_written || (!object->is_loaded && !object->output_gradient)) return false;
    return !has_only_additions(object) && !find_private_elements(d, loops, object, elements);
}

/* ---- Promotion ---- */

/* The accesses' own bounds checks come later, if they run at all. */
static void build_initial_load(const Differentiator *d, const ElementGroup *group, Node *variable) {
    const GuardOperand *array = group->object->operand;
    const Node *model = group->accesses.items[0];
    Builder b = create_builder_before(d->p, d->function, group->scope_start);
    b.location = model->location;
    Block *tail = split_block_before(&b, group->scope_start);
    Node *is_inside = build_bool(&b, true), *address = group->object->base;
    Node **strides = build_strides(d, &b, array, array->type->layout);
    for (int axis = 0; axis < array->type->ndim; axis++) {
        Node *index = group->element.indices[axis], *extent = get_array_extent(d, array, axis);
        if (group->element.may_wrap[axis]) index = build_binary(&b, OP_WRAP, index, extent);
        is_inside = build_binary(&b, OP_AND, is_inside, build_binary(&b, OP_LE, build_int(&b, 0), index));
        is_inside = build_binary(&b, OP_AND, is_inside, build_binary(&b, OP_LT, index, extent));
        address = build_offset(&b, address, index, strides[axis]);
    }
    address = build_offset_by(&b, address, (size_t)group->element.field_offset);
    IfBlocks blocks = build_if(&b, is_inside);
    Node *value = build_load(&b, get_accessed_type(model), address);
    value->flags |= model->flags & NODE_UNALIGNED;
    build_end_if(&b, &blocks);
    write_variable(&b, variable, build_if_result(&b, value, build_constant(&b, value->type, 0)));
    build_jump(&b, tail);
}

static void promote_private_element(const Differentiator *d, const ElementGroup *group) {
    Module *module = d->p->module;
    ScalarType type = get_accessed_type(group->accesses.items[0]);
    Node *variable = create_variable(d->arena, module_intern(module, OP_CONSTANT, type, 0));
    PrivateElement *element = NEW(d->arena, PrivateElement);
    element->loop_depth = group->loop_depth;
    element->is_overwritten = create_variable(d->arena, module_intern(module, OP_CONSTANT, SCALAR_BOOL, false));
    build_initial_load(d, group, variable);
    EACH (access, group->accesses) {
        Builder b = create_builder_before(d->p, d->function, access);
        if (access->op == OP_LOAD) {
            node_replace(access, read_variable(&b, variable));
            continue;
        }
        write_variable(&b, variable, access->args[1]);
        get_value_info(d, access)->element = element;
    }
}

void promote_private_elements(Differentiator *d) {
    Loop **loops = find_loops(d->arena, d->function);
    ElementList elements = {0};
    EACH (object, d->objects)
        if (object->operand) object->is_mutable = needs_copy(d, loops, object, &elements);
    EACH (element, elements) promote_private_element(d, &element);
    promote_variables(d->arena, d->function);
    clean_up_function(d->p, d->function);
    collect_memory_objects(d);
}
