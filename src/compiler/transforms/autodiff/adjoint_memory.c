#include "compiler/transforms/autodiff/adjoint_memory.h"

#include "compiler/transforms/autodiff/address_mapping.h"
#include "compiler/transforms/autodiff/adjoints.h"
#include "compiler/transforms/autodiff/convergence.h"
#include "compiler/transforms/autodiff/launch_plan.h"
#include "compiler/transforms/autodiff/memory_objects.h"
#include "compiler/transforms/autodiff/primal_values.h"
#include "compiler/transforms/autodiff/variables.h"

/* ---- Allocation ---- */

static Node *allocate_array_copy(Differentiator *d, const GuardOperand *array) {
    Builder *b = &d->setup;
    Node *item_size = build_int(b, (int64_t)get_item_type(array)->size);
    return allocate_workspace(d, build_binary(b, OP_MUL, build_item_count(d, b, array), item_size), false);
}

static Node *allocate_adjoints(Differentiator *d, const AccessedObject *object) {
    Builder *b = &d->setup;
    const Node *base = object->base;
    if (object->operand) return allocate_array_copy(d, object->operand);
    if (base->op == OP_LOCAL) return build_local(b, base->data->size, base->data->alignment);
    if (base->op == OP_SPECIAL)
        return allocate_workspace(d, build_convert(b, SCALAR_I64, get_special_register(b, SPECIAL_DYNAMIC_SHARED_SIZE)),
                                  true);
    Data *data = NEW(d->arena, Data);
    *data = (Data){arena_format(d->arena, "%s_adjoint", base->data->name ? base->data->name : "shared"),
                   align_up(base->data->size, ADJOINT_WORD_SIZE), align_up(base->data->alignment, ADJOINT_WORD_SIZE)};
    return module_intern(b->module, OP_SHARED, SCALAR_PTR, (uintptr_t)data);
}

static bool overwrites_active_load(const Differentiator *d, const AccessedObject *object, const Node *write) {
    EACH (access, object->accesses)
        if (is_active(d, access) && may_accesses_overlap(write, access)) return true;
    return false;
}

static bool needs_adjoint_address(const Differentiator *d, const AccessedObject *object, Node *access) {
    if (access->op == OP_LOAD) return is_active(d, access);
    if (!is_active_object(object) || (!object->is_mutable && !object->output_gradient)) return false;
    Node *value = access->args[access->arg_count - 1];
    if (!scalar_is_float(value->type) && is_active(d, value) && access->op == OP_STORE)
        reject_node(d, access, "a store of the bits of a float, or a copy of a whole record\nAssign each field.");
    return scalar_is_float(value->type) || object->output_gradient || overwrites_active_load(d, object, access);
}

static void check_differentiated_access(const Differentiator *d, const AccessedObject *object, const Node *access) {
    bool is_float_sum = is_intrinsic(access, INTRINSIC_ATOMIC_ADD) && scalar_is_float(access->type);
    if (access->op == OP_INTRINSIC && !is_float_sum) reject_node(d, access, "%s", describe_operation(d, access));
    if (scalar_is_float8(get_accessed_type(access))) reject_node(d, access, "an array of 8-bit floats");
    if (access->flags & NODE_UNALIGNED && object->is_mutable && !object->is_thread_private)
        reject_node(d, access, "a packed record that several threads may access");
}

static void map_object_accesses(Differentiator *d, const AccessedObject *object) {
    ArrayMapping *load_mapping = NULL, *write_mapping = NULL;
    if (object->adjoint_base) {
        load_mapping = write_mapping = map_to_copy(d, object->operand, object->adjoint_base);
    } else {
        if (object->input_gradient) load_mapping = map_to_argument(d, object->operand, object->input_gradient);
        if (object->output_gradient) write_mapping = map_to_argument(d, object->operand, object->output_gradient);
    }
    EACH (access, object->accesses) {
        if (!needs_adjoint_address(d, object, access)) continue;
        check_differentiated_access(d, object, access);
        get_value_info(d, access)->adjoint_address =
            map_access_address(d, access->op == OP_LOAD ? load_mapping : write_mapping, access);
    }
}

