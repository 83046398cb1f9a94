#include "compiler/compiler.h"

#include "compiler/codegen/module.h"
#include "compiler/pass_manager.h"

#include <stdlib.h>

static void run_compilation(void *context) {
    PassContext *p = context;
    const Program *program = p->program;
    if (p->target->cpu && program->convention != CONVENTION_KERNEL && program->convention != CONVENTION_HOST)
        arena_throw(p->arena,
                    status_new(KL_UNSUPPORTED, "%s: that calling convention is only for a GPU", program->name));
    p->module = module_copy(p->arena, program->module, get_entry_function(program->module));
    run_pipeline(p, get_pipeline(p->target));
    print_c_source(p);
}

kl_status compile_program(const Program *program, const Target *target, const Assumptions *assumptions,
                          Specialisation **out_specialisation) {
    *out_specialisation = NULL;
    Specialisation *specialisation = calloc(1, sizeof *specialisation);
    if (!specialisation) return status_no_memory();
    PassContext context = {&specialisation->arena, .program = program, .target = target,
                           .given = target->optimise ? assumptions : NULL, .specialisation = specialisation};
    kl_status status = arena_try(context.arena, run_compilation, &context);
    if (status)
        specialisation_free(specialisation);
    else
        *out_specialisation = specialisation;
    return status;
}
