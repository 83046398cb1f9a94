#include "compiler/transforms/autodiff/memory_objects.h"

/* ---- Arguments ---- */

static int get_first_component(const Program *program, int argument_index) {
    int component = 0;
    for (int i = 0; i < argument_index; i++) component += count_runtime_components(program->signature.parameters[i]);
    return component;
}

static const GuardOperand *find_operand(const Differentiator *d, int component) {
    EACH (operand, d->operands)
        if (operand.component == component) return &d->operands.items[operand_index];
    return NULL;
}

const GuardOperand *get_gradient_array(const Differentiator *d, int index) {
    const Program *program = d->p->program;
    int first_index = program->signature.parameter_count - d->gradient->input_count - d->gradient->output_count;
    return find_operand(d, get_first_component(program, first_index + index));
}

int get_differentiated_component(const Differentiator *d, int index) {
    return get_first_component(d->p->program, d->gradient->arguments[index]);
}

Node *get_array_component(const Differentiator *d, const GuardOperand *array, int index) {
    int capture_index = array->component - d->p->program->component_count;
    if (capture_index < 0) return d->function->parameters.items[array->component + index];
    return index ? module_intern(d->p->module, OP_CONSTANT, SCALAR_I64, array->layout[index - 1])
                 : module_intern(d->p->module, OP_CAPTURE, SCALAR_PTR, (uint64_t)capture_index);
}

Node *build_item_count(const Differentiator *d, Builder *b, const GuardOperand *array) {
    Node *count = build_int(b, 1);
    for (int axis = 0; axis < array->type->ndim; axis++)
        count = build_binary(b, OP_MUL, count, get_array_extent(d, array, axis));
    return count;
}

Node **build_strides(const Differentiator *d, Builder *b, const GuardOperand *array, char layout) {
    Node **strides = NEW_ARRAY(d->arena, Node *, array->type->ndim);
    Node *stride = build_int(b, (int64_t)get_item_type(array)->size);
    for (int rank = 0; rank < array->type->ndim; rank++) {
        int axis = get_axis_by_rank(array, layout, rank);
        strides[axis] = layout == 'A' ? get_stride_component(d, array, axis) : stride;
        stride = build_binary(b, OP_MUL, get_array_extent(d, array, axis), stride);
    }
    return strides;
}

/* ---- Objects ---- */

static AccessedObject *get_or_add_object(Differentiator *d, Node *base) {
    AccessedObject *object = map_get(&d->objects_by_base, &base, sizeof(Node *));
    if (object) return object;
    object = NEW(d->arena, AccessedObject);
    object->base = base;
    if (base->op == OP_PARAMETER) object->operand = find_operand(d, base->id);
    if (base->op == OP_CAPTURE) object->operand = find_operand(d, d->p->program->component_count + base->index);
    object->is_thread_private = base->op == OP_LOCAL;
    object->is_mutable = base->op == OP_LOCAL || is_shared_base(base);
    map_put(d->arena, &d->objects_by_base, &base, sizeof(Node *), object);
    PUSH(d->arena, d->objects, object);
    return object;
}

static void check_access(const Differentiator *d, const AccessedObject *object, const Node *access) {
    const GuardOperand *operand = object->operand;
    bool is_constant_data = object->base->op == OP_DATA || object->base->op == OP_CAPTURE;
    if (operand ? get_operand_reference(operand).ndim == UNBOUNDED_NDIM : !object->is_mutable && !is_constant_data)
        reject_node(d, access, "an access through a pointer\nPass an array instead.");
    if (!operand || (!object->input_gradient && !object->output_gradient)) return;
    if (get_accessed_type(access) != get_item_type(operand)->scalar_type && !has_trait(access, TRAIT_ATOMIC))
        reject_node(d, access, "an access to `%s` as another dtype", operand->name);
}

void collect_memory_objects(Differentiator *d) {
    EACH (object, d->objects) object->accesses.count = 0;
    for (int i = 0; i < d->gradient->input_count + d->gradient->output_count; i++) {
        Node *argument = d->function->parameters.items[get_differentiated_component(d, i)];
        if (argument->type != SCALAR_PTR) continue;
        AccessedObject *object = get_or_add_object(d, argument);
        *(i < d->gradient->input_count ? &object->input_gradient : &object->output_gradient) = get_gradient_array(d, i);
    }
    EACH (block, d->function->blocks)
        EACH_NODE (node, block) {
            if (!is_access(node)) continue;
            AccessedObject *object = get_or_add_object(d, get_base_address(node->args[0]));
            check_access(d, object, node);
            *(node->op == OP_LOAD ? &object->is_loaded : &object->is_written) = true;
            PUSH(d->arena, object->accesses, node);
        }
}

AccessedObject *get_memory_object(const Differentiator *d, const Node *access) {
    const Node *base = get_base_address(access->args[0]);
    return map_get(&d->objects_by_base, &base, sizeof(Node *));
}

/* Returns the constant part of the offset of `address`, and reduces `*period` to a divisor of the other terms. */
static int64_t reduce_period(const Node *address, int64_t *period) {
    uint64_t offset = 0;
    for (; address->op == OP_OFFSET; address = address->args[0]) {
        const Node *index = address->args[1], *stride = address->args[2];
        if (node_is_constant(index) && node_is_constant(stride)) {
            offset += index->bits * stride->bits;
            continue;
        }
        int64_t divisor = node_is_constant(stride) && stride->bits <= INT32_MAX ? (int64_t)stride->bits : 1;
        while (divisor) {
            int64_t remainder = *period % divisor;
            *period = divisor;
            divisor = remainder;
        }
    }
    return (int64_t)offset;
}

bool may_accesses_overlap(const Node *first, const Node *second) {
    int64_t period = 0;
    uint64_t first_offset = (uint64_t)reduce_period(first->args[0], &period);
    int64_t distance = (int64_t)((uint64_t)reduce_period(second->args[0], &period) - first_offset);
    if (!period) period = INT32_MAX;
    distance = (distance % period + period) % period;
    return distance < get_scalar_size(get_accessed_type(first)) ||
           period - distance < get_scalar_size(get_accessed_type(second));
}
