#include "compiler/frontend/lowering/instance.h"

#include "base/text.h"
#include "compiler/frontend/lowering/constant_parameters.h"
#include "compiler/frontend/lowering/control_flow.h"
#include "compiler/frontend/lowering/merge.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/extended_integers.h"
#include "compiler/frontend/values/rounded_floats.h"
#include "compiler/frontend/values/tiles.h"

enum { MAX_CALL_DEPTH = 200 };

/* Returns `value` with NULL for each component that is passed at run time. Static components and constant strings are
 * kept, and with `keeps_constants` so are all other interned nodes. */
static Value make_pattern(Arena *arena, Value value, bool keeps_constants) {
    Value pattern = {value.type, NEW_ARRAY(arena, Node *, value.type->component_count), value.is_strong};
    for (int i = 0; i < value.type->component_count; i++) {
        Node *component = value.components[i];
        bool is_string = component->op == OP_DATA && component->data->alignment == 1;
        if (component->type == SCALAR_STATIC || is_string || (keeps_constants && node_is_interned(component)))
            pattern.components[i] = component;
    }
    return pattern;
}

/* ---- One attempt at lowering the function ---- */

static Value make_parameter(FunctionLowering *f, Value pattern) {
    Builder *b = &f->context.builder;
    Value value = value_new(b, pattern.type, pattern.type->component_count, pattern.components);
    value.is_strong = pattern.is_strong;
    if (contains_tile(value.type)) mark_tile_use(b);
    for (int i = 0; i < value.type->component_count; i++) {
        if (value.components[i]) continue;
        value.components[i] = node_new(b->arena, OP_PARAMETER, value.type->component_types[i], 0, NULL);
        value.components[i]->index = b->function->parameters.count;
        PUSH(b->arena, b->function->parameters, value.components[i]);
    }
    return value;
}

static void begin_attempt(FunctionLowering *f) {
    FunctionInstance *instance = f->instance;
    Arena *arena = f->parent->arena;
    Function *function = instance->function;
    function->parameters.count = function->blocks.count = 0;
    f->context.builder = (Builder){arena,
                                   f->parent->module,
                                   function,
                                   block_new(arena, function),
                                   .location = function->location,
                                   .flags = instance->callee.options.fastmath ? NODE_FAST : 0};
    f->returns.count = 0;
    f->failure = (LoweringFailure){0};
    f->warning = NULL;
    f->needs_retry = false;
    if (instance->callee.is_entry) f->parent->program->annotations.count = 0;
    Value *parameters = NEW_ARRAY(arena, Value, instance->parameter_count);
    for (int i = 0; i < instance->parameter_count; i++) parameters[i] = make_parameter(f, instance->parameters[i]);
    f->parameters = parameters;
}

static void set_result(FunctionLowering *f, Value result) {
    Function *function = f->instance->function;
    f->instance->result = result;
    function->results.count = 0;
    for (int i = 0; i < result.type->component_count; i++)
        if (result.type->component_types[i] != SCALAR_STATIC)
            PUSH(f->parent->arena, function->results, result.type->component_types[i]);
}

/* Foreign code receives machine types, so each exact integer takes the one that is known to hold it, if any. */
static Value use_machine_types(Builder *b, Value value) {
    if (type_is_exact_integer(value.type)) return make_zero(b, choose_machine_type(value));
    if (value.type->kind != TYPE_TUPLE || value.type->tag) return value;
    Value *members = NEW_ARRAY(b->arena, Value, value.type->member_count);
    for (int i = 0; i < value.type->member_count; i++) members[i] = use_machine_types(b, get_member(value, i));
    return make_tuple(b, value.type->member_count, members);
}

/* Widens the result type to hold the value of every return. */
static void merge_returns(void *context) {
    FunctionLowering *f = context;
    FunctionInstance *instance = f->instance;
    if (instance->callee.result || !f->returns.count) return;
    Value merged = instance->is_recursive && instance->result.type ? instance->result : (Value){type_undefined};
    const Type *previous_type = merged.type;
    bool is_changed = false,
         is_foreign = instance->callee.is_entry && f->parent->program->convention != CONVENTION_HOST;
    EACH (edge, f->returns) {
        f->context.builder.location = edge.location;
        Value value =
            instance->callee.is_entry ? demote_to_floats(&f->context.builder, edge.values[0]) : edge.values[0];
        if (is_foreign) value = use_machine_types(&f->context.builder, value);
        is_changed |= widen_value(&f->context.builder, &merged, value, "the result");
    }
    if (is_foreign && replace_exact_integers(f->parent->arena, merged.type) != merged.type) {
        merged = make_zero(&f->context.builder, replace_exact_integers(f->parent->arena, merged.type));
        is_changed = merged.type != previous_type;
    }
    set_result(f, merged);
    f->needs_retry |= instance->is_recursive && is_changed;
}

