#include "compiler/targets/cpu/race_instrumentation.h"

#include "compiler/ir/patterns.h"
#include "compiler/program/guard_operands.h"
#include "compiler/targets/cpu/plan.h"

/* Adds the three KL_SITE_* sites of an access (see kernel_abi.h), and returns the index of the first. */
static int add_access_sites(PassContext *p, const Node *node, const char *verb) {
    const char *race_format =
        "data race: this line %s {s}, which line {} %s in tid=[{}, {}, {}] ctaid=[{}, {}, {}], with no "
        "barrier between the two";
    const char *texts[] = {
        [KL_SITE_UNINITIALISED_READ] = "uninitialised read: this line reads {s}, which nothing has written",
        [KL_SITE_RACE_WITH_READ] = arena_format(p->arena, race_format, verb, "read"),
        [KL_SITE_RACE_WITH_WRITE] = arena_format(p->arena, race_format, verb, "wrote"),
    };
    for (int i = 0; i < COUNT_OF(texts); i++)
        add_raise_site(p->specialisation, create_raise_site(p->arena, node->location, "RuntimeError", texts[i]));
    return p->specialisation->sites.count - COUNT_OF(texts);
}

static void build_access_report(Builder *b, int kind, Node *address, size_t size, Node *bits, int first_site) {
    Node *work = get_special_register(b, SPECIAL_WORK);
    build_intrinsic(b, INTRINSIC_REPORT_ACCESS, SCALAR_VOID,
                    NODES(work, get_special_register(b, SPECIAL_THREAD_RANK), build_i32(b, kind), address,
                          build_i32(b, (int64_t)size), bits ? bits : build_constant(b, SCALAR_U64, 0),
                          build_i32(b, b->location ? b->location->line : 0), build_i32(b, first_site)));
}

static Node *build_u64_bits(Builder *b, Node *value) {
    if (scalar_is_float(value->type) || value->type == SCALAR_PTR)
        value = build_bitcast(b, get_integer_scalar(get_scalar_size(value->type), false), value);
    return build_convert(b, SCALAR_U64, value);
}

static void instrument_node(PassContext *p, Function *function, Node *node, const Map *atomic_addresses) {
    Builder b = create_builder_before(p, function, node);
    if (has_trait(node, TRAIT_FENCE)) {
        build_access_report(&b, KL_ACCESS_FENCE, build_constant(&b, SCALAR_PTR, 0), 0, NULL, 0);
    } else if (is_intrinsic(node, INTRINSIC_MATRIX_INSTRUCTION)) {
        node->args[node->arg_count - 1] = build_i32(&b, add_access_sites(p, node, "accesses")); /* It reports them. */
    } else if (node->op == OP_STORE) {
        build_access_report(&b, KL_ACCESS_STORE, node->args[0], (size_t)get_scalar_size(node->args[1]->type),
                            build_u64_bits(&b, node->args[1]), add_access_sites(p, node, "writes"));
    } else if (has_trait(node, TRAIT_ATOMIC)) {
        build_access_report(&b, KL_ACCESS_ATOMIC, node->args[0], (size_t)get_scalar_size(node->type), NULL,
                            add_access_sites(p, node, "updates"));
    } else if (node->op == OP_LOAD && get_base_address(node->args[0])->op != OP_DATA) {
        /* Kernels often load an element to test whether an atomic on it is needed. That is not reported as a race. */
        int kind = map_get(atomic_addresses, node->args, sizeof(Node *)) ? KL_ACCESS_ATOMIC_LOAD : KL_ACCESS_LOAD;
        build_access_report(&b, kind, node->args[0], (size_t)get_scalar_size(node->type), NULL,
                            add_access_sites(p, node, "reads"));
    }
}

/* Reports each local array once, in the entry block: it lives until its function returns, even if it is created in a
 * loop. */
static void instrument_locals(PassContext *p, Function *function) {
    Block *entry_block = function->blocks.items[0];
    Builder b = create_builder_before(p, function, entry_block->first);
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_LOCAL) continue;
            if (node == b.before) {
                b.before = node->next;
            } else {
                node_remove(node);
                node_insert(entry_block, b.before, node);
            }
            build_access_report(&b, KL_ACCESS_NEW_LOCAL, node, node->data->size, NULL, 0);
        }
}