void create_adjoint_memory(Differentiator *d) {
    EACH (object, d->objects) {
        if (object->is_mutable && object->operand && object->is_loaded)
            object->copy_base = allocate_array_copy(d, object->operand);
        if (object->is_mutable && is_active_object(object)) object->adjoint_base = allocate_adjoints(d, object);
        map_object_accesses(d, object);
    }
}

/* ---- The forward sweep ---- */

void redirect_forward_accesses(Differentiator *d) {
    EACH (object, d->objects) {
        ArrayMapping *mapping = object->copy_base ? map_to_copy(d, object->operand, object->copy_base) : NULL;
        EACH (access, object->accesses) {
            Node *adjoint_address = get_value_info(d, access)->adjoint_address;
            if (mapping) {
                access->args[0] = map_access_address(d, mapping, access);
            } else if (object->operand && access->op != OP_LOAD) {
                node_remove(access);
            } else if (object->base->op == OP_LOCAL && access->op == OP_STORE && adjoint_address) {
                /* This initialises only the part of the adjoint memory that is used. */
                Builder b = create_builder_before(d->p, d->function, access);
                build_store(&b, adjoint_address, build_constant(&b, get_accessed_type(access), 0))->flags =
                    access->flags;
            }
        }
    }
}

/* ---- The reverse sweep ---- */

void build_accumulation(Builder *b, Node *address, ScalarType type, Node *term, Contention contention) {
    if (contention == CONTENTION_NONE) {
        ScalarType sum_type = get_adjoint_type(type);
        Node *old_value = build_convert(b, sum_type, build_load(b, type, address));
        Node *sum = build_binary(b, OP_ADD, old_value, build_convert(b, sum_type, term));
        build_store(b, address, build_convert(b, type, sum));
        return;
    }
    Node *addition = build_intrinsic(b, INTRINSIC_ATOMIC_ADD, type, NODES(address, build_convert(b, type, term)));
    if (contention != CONTENTION_IN_ROW || scalar_is_half(type)) return;
    Intrinsic *aggregated = arena_copy(b->arena, addition->intrinsic, sizeof *aggregated);
    aggregated->gpu_template = "kl_aggregate_add_$R($*)";
    addition->intrinsic = aggregated;
}

static Node *take_stored_adjoint(Builder *b, const AccessedObject *object, Node *address, ScalarType type) {
    if (object->is_thread_private) {
        Node *adjoint = build_load(b, type, address);
        build_store(b, address, build_constant(b, type, 0));
        return adjoint;
    }
    ScalarType bits_type = get_integer_scalar(get_scalar_size(type), false);
    Node *bits =
        build_intrinsic(b, INTRINSIC_ATOMIC_EXCHANGE, bits_type, NODES(address, build_constant(b, bits_type, 0)));
    return scalar_is_float(type) ? build_bitcast(b, type, bits) : bits;
}

/* Only the last store to an element gets its gradient. */
static Node *read_output_gradient(Builder *b, const PrivateElement *element, Node *address, ScalarType type) {
    Node *gradient = build_load(b, type, address);
    gradient = build_select(b, read_variable(b, element->is_overwritten), build_real(b, type, -0.0), gradient);
    write_variable(b, element->is_overwritten, build_bool(b, true));
    return gradient;
}

void propagate_access_adjoint(ReverseSweep *sweep, Node *access) {
    Builder *b = &sweep->b;
    const AccessedObject *object = get_memory_object(sweep->d, access);
    const ValueInfo *info = get_value_info(sweep->d, access);
    Node *address = get_primal(sweep, info->adjoint_address);
    ScalarType type = get_accessed_type(access);
    if (access->op == OP_LOAD) {
        bool varies_in_row = get_variance(sweep->d, access->args[0]) & VARIES_IN_ROW;
        Contention contention = object->is_thread_private ? CONTENTION_NONE
                                : varies_in_row           ? CONTENTION_POSSIBLE
                                                          : CONTENTION_IN_ROW;
        build_accumulation(b, address, type, take_adjoint(sweep, access), contention);
        return;
    }
    Node *adjoint = access->op != OP_STORE ? build_load(b, type, address)
                    : object->is_mutable   ? take_stored_adjoint(b, object, address, type)
                                           : read_output_gradient(b, info->element, address, type);
    add_adjoint(sweep, access->args[1], adjoint);
}