static void add_returns(FunctionLowering *f) {
    Builder *b = &f->context.builder;
    Value result = f->instance->result;
    Node **constants = NULL;
    EACH (edge, f->returns) {
        b->block = edge.from;
        b->location = edge.location;
        Value value = convert_value(b, edge.values[0], result.type);
        Node *node = build_node(b, OP_RETURN, SCALAR_VOID, b->function->results.count, NULL);
        if (!constants) constants = make_pattern(b->arena, value, true).components;
        for (int i = 0, operand_index = 0; i < result.type->component_count; i++) {
            if (result.type->component_types[i] != SCALAR_STATIC) node->args[operand_index++] = value.components[i];
            if (constants[i] != value.components[i]) constants[i] = NULL;
        }
    }
    for (int i = 0; constants && i < result.type->component_count; i++)
        if (result.type->component_types[i] != SCALAR_STATIC) result.components[i] = constants[i];
}

static void lower_instance(void *context) {
    FunctionLowering *f = context;
    FunctionInstance *instance = f->instance;
    Arena *arena = f->parent->arena;
    int first_callee = f->parent->instances.count;
    const Type *declared = instance->callee.result;
    if (declared)
        set_result(f, (Value){declared, NEW_ARRAY(arena, Node *, declared->component_count), .is_strong = true});
    do {
        /* Callees may have been typed with this function's old result. */
        for (; instance->is_recursive && first_callee < f->parent->instances.count; first_callee++)
            f->parent->instances.items[first_callee]->is_stale = true;
        begin_attempt(f);
        lower_blocks(f);
        LoweringFailure failure = catch_failure(arena, merge_returns, f);
        if (!f->failure.code) f->failure = failure;
    } while (f->needs_retry);

    /* A path that awaits a caller's result type is lowered again when that caller is. */
    if (f->failure.code && !(f->failure.awaits_result_type && f->returns.count)) {
        f->failure.awaits_result_type &= !instance->is_recursive;
        throw_failure(arena, f->failure);
    }
    if (f->warning) f->parent->resolver->warn_unassigned(f->parent->resolver, arena, f->warning);
    if (!instance->result.type) set_result(f, NONE_VALUE);
    add_returns(f);
    cfg_order(arena, instance->function);
    function_number(instance->function);
}

/* ---- Finding and calling instances ---- */

static Text make_instance_key(Arena *arena, const CallTarget *callee, int count, const Value *patterns) {
    Text key = {arena};
    const FunctionOptions *options = &callee->options;
    const void *identity[] = {callee->function, callee->untyped, callee->result};
    char flags[] = {options->fastmath,      options->debug,   options->numpy_promotion, (char)options->boundscheck,
                    (char)callee->inlining, callee->is_entry, options->parallel};
    text_add_bytes(&key, identity, sizeof identity);
    text_add_bytes(&key, flags, sizeof flags);
    for (const Value *pattern = patterns; pattern < patterns + count; pattern++) {
        text_add_bytes(&key, &pattern->type, sizeof(const Type *));
        text_add_bytes(&key, pattern->components, (size_t)pattern->type->component_count * sizeof(Node *));
        if (pattern->type->kind != TYPE_ARRAY) text_add_bytes(&key, &pattern->is_strong, sizeof pattern->is_strong);
    }
    return key;
}

static Function *create_function(ProgramLowering *lowering, const CallTarget *callee) {
    const CodeInfo *code = callee->untyped->code;
    SourceLocation location = {code->file, code->name, code->first_line, -1, -1};
    Function *function = NEW(lowering->arena, Function);
    *function = (Function){code->name, arena_copy(lowering->arena, &location, sizeof location),
                           .inlining = callee->inlining, .id = lowering->module->functions.count};
    PUSH(lowering->arena, lowering->module->functions, function);
    return function;
}