/* ---- Array names, for the reports ---- */

/* `layout` has the extents and then the strides. */
static void declare_array(Builder *b, const char *name, Node *address, size_t item_size, int ndim,
                          Node *const *layout) {
    Node *leading[] = {get_special_register(b, SPECIAL_WORK),
                       get_special_register(b, SPECIAL_THREAD_RANK),
                       build_string(b, name),
                       address,
                       build_int(b, (int64_t)item_size),
                       build_i32(b, ndim)};
    Node **operands = NEW_ARRAY(b->arena, Node *, COUNT_OF(leading) + 2 * ndim);
    for (int i = 0; i < COUNT_OF(leading) + 2 * ndim; i++)
        operands[i] = i < COUNT_OF(leading) ? leading[i] : build_convert(b, SCALAR_I64, layout[i - COUNT_OF(leading)]);
    build_intrinsic(b, INTRINSIC_DECLARE_ARRAY, SCALAR_VOID, COUNT_OF(leading) + 2 * ndim, operands);
}

static Node **build_constant_layout(Builder *b, int ndim, const uint64_t *layout) {
    Node **nodes = NEW_ARRAY(b->arena, Node *, 2 * ndim);
    for (int i = 0; i < 2 * ndim; i++) nodes[i] = build_constant(b, SCALAR_I64, layout[i]);
    return nodes;
}

static void declare_arguments(PassContext *p, Builder *b) {
    GuardOperands operands = list_guard_operands(p->arena, p->program);
    EACH (operand, operands) {
        const Type *type = operand.type;
        if (type->kind != TYPE_ARRAY && type->kind != TYPE_RECORD) continue;
        size_t item_size = (type->kind == TYPE_ARRAY ? type->element : type)->size;
        if (operand.layout) {
            Node *address = module_intern(p->module, OP_CAPTURE, SCALAR_PTR,
                                          (uint64_t)(operand.component - p->program->component_count));
            declare_array(b, "a captured array", address, item_size, type->ndim,
                          build_constant_layout(b, type->ndim, operand.layout));
        } else {
            Node *const *components = b->function->parameters.items + operand.component;
            declare_array(b, operand.name, components[0], item_size, type->ndim, components + 1);
        }
    }
}

static void declare_shared_array(Builder *b, Node *address) {
    if (address->op == OP_SHARED && address->data->type) {
        const Data *data = address->data;
        declare_array(b, data->name ? data->name : "a shared array", address, data->type->element->size,
                      data->type->ndim, data->layout);
    } else if (is_special(address, SPECIAL_DYNAMIC_SHARED)) {
        Node *layout[] = {get_special_register(b, SPECIAL_DYNAMIC_SHARED_SIZE), build_int(b, 1)};
        declare_array(b, "dynamic shared memory", address, 0, 1, layout);
    }
}

static void declare_arrays(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    Builder b = create_builder_before(p, entry, entry->blocks.items[0]->first);
    Map visited = {0};
    EACH (function, p->module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                for (int i = 0; i < node->arg_count; i++) {
                    Node *operand = node->args[i];
                    if (!node_is_interned(operand) || map_get(&visited, &operand, sizeof operand)) continue;
                    map_put(p->arena, &visited, &operand, sizeof operand, operand);
                    declare_shared_array(&b, operand);
                }
    declare_arguments(p, &b);
}

void instrument_accesses(PassContext *p) {
    declare_arrays(p);
    EACH (function, p->module->functions) {
        if (function->external) continue;
        Map atomic_addresses = {0};
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (has_trait(node, TRAIT_ATOMIC))
                    map_put(p->arena, &atomic_addresses, node->args, sizeof(Node *), node);
        EACH (block, function->blocks)
            EACH_NODE (node, block) instrument_node(p, function, node, &atomic_addresses);
        instrument_locals(p, function);
    }
    p->cpu_plan->traits |= KL_CHECKS_RACES;
}
