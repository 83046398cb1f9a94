#include "compiler/backward_program.h"

#include "compiler/frontend/values/errors.h"
#include "compiler/pass_manager.h"

typedef struct BackwardJob {
    Program *program;
    ObjectResolver *resolver;
    const Signature *signature;
    const Gradient *gradient;
    const char *const *gradient_names;
} BackwardJob;

static bool is_float_array(const Type *type) {
    return type->kind == TYPE_ARRAY && type->element->kind == TYPE_FLOAT && type->element->size > 1;
}

/* NULL if `gradient_type` suits the argument. */
static const char *find_type_mismatch(Arena *arena, const char *name, const Type *type, const char *gradient_name,
                                      const Type *gradient_type, bool is_input) {
    if (!is_float_array(type) && (!is_input || type->kind != TYPE_FLOAT))
        return arena_format(arena, "the %s `%s` must be an array of floats of 16 to 64 bits%s, not %s",
                            is_input ? "input" : "output", name, is_input ? " or a float" : "",
                            type == type_static ? "a compile-time constant" : type->name);
    if (!is_float_array(gradient_type) || gradient_type->is_unaligned)
        return arena_format(arena, "`%s` must be an aligned array of floats of 16 to 64 bits, not %s", gradient_name,
                            gradient_type->name);
    if (type->kind == TYPE_ARRAY && (gradient_type->element != type->element || gradient_type->ndim != type->ndim))
        return arena_format(arena, "`%s` must have the dtype and the dimensions of `%s`, which is %s, not %s",
                            gradient_name, name, type->name, gradient_type->name);
    return is_input && gradient_type->is_readonly ? arena_format(arena, "`%s` is read-only", gradient_name) : NULL;
}

static void add_gradient_parameters(const BackwardJob *job) {
    Program *program = job->program;
    Arena *arena = &program->arena;
    Function *entry = get_entry_function(program->module);
    int first_index = program->signature.parameter_count, count = job->signature->parameter_count;
    const Type *const *types = arena_copy(arena, job->signature->parameters, (size_t)count * sizeof(const Type *));
    const char **names = NEW_ARRAY(arena, const char *, count);
    for (int i = 0; i < count; i++)
        names[i] =
            i < first_index ? program->parameter_names[i] : arena_strdup(arena, job->gradient_names[i - first_index]);
    for (int i = first_index; i < count; i++) {
        int argument = job->gradient->arguments[i - first_index];
        const char *mismatch = find_type_mismatch(arena, names[argument], types[argument], names[i], types[i],
                                                  i - first_index < job->gradient->input_count);
        if (mismatch) arena_throw(arena, status_new(KL_TYPING_ERROR, "in %s, %s", program->name, mismatch));
        for (int k = 0; k < types[i]->component_count; k++) {
            Node *parameter = node_new(arena, OP_PARAMETER, types[i]->component_types[k], 0, NULL);
            parameter->index = entry->parameters.count;
            if (!k) parameter->name = names[i];
            PUSH(arena, entry->parameters, parameter);
        }
    }
    function_number(entry);
    program->parameter_names = names;
    program->signature = (Signature){program->signature.result, count, types};
    program->component_count = entry->parameters.count;
}

static void derive_backward_program(void *context) {
    const BackwardJob *job = context;
    Program *program = job->program;
    Arena *arena = &program->arena;
    if (program->uses_tiles) {
        const SourceLocation *location = get_entry_function(program->module)->location;
        arena_throw(arena, status_new(KL_UNSUPPORTED, "cuda.grad cannot differentiate a kernel that uses tiles%s",
                                      format_location(arena, job->resolver, "File", location, false)));
    }
    program->name = arena_format(arena, "%s_backward", program->name);
    add_gradient_parameters(job);
    Gradient *gradient = program->gradient = arena_copy(arena, job->gradient, sizeof *gradient);
    gradient->arguments = arena_copy(arena, gradient->arguments,
                                     sizeof(int) * ((size_t)gradient->input_count + (size_t)gradient->output_count));
    gradient->resolver = job->resolver;
    gradient->format_location = format_location;
    Specialisation unused = {0};
    PassContext p = {arena, program->module, program, &(Target){.optimise = true}, .specialisation = &unused};
    run_pipeline(&p, get_gradient_pipeline());
    gradient->resolver = NULL;
    get_entry_function(p.module)->name = program->name;
    program->module = module_copy(arena, p.module, get_entry_function(p.module));
    /* The products are fused already, as in the forward kernel. Fusing more would change what the branches decide. */
    program->options.disables_fma = true;
}

kl_status build_backward_program(ObjectResolver *resolver, const ProgramRequest *request, const Gradient *gradient,
                                 const char *const *gradient_names, Program **out_program) {
    ProgramRequest forward_request = *request;
    forward_request.signature.parameter_count -= gradient->input_count + gradient->output_count;
    forward_request.is_differentiated = true;
    TRY(build_program(resolver, &forward_request, out_program));
    BackwardJob job = {*out_program, resolver, &request->signature, gradient, gradient_names};
    kl_status status = arena_try(&job.program->arena, derive_backward_program, &job);
    if (!status) return NULL;
    program_free(job.program);
    *out_program = NULL;
    return status;
}
