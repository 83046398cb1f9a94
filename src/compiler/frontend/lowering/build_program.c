/* Building a program, whose entry is the instance of the requested function for the requested types. */
#include "compiler/frontend/lowering/build_program.h"

#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/constant_parameters.h"
#include "compiler/frontend/lowering/instance.h"
#include "compiler/frontend/lowering/lowering.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/errors.h"

#include <stdlib.h>

typedef struct ProgramJob {
    ProgramLowering lowering;
    const ProgramRequest *request;
} ProgramJob;

/* An argument whose components are known only at launch. */
static Value make_runtime_argument(Builder *b, const Type *type) {
    Value value = {type, NEW_ARRAY(b->arena, Node *, type->component_count)};
    for (int i = 0; i < type->component_count; i++) {
        if (type->component_types[i] == SCALAR_STATIC)
            throw_type_error(b, "an argument of type %s cannot be passed at run time", type->name);
        value.components[i] = node_new(b->arena, OP_PARAMETER, type->component_types[i], 0, NULL);
    }
    return value;
}

/* Takes the static members of an argument from `constant`. The other members of a tuple are passed at launch. */
static Value bind_argument(Builder *b, const Type *type, Object *constant) {
    if (!constant) return make_runtime_argument(b, type);
    if (!type_is_tuple_or_dataclass(type)) return lower_object(b, constant);
    ObjectResolver *resolver = get_resolver(b);
    const ConstantInfo *tuple = resolver->describe_object(resolver, b->arena, constant);
    if (tuple->item_count != type->member_count) throw_type_error(b, "a constant argument is not a %s", type->name);
    Value *items = NEW_ARRAY(b->arena, Value, type->member_count);
    for (int i = 0; i < type->member_count; i++) {
        const TypeMember *member = &type->members[i];
        bool has_static_component = count_runtime_components(member->type) < member->type->component_count;
        items[i] = bind_argument(b, member->type, has_static_component ? tuple->items[i] : NULL);
    }
    return make_instance(b, type, items);
}

static Value *bind_request(ProgramLowering *lowering, const ProgramRequest *request, const CallTarget *callee,
                           int *out_count) {
    /* Lowering defaults and constants needs a calling function, so create a dummy one. */
    Arena *arena = lowering->arena;
    const CodeInfo *code = callee->untyped->code;
    SourceLocation location = {code->file, code->name, code->first_line, -1, -1};
    Function *scratch = NEW(arena, Function);
    FunctionLowering caller = function_lowering_new(lowering, &(FunctionInstance){*callee});
    Builder *b = &caller.context.builder;
    *b = (Builder){arena, lowering->module, scratch, block_new(arena, scratch), .location = &location};
    const Signature *signature = &request->signature;
    Value *arguments = NEW_ARRAY(arena, Value, signature->parameter_count);
    for (int i = 0; i < signature->parameter_count; i++) {
        Object *constant = request->constants ? request->constants[i] : NULL;
        arguments[i] = bind_argument(b, signature->parameters[i], constant);
        if (signature->parameters[i] != type_static) arguments[i].is_strong = !request->is_python_number[i];
    }
    CallArguments call = {signature->parameter_count, arguments};
    int extra_count = call.count - code->argument_count;
    if (!code->has_star_arguments && extra_count > 0 && extra_count <= code->keyword_only_count) {
        call.keyword_count = extra_count;
        call.keywords = code->parameter_names + code->argument_count;
    }
    Value *parameters = bind_parameters(b, callee, NO_VALUE, call, out_count);
    check_constant_arguments(b, callee, *out_count, parameters);
    if (scratch->blocks.items[0]->first)
        throw_unsupported(b, "a default or constant argument must be the same in every thread");
    return parameters;
}

