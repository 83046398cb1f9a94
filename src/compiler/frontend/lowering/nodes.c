#include "compiler/frontend/lowering/nodes.h"

#include "base/text.h"
#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/closures.h"
#include "compiler/frontend/lowering/constant_evaluation.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <assert.h>

/* ---- Operands and names ---- */

Value get_node_value(FunctionLowering *f, const Node *node) {
    Value value = node->op == OP_PY_UNDEFINED ? (Value){type_undefined} : f->values[node->id];
    if (value.type == type_undefined) value.variable_name = node->name;
    return value;
}

/* Iterators are immutable values, which a loop does not exhaust. That matches Python only if each is used once. */
static void use_iterator(FunctionLowering *f, const Node *node) {
    bool is_reused = f->iterator_users[node->id] && f->iterator_users[node->id] != f->node;
    for (const Block *block = f->node->block; block && block != node->block; block = block->immediate_dominator)
        EACH (predecessor, block->predecessors) is_reused |= block_dominates(block, predecessor);
    if (is_reused)
        throw_unsupported(
            &f->context.builder,
            "an iterator can be used only once, and not across another loop\nMake it in the `for` statement.");
    f->iterator_users[node->id] = f->node;
}

Value use_operand(FunctionLowering *f, const Node *node) {
    Value value = get_node_value(f, node);
    if (is_iterator(value.type) || type_contains(value.type, is_generator)) use_iterator(f, node);
    return value;
}

/* Excludes the trailing shared cells, which may be unassigned. */
static int count_used_operands(const Node *node) {
    if (node->op == OP_PY_CALL) return 1 + node->call->positional_count + node->call->keyword_count;
    return node->op == OP_RETURN ? 1 : node->arg_count;
}

bool raise_if_unassigned(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    for (int i = 0; i < count_used_operands(node); i++) {
        const Node *arg = node->args[i];
        if (get_node_value(f, arg).type != type_undefined) continue;
        const char *name = arg->name ? arg->name : "?";
        if (arg->op == OP_PY_FREE && !f->instance->callee.inner)
            throw_type_error(b, "NameError: free variable '%s' has no value yet", name);
        if (!f->warning)
            f->warning = arena_format(b->arena, "Detected uninitialized variable %s%s", name,
                                      format_location(b->arena, get_resolver(b), "File", b->location, true));
        raise_if(b, build_bool(b, true), "UnboundLocalError",
                 arena_format(b->arena, "variable '%s' is used before it is assigned", name), 0, NULL);
        build_node(b, OP_UNREACHABLE, SCALAR_VOID, 0, NULL);
        return true;
    }
    return false;
}

static Value *use_operands(FunctionLowering *f, const Node *node, int start, int count) {
    Value *values = NEW_ARRAY(f->parent->arena, Value, count);
    for (int i = 0; i < count; i++) values[i] = use_operand(f, node->args[start + i]);
    return values;
}

const char *find_operand_name(Builder *b, Value value) {
    FunctionLowering *f = get_function_lowering(b);
    for (int i = 0; f->node && i < f->node->arg_count; i++) {
        const Node *arg = f->node->args[i];
        if (get_node_value(f, arg).components == value.components)
            return arg->op == OP_PY_GLOBAL ? arg->text : arg->name;
    }
    return NULL;
}

const char *find_result_name(Builder *b) {
    return get_function_lowering(b)->node ? get_function_lowering(b)->node->name : NULL;
}

static const char *make_component_name(Arena *arena, const char *name, const Type *type, int component) {
    bool is_named_by_first = type->kind == TYPE_ARRAY || type_is_rounded_float(type);
    if (type->component_count == 1 || (is_named_by_first && !component)) return name;
    if (type->kind == TYPE_COMPLEX) return arena_format(arena, "%s_%s", name, component ? "imag" : "real");
    if (type->kind != TYPE_ARRAY) return arena_format(arena, "%s_%d", name, component);
    return arena_format(arena, "%s_%s%d", name, component > type->ndim ? "stride" : "shape",
                        (component - 1) % type->ndim);
}

void name_value(FunctionLowering *f, const Node *node, Value value) {
    if (!node->name || value.type == type_undefined) return;
    for (int i = 0; i < value.type->component_count; i++) {
        Node *component = value.components[i];
        if (!component->name && !node_is_interned(component))
            component->name = make_component_name(f->parent->arena, node->name, value.type, i);
    }
    if (f->instance->callee.is_entry && node->op != OP_PHI)
        PUSH(f->parent->arena, f->parent->program->annotations,
             ((TypeAnnotation){f->context.builder.location->line, node->name, get_nominal_type(value.type)}));
}

