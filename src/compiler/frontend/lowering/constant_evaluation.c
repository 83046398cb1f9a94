#include "compiler/frontend/lowering/constant_evaluation.h"

#include "compiler/frontend/lowering/constant_parameters.h"
#include "compiler/frontend/lowering/nodes.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

enum { MAX_UNROLLED_ITEMS = 4096 };

typedef struct ConstantEvaluation { /* Both are indexed by untyped node id. */
    const Node **users;             /* The last node that uses it. */
    Object **objects;               /* What Python last evaluated it to, or NULL. */
} ConstantEvaluation;

/* ---- Finding the argument ---- */

static bool is_consteval(Value value) {
    const ConstantInfo *info = value.type == type_static ? get_constant_info(value) : NULL;
    return info && info->kind == CONSTANT_BUILTIN && !strcmp(info->name, "cuda.consteval");
}

void note_consteval_reference(FunctionLowering *f, Value value) {
    if (f->constant_evaluation || !is_consteval(value)) return;
    Arena *arena = f->parent->arena;
    const Function *function = f->untyped->function;
    ConstantEvaluation *evaluation = f->constant_evaluation = NEW(arena, ConstantEvaluation);
    evaluation->users = NEW_ARRAY(arena, const Node *, function->node_count);
    evaluation->objects = NEW_ARRAY(arena, Object *, function->node_count);
    EACH (block, function->blocks)
        for (const Node *node = block->first; node; node = node->next)
            for (int i = 0; i < node->arg_count; i++)
                if (node->args[i]->op != OP_PY_UNDEFINED) evaluation->users[node->args[i]->id] = node;
}

static bool is_consteval_call(FunctionLowering *f, const Node *node) {
    return node->op == OP_PY_CALL && node->call->positional_count == 1 && !node->call->keyword_count &&
           !node->call->is_starred && is_consteval(get_node_value(f, node->args[0]));
}

/* The callee precedes its argument, so it has been lowered. A loop's phi ends the chain, because its user precedes. */
static bool is_in_argument(FunctionLowering *f, const Node *node) {
    for (const Node *user; !node->name && (user = f->constant_evaluation->users[node->id]) && user->id > node->id;
         node = user)
        if (is_consteval_call(f, user)) return user->args[1] == node;
    return false;
}

/* ---- Calling Python ---- */

typedef struct PythonCall {
    Builder *b;
    Object *callee; /* NULL to make a tuple. */
    int count;
    Object *const *arguments;
    const CallShape *shape; /* NULL if there are no keywords. */
    Object *result;
} PythonCall;

static void run_python_call(void *context) {
    PythonCall *call = context;
    ObjectResolver *resolver = get_resolver(call->b);
    call->result =
        resolver->call_object(resolver, call->b->arena, call->callee, call->count, call->arguments,
                              call->shape ? call->shape->keyword_count : 0, call->shape ? call->shape->keywords : NULL);
}

static Object *call_python_object(PythonCall call) {
    LoweringFailure failure = catch_failure(call.b->arena, run_python_call, &call);
    if (failure.message)
        throw_type_error(call.b,
                         "consteval() cannot evaluate its argument: %s\n"
                         "A parameter stands for its type there, unless it is annotated cuda.Constant.",
                         failure.message);
    return call.result;
}

/* `name` is "operator.add", or that of a Python builtin. Returns NULL if there is no such function. */
static Object *find_python_function(Builder *b, const char *name) {
    ObjectResolver *resolver = get_resolver(b);
    const char *dot = strchr(name, '.');
    Object *module = resolver->import_module(resolver, b->arena, dot ? "operator" : "builtins");
    return resolver->get_attribute(resolver, b->arena, module, dot ? dot + 1 : name);
}

static Object *call_python_function(Builder *b, const char *name, int count, Object *const *arguments) {
    return call_python_object((PythonCall){b, find_python_function(b, name), count, arguments});
}

static Object *convert_to_object(Builder *b, const ConstantInfo *info) {
    return info ? get_resolver(b)->get_constant_object(get_resolver(b), b->arena, info) : NULL;
}

/* Returns NULL unless `value` is a constant that has a Python equivalent. */
static Object *convert_value_to_object(Builder *b, Value value) {
    if (value.type == type_none) return convert_to_object(b, &(ConstantInfo){CONSTANT_VALUE, .type = type_none});
    if (value.type == type_undefined || !is_constant_value(value)) return NULL;
    if (value.type->kind != TYPE_TUPLE)
        return convert_to_object(
            b, describe_constant(b, value.type->kind == TYPE_STRUCT ? unwrap_value(b, value) : value));
    int count = value.type->member_count;
    Object **members = NEW_ARRAY(b->arena, Object *, count);
    for (int i = 0; i < count; i++)
        if (!(members[i] = convert_value_to_object(b, get_member(value, i)))) return NULL;
    Object *tuple = call_python_object((PythonCall){b, NULL, count, members});
    if (type_is_list(value.type)) return call_python_function(b, "list", 1, &tuple);
    if (!type_is_named_tuple(value.type)) return tuple;
    return call_python_object(
        (PythonCall){b, get_constant_info(get_class_value(b, value.type))->object, count, members});
}

/* Whether a parameter without cuda.Constant is constant depends on the caller, and the result must not. */
static bool stands_for_type(FunctionLowering *f, const Node *node) {
    return node->op == OP_PARAMETER && count_runtime_components(get_node_value(f, node).type) &&
           !(f->untyped->code->constant_parameters & get_parameter_bit(node->index));
}