static void describe_program(Program *program, const ProgramRequest *request, const FunctionInstance *entry) {
    Arena *arena = &program->arena;
    const CodeInfo *code = entry->callee.untyped->code;
    int count = request->signature.parameter_count;
    const char **names = NEW_ARRAY(arena, const char *, count);
    const char *star_name =
        code->has_star_arguments ? code->parameter_names[code->argument_count + code->keyword_only_count] : "";
    for (int i = 0; i < count; i++)
        names[i] = i < code->argument_count || !code->has_star_arguments
                       ? code->parameter_names[i]
                       : arena_format(arena, "%s[%d]", star_name, i - code->argument_count);
    program->name = code->name;
    program->parameter_names = names;
    program->signature =
        (Signature){entry->result.type, count,
                    arena_copy(arena, request->signature.parameters, (size_t)count * sizeof(const Type *))};
    program->options = request->options;
    program->component_count = entry->function->parameters.count;
}

static bool is_kernel(const ProgramRequest *request) {
    return request->convention == CONVENTION_KERNEL || request->convention == CONVENTION_NUMBA_KERNEL;
}

static void check_result(ProgramLowering *lowering, const ProgramRequest *request, const FunctionInstance *entry) {
    const Type *result = entry->result.type;
    if (is_kernel(request) ? result == type_none : entry->function->results.count == result->component_count) return;
    const char *location =
        format_location(lowering->arena, lowering->resolver, "File", entry->function->location, false);
    if (!is_kernel(request))
        arena_throw(lowering->arena, status_new(KL_TYPING_ERROR, "a %s cannot be returned%s", result->name, location));
    arena_throw(lowering->arena, status_new(KL_TYPING_ERROR,
                                            "CUDA kernel must have void return type, but this one returns %s%s\n"
                                            "Write the result to an array that is passed in.",
                                            result->name, location));
}

/* After *args, parameters and arguments no longer have the same indices. */
static uint64_t get_required_arguments(const CodeInfo *code, LoweringFailure failure) {
    return failure.required_constants & (code->has_star_arguments ? get_parameter_bit(code->argument_count) - 1 : ~0UL);
}

static bool has_tile_operation(const Module *module) {
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (has_trait(node, TRAIT_TILE)) return true;
    return false;
}

static void lower_program(void *context) {
    ProgramJob *job = context;
    ProgramLowering *lowering = &job->lowering;
    const ProgramRequest *request = job->request;
    lowering->module = NEW(lowering->arena, Module);
    lowering->module->arena = lowering->arena;
    CallTarget callee = {request->function, get_untyped_function(lowering, request->function),
                         .options = request->options, .is_entry = true};
    lowering->program->convention = request->convention;
    lowering->is_differentiated = request->is_differentiated;
    callee.options.parallel &= request->convention == CONVENTION_HOST;
    if (!is_kernel(request)) callee.result = request->signature.result;
    int count;
    const Value *arguments = bind_request(lowering, request, &callee, &count);
    const FunctionInstance *entry = instantiate_function(lowering, &callee, count, arguments, true);
    if (entry->failure.code)
        arena_throw(lowering->arena,
                    status_with_detail(status_new(entry->failure.code, "%s", entry->failure.message),
                                       (int64_t)get_required_arguments(callee.untyped->code, entry->failure)));
    check_result(lowering, request, entry);
    describe_program(lowering->program, request, entry);
    lowering->program->module = module_copy(lowering->arena, lowering->module, entry->function);
    lowering->program->uses_tiles = has_tile_operation(lowering->program->module);
}

kl_status build_program(ObjectResolver *resolver, const ProgramRequest *request, Program **out_program) {
    *out_program = NULL;
    Program *program = calloc(1, sizeof *program);
    if (!program) return status_no_memory();
    ProgramJob job = {{&program->arena, resolver, program}, request};
    kl_status status = arena_try(&program->arena, lower_program, &job);
    if (status)
        program_free(program);
    else
        *out_program = program;
    return status;
}

void program_free(Program *program) {
    if (!program) return;
    arena_free(&program->arena);
    free(program);
}