/* Computes a contiguous array's strides from its shape. That helps the optimiser, and a launch need not pass them. */
static Value derive_strides(Builder *b, Value value) {
    const Type *type = value.type;
    if (type->kind == TYPE_ARRAY && type->layout != 'A')
        return array_new(b, type, get_array_data(value), get_array_shape(value), NULL);
    if (!type_is_tuple_or_dataclass(type)) return value;
    Value *members = NEW_ARRAY(b->arena, Value, type->member_count);
    for (int i = 0; i < type->member_count; i++) members[i] = derive_strides(b, get_member(value, i));
    return make_aggregate(b, type, members);
}

static Value lower_parameter(FunctionLowering *f, const Node *node) {
    Value value = f->parameters[node->index];
    for (int i = 0; i < value.type->component_count; i++)
        if (value.components[i]->op == OP_PARAMETER)
            value.components[i]->name = make_component_name(f->parent->arena, node->name, value.type, i);
    return close_outer_cells(f, derive_strides(&f->context.builder, value));
}

/* ---- Tuples and calls ---- */

static Value join_tuples(FunctionLowering *f, const Node *node) {
    LIST(Value) joined = {0};
    for (int i = 0; i < node->arg_count; i++) {
        int count;
        const Value *items = unpack_all_items(&f->context.builder, use_operand(f, node->args[i]), &count);
        for (int j = 0; j < count; j++) PUSH(f->parent->arena, joined, items[j]);
    }
    return make_tuple(&f->context.builder, joined.count, joined.items);
}

static Value unpack_value(Builder *b, Value value, const Unpacking *targets) {
    if (targets->star_index < 0) return make_tuple(b, targets->count, unpack_items(b, value, targets->count));
    int count;
    Value *items = unpack_all_items(b, value, &count);
    int starred_count = count - (targets->count - 1);
    if (starred_count < 0)
        throw_type_error(b, "not enough values to unpack (expected at least %d, got %d)", targets->count - 1, count);
    Value *unpacked = NEW_ARRAY(b->arena, Value, targets->count);
    for (int i = 0; i < targets->count; i++)
        unpacked[i] = i == targets->star_index ? CALL(b, "$list", make_tuple(b, starred_count, items + i))
                                               : items[i < targets->star_index ? i : i + starred_count - 1];
    return make_tuple(b, targets->count, unpacked);
}

static Node *const *get_call_cells(const Node *call) { return call->args + count_used_operands(call); }

static Value lower_call(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    const CallShape *shape = node->call;
    int count = count_used_operands(node);
    Value *values = use_operands(f, node, 0, count);
    for (int i = 0; i < count; i++) values[i] = bind_cells(f, values[i], get_call_cells(node));
    if (f->untyped->shared_cells.count) f->cell_updates[node->id] = NULL;
    CallArguments arguments = {count - 1, values + 1, shape->keyword_count, shape->keywords};
    if (shape->is_starred) {
        int starred_count;
        const Value *items = unpack_all_items(b, values[1], &starred_count);
        Value *expanded = NEW_ARRAY(b->arena, Value, starred_count + shape->keyword_count);
        arguments.values = expanded;
        arguments.count = starred_count + shape->keyword_count;
        for (int i = 0; i < arguments.count; i++)
            expanded[i] = i < starred_count ? items[i] : values[2 + i - starred_count];
    }
    return dispatch_call(b, values[0], arguments);
}

static Value get_cell_after_call(FunctionLowering *f, const Node *node) {
    const Value *updates = f->cell_updates[node->args[0]->id];
    return updates && updates[node->index].type ? updates[node->index]
                                                : get_node_value(f, get_call_cells(node->args[0])[node->index]);
}

/* ---- Raising exceptions ---- */

static void add_exception_argument(Builder *b, Text *text, Value value, Node **values, int *count) {
    value = unwrap_value(b, value);
    if (type_is_real(value.type)) {
        ScalarType scalar_type = value.type->kind == TYPE_FLOAT ? SCALAR_F64
                                 : value.type == type_uint64    ? SCALAR_U64
                                                                : SCALAR_I64;
        text_add(text, scalar_type == SCALAR_F64 ? "{f}" : scalar_type == SCALAR_U64 ? "{u}" : "{}");
        values[(*count)++] = build_convert(b, scalar_type, value.components[0]);
        return;
    }
    for (const char *cursor = value.type == type_none ? "None" : require_string(b, value, "an exception's message");
         *cursor; cursor++)
        text_add_bytes(text, *cursor == '{' ? "{{" : cursor, *cursor == '{' ? 2 : 1);
}

