#include "compiler/frontend/lowering/calls.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/lowering/choices.h"
#include "compiler/frontend/lowering/closures.h"
#include "compiler/frontend/lowering/custom_derivatives.h"
#include "compiler/frontend/lowering/instance.h"
#include "compiler/frontend/lowering/methods.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/lowering/promotion.h"
#include "compiler/frontend/lowering/rounding.h"
#include "compiler/frontend/lowering/structs.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/rounded_floats.h"

#include <string.h>

static FunctionOptions inherit_options(Builder *b, FunctionOptions own) {
    const FunctionOptions *caller = get_options(b);
    return (FunctionOptions){
        own.fastmath || caller->fastmath, own.debug || caller->debug, own.numpy_promotion || caller->numpy_promotion,
        own.boundscheck ? own.boundscheck : caller->boundscheck,
        .parallel = own.parallel && get_program_lowering(b)->program->convention == CONVENTION_HOST};
}

static int get_positional_count(CallArguments arguments) { return arguments.count - arguments.keyword_count; }

static CallArguments prepend_argument(Builder *b, Value first, CallArguments arguments) {
    Value *values = NEW_ARRAY(b->arena, Value, arguments.count + 1);
    values[0] = first;
    for (int i = 0; i < arguments.count; i++) values[i + 1] = arguments.values[i];
    return (CallArguments){arguments.count + 1, values, arguments.keyword_count, arguments.keywords};
}

/* ---- Python functions ---- */

const UntypedFunction *get_untyped_function(ProgramLowering *lowering, Object *function_or_code) {
    const UntypedFunction *untyped = map_get(&lowering->untyped_functions, &function_or_code, sizeof(Object *));
    if (untyped) return untyped;
    untyped =
        read_untyped_function(lowering->arena, lowering->resolver,
                              lowering->resolver->get_code(lowering->resolver, lowering->arena, function_or_code));
    map_put(lowering->arena, &lowering->untyped_functions, &function_or_code, sizeof(Object *), untyped);
    return untyped;
}

static void bind_keywords(Builder *b, const CodeInfo *code, CallArguments arguments, Value *bound) {
    for (int k = 0; k < arguments.keyword_count; k++) {
        int index = code->positional_only_count, end = code->argument_count + code->keyword_only_count;
        while (index < end && strcmp(code->parameter_names[index], arguments.keywords[k]) != 0) index++;
        if (index == end)
            throw_type_error(b, "%s() got an unexpected keyword argument '%s'", code->name, arguments.keywords[k]);
        if (bound[index].type)
            throw_type_error(b, "%s() got multiple values for argument '%s'", code->name, arguments.keywords[k]);
        bound[index] = arguments.values[get_positional_count(arguments) + k];
    }
}

static Value get_default_argument(Builder *b, const CallTarget *callee, Value closure, const char *parameter) {
    if (closure.type) return get_closure_default(closure, parameter);
    ObjectResolver *resolver = get_resolver(b);
    Object *object = resolver->get_default_value(resolver, b->arena, callee->function, parameter);
    return object ? lower_object(b, object) : NO_VALUE;
}

Value *bind_parameters(Builder *b, const CallTarget *callee, Value closure, CallArguments arguments, int *out_count) {
    const CodeInfo *code = callee->untyped->code;
    if (code->has_star_keywords)
        throw_unsupported(b, "%s() takes **keywords, which kernels do not support", code->name);
    int named_count = code->argument_count + code->keyword_only_count, given_count = get_positional_count(arguments);
    int extra_count = given_count > code->argument_count ? given_count - code->argument_count : 0;
    if (extra_count && !code->has_star_arguments)
        throw_type_error(b, "too many arguments to %s(): expected %d, got %d", code->name, code->argument_count,
                         given_count);
    Value *bound = NEW_ARRAY(b->arena, Value, named_count + 2);
    for (int i = 0; i < given_count - extra_count; i++) bound[i] = arguments.values[i];
    if (code->has_star_arguments)
        bound[named_count] = make_tuple(b, extra_count, extra_count ? arguments.values + code->argument_count : NULL);
    bind_keywords(b, code, arguments, bound);
    for (int i = 0; i < named_count; i++) {
        if (!bound[i].type) bound[i] = get_default_argument(b, callee, closure, code->parameter_names[i]);
        if (!bound[i].type)
            throw_type_error(b, "%s() is missing its argument '%s'", code->name, code->parameter_names[i]);
    }
    *out_count = named_count + code->has_star_arguments;
    return bound;
}