/* `consteval(flag)` and `consteval(n == 3)` are meant to test a value, and would silently test a type. So a number
 * parameter must be compared with types, or be passed to a function. */
static void reject_runtime_numbers(FunctionLowering *f, int count, Node *const *operands) {
    const Node *parameter = NULL;
    for (int i = 0; i < count; i++) {
        const Type *type = get_node_value(f, operands[i]).type;
        if (type == type_static || (type->kind == TYPE_TUPLE && !count_runtime_components(type))) return;
        if (type_is_number(type) && stands_for_type(f, operands[i])) parameter = operands[i];
    }
    if (parameter)
        throw_type_error(&f->context.builder,
                         "consteval() needs a constant, but '%s' is known only at run time\n"
                         "Annotate the parameter with cuda.Constant.",
                         parameter->name);
}

/* Returns NULL if the untyped `node`, which has been lowered, has no Python equivalent. */
static Object *get_node_object(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    ObjectResolver *resolver = get_resolver(b);
    Value value = get_node_value(f, node);
    if (value.type == type_undefined) return NULL;
    if (f->constant_evaluation->objects[node->id]) return f->constant_evaluation->objects[node->id];
    if (node->op == OP_PY_CONSTANT && node->object) return node->object;
    if (node->op == OP_PY_GLOBAL)
        return resolver->get_global(resolver, b->arena, f->instance->callee.function, node->text);
    if (node->op == OP_PY_FREE && !f->instance->callee.inner)
        return resolver->get_cell(resolver, b->arena, f->instance->callee.function, node->index);
    if (stands_for_type(f, node)) return convert_to_object(b, &(ConstantInfo){CONSTANT_TYPE, .type = value.type});
    return convert_value_to_object(b, value);
}

/* Returns NULL if `node` must be lowered as usual. */
static Object *evaluate_in_python(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    bool is_call = node->op == OP_PY_CALL && !node->call->is_starred;
    if (!is_call && node->op != OP_PY_ATTRIBUTE && node->op != OP_PY_OPERATOR && node->op != OP_PY_TUPLE) return NULL;
    int count = is_call ? 1 + node->call->positional_count + node->call->keyword_count : node->arg_count;
    Object **operands = NEW_ARRAY(b->arena, Object *, count + 1);
    for (int i = 0; i < count; i++)
        if (!(operands[i] = get_node_object(f, node->args[i]))) return NULL;
    if (is_call) return call_python_object((PythonCall){b, operands[0], count - 1, operands + 1, node->call});
    if (node->op == OP_PY_TUPLE) return call_python_object((PythonCall){b, NULL, count, operands});
    if (node->op == OP_PY_ATTRIBUTE) {
        operands[1] = convert_to_object(b, describe_constant(b, make_string(b, node->text)));
        return call_python_function(b, "getattr", 2, operands);
    }
    reject_runtime_numbers(f, count, node->args);
    Object *function = find_python_function(b, strcmp(node->text, "$list") ? node->text : "list");
    return function ? call_python_object((PythonCall){b, function, count, operands}) : NULL;
}

/* ---- The call ---- */

static Object *collect_items(Builder *b, Object *iterable) {
    ObjectResolver *resolver = get_resolver(b);
    Object *islice =
        resolver->get_attribute(resolver, b->arena, resolver->import_module(resolver, b->arena, "itertools"), "islice");
    Object *arguments[] = {iterable,
                           convert_value_to_object(b, value_from_node(b, build_int(b, MAX_UNROLLED_ITEMS + 1)))};
    Object *prefix = call_python_object((PythonCall){b, islice, COUNT_OF(arguments), arguments});
    return call_python_function(b, "tuple", 1, &prefix);
}

static Value lower_consteval_call(FunctionLowering *f, const Node *call) {
    Builder *b = &f->context.builder;
    const Node *argument = call->args[1], *user = f->constant_evaluation->users[call->id];
    Value value = get_node_value(f, argument);
    bool is_iterated = user && user->op == OP_PY_ITERATE;
    /* A tuple parameter has a constant length, and its items remain run-time values. */
    if (argument->op == OP_PARAMETER && value.type->kind == TYPE_TUPLE)
        return is_iterated ? CALL(b, "literal_unroll", value) : value;
    reject_runtime_numbers(f, 1, call->args + 1);
    Object *object = f->constant_evaluation->objects[call->id] = get_node_object(f, argument);
    if (object) value = lower_object(b, is_iterated ? collect_items(b, object) : object);
    if (!object && !is_constant_value(value))
        throw_type_error(b, "consteval() needs a constant, but this %s is known only at run time",
                         describe_value(b, value));
    if (!is_iterated) return value;
    if (value.type->member_count > MAX_UNROLLED_ITEMS)
        throw_unsupported(b, "a loop over consteval() has at most %d iterations", MAX_UNROLLED_ITEMS);
    return CALL(b, "literal_unroll", value);
}

Value try_constant_evaluation(FunctionLowering *f, const Node *node) {
    if (!f->constant_evaluation) return NO_VALUE;
    f->constant_evaluation->objects[node->id] = NULL;
    if (is_consteval_call(f, node)) return lower_consteval_call(f, node);
    Object *object = is_in_argument(f, node) ? evaluate_in_python(f, node) : NULL;
    f->constant_evaluation->objects[node->id] = object;
    return object ? lower_object(&f->context.builder, object) : NO_VALUE;
}