FunctionInstance *instantiate_function(ProgramLowering *lowering, const CallTarget *callee, int count,
                                       const Value *arguments, bool specialise_constants) {
    Arena *arena = lowering->arena;
    Value *patterns = NEW_ARRAY(arena, Value, count);
    uint64_t constant_parameters = callee->untyped->code->constant_parameters;
    for (int i = 0; i < count; i++)
        patterns[i] =
            make_pattern(arena, arguments[i], specialise_constants || (constant_parameters & get_parameter_bit(i)));
    Text key = make_instance_key(arena, callee, count, patterns);
    FunctionInstance *instance = map_get(&lowering->instance_cache, key.bytes, key.length);
    if (instance && !instance->is_stale) return instance;

    instance = NEW(arena, FunctionInstance);
    *instance = (FunctionInstance){*callee, count, patterns, .function = create_function(lowering, callee),
                                   .is_in_progress = true};
    map_put(arena, &lowering->instance_cache, key.bytes, key.length, instance);
    PUSH(arena, lowering->instances, instance);
    FunctionLowering f = function_lowering_new(lowering, instance);
    lowering->call_depth++;
    instance->failure = catch_failure(arena, lower_instance, &f);
    lowering->call_depth--;
    instance->is_in_progress = false;
    instance->prefers_constants = f.context.prefers_constants;
    return instance;
}

static _Noreturn void throw_callee_failure(Builder *b, LoweringFailure failure, int count, const Value *arguments) {
    enum { MAX_TRACEBACK_DEPTH = 8 };
    ProgramLowering *lowering = get_program_lowering(b);
    LIST(Value) required_arguments = {0};
    for (int i = 0; i < count; i++)
        if (failure.required_constants & get_parameter_bit(i)) PUSH(b->arena, required_arguments, arguments[i]);
    if (required_arguments.count)
        failure.required_constants =
            find_source_parameters(b, make_tuple(b, required_arguments.count, required_arguments.items));
    if (lowering->call_depth <= MAX_TRACEBACK_DEPTH)
        failure.message = arena_format(b->arena, "%s%s", failure.message,
                                       format_location(b->arena, get_resolver(b), "called from", b->location, false));
    throw_failure(b->arena, failure);
}

static _Noreturn void throw_awaiting_result(Builder *b, const FunctionInstance *instance) {
    const char *message = arena_format(
        b->arena,
        "cannot type infer runaway recursion: %s() calls itself on every path%s\nGive it a base case, or a signature.",
        instance->function->name, format_location(b->arena, get_resolver(b), "File", b->location, true));
    throw_failure(b->arena, (LoweringFailure){KL_TYPING_ERROR, message, .awaits_result_type = true});
}

Value call_function(Builder *b, const CallTarget *callee, int count, const Value *arguments) {
    ProgramLowering *lowering = get_program_lowering(b);
    if (lowering->call_depth >= MAX_CALL_DEPTH)
        throw_unsupported(b, "device functions may call each other at most %d deep", MAX_CALL_DEPTH);
    check_constant_arguments(b, callee, count, arguments);
    /* A generator expression is part of its caller's body, so it sees the same constants. */
    FunctionInstance *instance =
        instantiate_function(lowering, callee, count, arguments, callee->untyped->is_generator_expression);
    /* Specialising for constant arguments may supply a constant shape, or prune the branch that fails to type. */
    /* A property of a constant struct is a constant too. */
    bool is_constant_property = count == 1 && type_is_class_instance(arguments->type) && is_constant_value(*arguments);
    bool needs_constants = instance->failure.code ? !instance->failure.awaits_result_type
                                                  : instance->prefers_constants || is_constant_property;
    if (needs_constants && !instance->is_recursive && !instance->is_in_progress)
        instance = instantiate_function(lowering, callee, count, arguments, true);
    if (instance->failure.code) throw_callee_failure(b, instance->failure, count, arguments);
    get_lowering_context(b)->prefers_constants |= instance->prefers_constants;
    instance->is_recursive |= instance->is_in_progress;
    if (!instance->result.type) throw_awaiting_result(b, instance);

    LIST(Node *) operands = {0};
    for (int p = 0; p < count; p++)
        for (int i = 0; i < arguments[p].type->component_count; i++)
            if (!instance->parameters[p].components[i]) PUSH(b->arena, operands, arguments[p].components[i]);
    Node **returned = build_call(b, instance->function, operands.count, operands.items);
    Value result = instance->result;
    result.components = arena_copy(b->arena, result.components, (size_t)result.type->component_count * sizeof(Node *));
    for (int i = 0; i < result.type->component_count; i++) {
        if (result.type->component_types[i] == SCALAR_STATIC) continue;
        if (!result.components[i]) result.components[i] = *returned;
        returned++;
    }
    return result;
}