/* Selects the best of `signatures` for `args`, converts `args` to it, and returns it. */
static const Signature *match_signature(Builder *b, const ConstantInfo *info, const Signature *signatures,
                                        int signature_count, int count, Value *args) {
    const Type **types = NEW_ARRAY(b->arena, const Type *, count);
    for (int i = 0; i < count; i++) types[i] = demote_to_floats(b, args[i]).type;
    LIST(const Signature *) viable = {0};
    LIST(const Type *) candidates = {0};
    for (const Signature *signature = signatures; signature < signatures + signature_count; signature++) {
        if (signature->parameter_count != count) continue;
        PUSH(b->arena, viable, signature);
        for (int i = 0; i < count; i++) PUSH(b->arena, candidates, signature->parameters[i]);
    }
    int best = viable.count ? choose_overload(types, count, candidates.items, viable.count) : -1;
    if (best < 0) {
        Value *declared = NEW_ARRAY(b->arena, Value, signatures->parameter_count);
        for (int i = 0; i < signatures->parameter_count; i++) declared[i] = make_zero(b, signatures->parameters[i]);
        throw_type_error(b, "Invalid use of %s() with arguments (%s)\nIt was declared for (%s)%s.", info->name,
                         describe_values(b, count, args), describe_values(b, signatures->parameter_count, declared),
                         signature_count > 1 ? ", among others" : "");
    }
    for (int i = 0; i < count; i++) {
        args[i] = convert_value(b, args[i], viable.items[best]->parameters[i]);
        args[i].is_strong = true;
    }
    return viable.items[best];
}

/* `result` is that of calling `info` with `args`, which are in the order of the parameters. */
static Value add_custom_derivative(Builder *b, const ConstantInfo *info, int count, const Value *args, Value result) {
    Value derivative = find_derivative_function(b, info);
    if (!derivative.type) return result;
    Value partials = dispatch_call(b, derivative, (CallArguments){count, args});
    return attach_partial_derivatives(b, info->name, result, count, args, partials);
}

static Value call_python(Builder *b, const ConstantInfo *info, CallArguments arguments) {
    CallTarget callee = {info->function, get_untyped_function(get_program_lowering(b), info->function),
                         .options = inherit_options(b, info->options), .inlining = info->inlining};
    int count;
    Value *bound = bind_parameters(b, &callee, NO_VALUE, arguments, &count);
    if (info->signature_count)
        callee.result = match_signature(b, info, info->signatures, info->signature_count, count, bound)->result;
    return add_custom_derivative(b, info, count, bound, call_function(b, &callee, count, bound));
}

/* ---- External functions ---- */

static Function *declare_external(Builder *b, const ConstantInfo *info) {
    ProgramLowering *lowering = get_program_lowering(b);
    Function *function = map_get(&lowering->instance_cache, &info, sizeof(const ConstantInfo *));
    if (function) return function;
    const Signature *signature = &info->external->signature;
    function = NEW(b->arena, Function);
    *function = (Function){info->external->name, b->location, .effects = READS | WRITES | OBSERVABLE | ORDERS_MEMORY,
                           .external = info->external, .id = b->module->functions.count};
    for (int p = 0; p < signature->parameter_count; p++)
        for (int i = 0; i < signature->parameters[p]->component_count; i++) {
            Node *parameter = node_new(b->arena, OP_PARAMETER, signature->parameters[p]->component_types[i], 0, NULL);
            parameter->index = function->parameters.count;
            PUSH(b->arena, function->parameters, parameter);
        }
    for (int i = 0; signature->result && i < signature->result->component_count; i++)
        PUSH(b->arena, function->results, signature->result->component_types[i]);
    function_number(function);
    PUSH(b->arena, b->module->functions, function);
    if (info->external->inline_ptx)
        lowering->program->has_inline_ptx = true;
    else
        PUSH(b->arena, lowering->program->externals, info->object);
    map_put(b->arena, &lowering->instance_cache, &info, sizeof(const ConstantInfo *), function);
    return function;
}