static void lower_raise(Builder *b, Value exception) {
    enum { MAX_ARGUMENTS = 32 };
    int member_count = type_is_struct(exception.type, "$exception") ? exception.type->member_count : 0, count = 1;
    const ConstantInfo *class = get_constant_info(member_count ? get_member(exception, 0) : exception);
    if (!class || class->kind != CONSTANT_EXCEPTION)
        throw_type_error(b, "cannot raise %s: it is not an exception", describe_value(b, exception));
    if (member_count > MAX_ARGUMENTS + 1)
        throw_unsupported(b, "an exception may have at most %d arguments", MAX_ARGUMENTS);
    Node *args[MAX_ARGUMENTS + 1] = {build_bool(b, true)};
    Text text = {b->arena};
    for (int i = 1; i < member_count; i++) {
        if (i > 1) text_add(&text, ", ");
        add_exception_argument(b, &text, get_member(exception, i), args, &count);
    }
    RaiseSite site = {b->location, class->object, class->name, text_get_string(&text)};
    build_node(b, OP_CHECK, SCALAR_VOID, count, args)->site = arena_copy(b->arena, &site, sizeof site);
}

static Value lower_import(FunctionLowering *f, const char *name) {
    Object *module = f->parent->resolver->import_module(f->parent->resolver, f->parent->arena, name);
    if (!module) throw_type_error(&f->context.builder, "cannot import '%s'", name);
    return lower_object(&f->context.builder, module);
}

static Value lower_attribute(FunctionLowering *f, const Node *node) {
    const Value *args = use_operands(f, node, 0, node->arg_count);
    if (node->arg_count == 1) return resolve_attribute(&f->context.builder, args[0], node->text);
    store_attribute(&f->context.builder, args[0], node->text, args[1]);
    return NONE_VALUE;
}

static Value evaluate_node(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    switch (node->op) {
    case OP_PARAMETER: return lower_parameter(f, node);
    case OP_PY_UNDEFINED: return (Value){type_undefined};
    case OP_PY_CONSTANT: return lower_object(b, node->object);
    case OP_PY_GLOBAL: return load_global(b, node->text);
    case OP_PY_FREE: return load_free_variable(f, node->index);
    case OP_PY_IMPORT: return lower_import(f, node->text);
    case OP_PY_ATTRIBUTE: return lower_attribute(f, node);
    case OP_PY_OPERATOR: return call_builtin(b, node->text, node->arg_count, use_operands(f, node, 0, node->arg_count));
    case OP_PY_TUPLE: return make_tuple(b, node->arg_count, use_operands(f, node, 0, node->arg_count));
    case OP_PY_JOIN: return join_tuples(f, node);
    case OP_PY_UNPACK: return unpack_value(b, use_operand(f, node->args[0]), node->unpacking);
    case OP_PY_ITEM: return get_member(use_operand(f, node->args[0]), node->index);
    case OP_PY_CALL: return lower_call(f, node);
    case OP_PY_CELL: return get_cell_after_call(f, node);
    case OP_PY_FUNCTION: return make_closure(f, node);
    case OP_PY_ITERATE: return start_loop(b, use_operand(f, node->args[0]));
    case OP_PY_MORE: return value_from_node(b, has_next_item(b, use_operand(f, node->args[0])));
    case OP_PY_CURRENT: return get_loop_item(b, use_operand(f, node->args[0]), f->unrolled_index);
    case OP_PY_ADVANCE: return advance_loop(b, use_operand(f, node->args[0]));
    case OP_PY_RAISE: lower_raise(b, use_operand(f, node->args[0])); return NONE_VALUE;
    default: assert(node->op == OP_PY_REJECT); throw_unsupported(b, "%s", node->text);
    }
}

void lower_node(FunctionLowering *f, const Node *node) {
    f->node = node;
    if (node->location) f->context.builder.location = node->location;
    Value value = try_constant_evaluation(f, node);
    name_value(f, node, f->values[node->id] = value.type ? value : evaluate_node(f, node));
    note_consteval_reference(f, f->values[node->id]);
}