static Value call_external(Builder *b, const ConstantInfo *info, CallArguments arguments) {
    if (arguments.keyword_count) throw_type_error(b, "%s() takes no keyword arguments", info->name);
    Value *args = arena_copy(b->arena, arguments.values, (size_t)arguments.count * sizeof *args);
    const Type *result = match_signature(b, info, &info->external->signature, 1, arguments.count, args)->result;
    Value flattened = make_tuple(b, arguments.count, args);
    Node **components = build_call(b, declare_external(b, info), flattened.type->component_count, flattened.components);
    return add_custom_derivative(b, info, arguments.count, args,
                                 result ? (Value){result, components, .is_strong = true} : NONE_VALUE);
}

/* ---- Builtins and overloads ---- */

static Value take_keyword_argument(CallArguments arguments, const char *name, size_t length, int *taken_count) {
    for (int k = 0; k < arguments.keyword_count; k++)
        if (strlen(arguments.keywords[k]) == length && !memcmp(arguments.keywords[k], name, length)) {
            ++*taken_count;
            return arguments.values[get_positional_count(arguments) + k];
        }
    return NO_VALUE;
}

/* Returns false if `arguments` do not match the parameters of `row`. */
static bool bind_row(Builder *b, const Builtin *row, CallArguments arguments, BuiltinCall *call) {
    if (!row->parameters) return false;
    Value *bound = NEW_ARRAY(b->arena, Value, (size_t)arguments.count + strlen(row->parameters) / 3 + 1);
    int next_index = 0, given_count = get_positional_count(arguments), keywords_taken = 0;
    *call = (BuiltinCall){row, bound};
    for (const char *cursor = row->parameters; *cursor; cursor += strspn(cursor, ", ")) {
        size_t length = strcspn(cursor, ",=");
        bool is_optional = cursor[length] == '=';
        if (*cursor == '*') {
            while (next_index < given_count) bound[call->count++] = arguments.values[next_index++];
        } else {
            Value value = next_index < given_count ? arguments.values[next_index++]
                                                   : take_keyword_argument(arguments, cursor, length, &keywords_taken);
            if (!value.type && !is_optional) return false;
            bound[call->count++] = value;
        }
        cursor += length + is_optional;
    }
    return next_index == given_count && keywords_taken == arguments.keyword_count;
}

static Value try_rows(Builder *b, const char *name, CallArguments arguments) {
    arguments.values = narrow_arguments(b, name, arguments.count, arguments.values);
    for (const BuiltinRows *rows = builtin_find(name); rows; rows = rows->next) {
        BuiltinCall call;
        Value result = bind_row(b, rows->row, arguments, &call) ? rows->row->lower(b, &call) : NO_VALUE;
        if (result.type) return annotate_result(b, name, arguments.count, arguments.values, result);
    }
    return NO_VALUE;
}

typedef struct OverloadSearch {
    Builder *b;
    const ConstantInfo *callee;
    int count;
    const OverloadArgument *arguments;
    Object *implementation;
} OverloadSearch;

static void search_overloads(void *context) {
    OverloadSearch *search = context;
    ObjectResolver *resolver = get_resolver(search->b);
    search->implementation =
        resolver->resolve_overload(resolver, search->b->arena, search->callee, search->count, search->arguments);
}

static Value try_overloads(Builder *b, const ConstantInfo *callee, CallArguments arguments) {
    ObjectResolver *resolver = get_resolver(b);
    if (callee->kind == CONSTANT_BUILTIN && callee->name[0] == '$') return NO_VALUE;
    if (!resolver->resolve_overload(resolver, b->arena, callee, -1, NULL)) return NO_VALUE;
    /* An overload is selected by nominal types, but its implementation receives the exact integers. */
    OverloadArgument *argument_info = NEW_ARRAY(b->arena, OverloadArgument, arguments.count);
    for (int i = 0, k = -get_positional_count(arguments); i < arguments.count; i++, k++)
        argument_info[i] =
            (OverloadArgument){replace_exact_integers(b->arena, arguments.values[i].type),
                               k < 0 ? NULL : arguments.keywords[k], describe_constant(b, arguments.values[i])};
    OverloadSearch search = {b, callee, arguments.count, argument_info};
    LoweringFailure failure = catch_failure(b->arena, search_overloads, &search);
    if (failure.message)
        throw_type_error(b, "No implementation of function %s for arguments (%s)\n%s", callee->name,
                         describe_values(b, arguments.count, arguments.values), failure.message);
    Object *implementation = search.implementation;
    if (!implementation) return NO_VALUE;
    ConstantInfo *function = resolver->describe_object(resolver, b->arena, implementation);
    function->name = callee->name;
    return call_python(b, function, arguments);
}

static Value try_call(Builder *b, const ConstantInfo *callee, CallArguments arguments) {
    Value result = callee->kind == CONSTANT_BUILTIN ? try_special_method(b, callee->name, arguments) : NO_VALUE;
    if (result.type) return result;
    arguments = demote_arguments(b, callee->name, arguments);
    if (callee->kind == CONSTANT_BUILTIN) result = try_rows(b, callee->name, arguments);
    if (!result.type) result = try_overloads(b, callee, arguments);
    if (result.type) return result;
    Value *unwrapped = NEW_ARRAY(b->arena, Value, arguments.count);
    bool is_changed = false;
    for (int i = 0; i < arguments.count; i++) {
        unwrapped[i] = unwrap_value(b, arguments.values[i]);
        is_changed |= unwrapped[i].type != arguments.values[i].type;
    }
    arguments.values = unwrapped;
    return is_changed ? try_call(b, callee, arguments) : NO_VALUE;
}

static const char *get_operator_symbol(const char *name) {
    static const char *const symbols[][2] = {
        {"add", "+"},    {"sub", "-"},     {"mul", "*"},     {"truediv", "/"}, {"floordiv", "//"}, {"mod", "%"},
        {"pow", "**"},   {"lshift", "<<"}, {"rshift", ">>"}, {"and_", "&"},    {"or_", "|"},       {"xor", "^"},
        {"lt", "<"},     {"le", "<="},     {"gt", ">"},      {"ge", ">="},     {"eq", "=="},       {"ne", "!="},
        {"matmul", "@"}, {"and", "&"},     {"or", "|"}};
    if (strncmp(name, "operator.", strlen("operator.")) != 0) return NULL;
    name += strlen("operator.");
    for (int i = 0; i < COUNT_OF(symbols); i++)
        if (!strcmp(name + (name[0] == 'i'), symbols[i][0])) return symbols[i][1];
    return NULL;
}

static _Noreturn void throw_call_error(Builder *b, const ConstantInfo *callee, CallArguments arguments) {
    const Value *args = arguments.values;
    const char *name = callee->name, *symbol = get_operator_symbol(name),
               *argument_types = describe_values(b, arguments.count, args);
    ObjectResolver *resolver = get_resolver(b);
    if (callee->kind != CONSTANT_BUILTIN && !resolver->resolve_overload(resolver, b->arena, callee, -1, NULL))
        throw_type_error(b, "`%s` cannot be called in a kernel%s%s", name, callee->hint ? "\n" : "",
                         callee->hint ? callee->hint : "");
    if (symbol && arguments.count == 2)
        throw_type_error(b, "unsupported operand types for %s: %s and %s", symbol, describe_value(b, args[0]),
                         describe_value(b, args[1]));
    const ConstantInfo *indexed =
        !strcmp(name, "operator.getitem") && arguments.count ? get_constant_info(*args) : NULL;
    if (indexed && indexed->kind == CONSTANT_FUNCTION)
        throw_type_error(b,
                         "compiled code cannot launch the kernel `%s`\n"
                         "Launch it from the host, or call it as a device function: %s(arguments).",
                         indexed->name, indexed->name);
    if (!strcmp(name, "operator.getitem") && arguments.count == 2)
        throw_type_error(b, "cannot index %s with %s", describe_value(b, args[0]), describe_value(b, args[1]));
    if (!strcmp(name, "operator.setitem") && arguments.count == 3)
        throw_type_error(b, "cannot assign to an item of %s", describe_value(b, args[0]));
    if (name[0] == '$' && arguments.count) throw_type_error(b, "this cannot be done with (%s)", argument_types);
    const BuiltinRows *rows = builtin_find(name);
    BuiltinCall call;
    bool has_matching_parameters = !rows;
    for (const BuiltinRows *other = rows; other; other = other->next)
        has_matching_parameters |= bind_row(b, other->row, arguments, &call);
    throw_type_error(b, "No implementation of function %s for arguments (%s)%s", name, argument_types,
                     has_matching_parameters || !rows->row->parameters
                         ? ""
                         : arena_format(b->arena, "\nIt takes (%s).", rows->row->parameters));
}

static Value call_or_throw(Builder *b, const ConstantInfo *callee, CallArguments arguments) {
    Value result = try_call(b, callee, arguments);
    if (!result.type) throw_call_error(b, callee, arguments);
    return result;
}

static Value call_static_object(Builder *b, const ConstantInfo *callee, CallArguments arguments) {
    return call_with_rounded_floats(b, call_or_throw, callee, arguments);
}

Value try_dispatch_builtin(Builder *b, const char *name, int count, const Value *args) {
    return try_call(b, &(ConstantInfo){CONSTANT_BUILTIN, .name = name}, (CallArguments){count, args});
}

Value dispatch_builtin(Builder *b, const char *name, int count, const Value *args) {
    return call_static_object(b, &(ConstantInfo){CONSTANT_BUILTIN, .name = name}, (CallArguments){count, args});
}

/* ---- Classes ---- */

static Value construct_value(Builder *b, Value callee, CallArguments arguments) {
    Value result =
        try_call(b, &(ConstantInfo){CONSTANT_BUILTIN, .name = "$construct"}, prepend_argument(b, callee, arguments));
    if (!result.type)
        throw_type_error(b, "cannot make a %s from (%s)", get_constant_info(callee)->type->name,
                         describe_values(b, arguments.count, arguments.values));
    result.is_strong = true;
    return result;
}

Value dispatch_call(Builder *b, Value callee, CallArguments arguments) {
    if (type_is_struct(callee.type, "$closure")) return call_closure(b, callee, arguments);
    if (type_is_struct(callee.type, "$choice")) return call_choice(b, callee, arguments);
    if (type_is_struct(callee.type, "$method"))
        return dispatch_call(b, get_member(callee, 0), prepend_argument(b, get_member(callee, 1), arguments));
    const ConstantInfo *info = get_constant_info(callee);
    if (!info) {
        if (callee.type->kind == TYPE_OPTIONAL) return dispatch_call(b, unwrap_value(b, callee), arguments);
        Value method = try_class_attribute(b, callee, "__call__");
        if (!method.type) throw_type_error(b, "%s cannot be called", describe_value(b, callee));
        return dispatch_call(b, method, arguments);
    }
    switch (info->kind) {
    case CONSTANT_FUNCTION: return call_python(b, info, arguments);
    case CONSTANT_EXTERNAL: return call_external(b, info, arguments);
    case CONSTANT_CLASS: return construct_instance(b, info, arguments);
    case CONSTANT_TYPE:
    case CONSTANT_ENUM: return construct_value(b, callee, arguments);
    case CONSTANT_EXCEPTION:
        if (arguments.keyword_count) throw_unsupported(b, "an exception in a kernel takes no keyword arguments");
        arguments = prepend_argument(b, callee, arguments);
        return make_struct(b, "$exception", arguments.count, arguments.values);
    default: break;
    }
    if (info->kind != CONSTANT_BUILTIN) return call_static_object(b, info, arguments);
    Value result = try_replace_fields(b, info->name, arguments);
    return result.type ? result : mark_rounded_result(b, info->name, arguments, call_static_object(b, info, arguments));
}

Value dispatch_positional_call(Builder *b, Value callee, int count, const Value *args) {
    return demote_to_floats(b, dispatch_call(b, callee, (CallArguments){count, args}));
}
