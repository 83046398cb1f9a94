#include "compiler/pass_manager.h"

#include "compiler/ir/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const Pass *find_pass(const char *name) {
    const Pass *pipelines[] = {get_pipeline(&(Target){.cpu = false}), get_pipeline(&(Target){.cpu = true}),
                               get_gradient_pipeline()};
    for (int i = 0; i < COUNT_OF(pipelines); i++)
        for (const Pass *pass = pipelines[i]; pass->name; pass++)
            if (!strcmp(pass->name, name)) return pass;
    return NULL;
}

void run_pass(PassContext *p, const Pass *pass) {
    if (pass->run_on_module) pass->run_on_module(p);
    EACH (function, p->module->functions)
        if (pass->run_on_function && !function->external) pass->run_on_function(p, function);
}

static bool is_enabled(const PassContext *p, const Pass *pass) {
    if (pass->excludes_tiles && p->program->uses_tiles) return false;
    switch (pass->condition) {
    case IF_USING_TILES: return p->program->uses_tiles;
    case IF_OPTIMISING: return p->target->optimise;
    case IF_SPECIALISING: return p->given;
    case IF_KERNEL: return !is_host_function(p);
    case IF_HOST_FUNCTION: return is_host_function(p);
    case IF_CHECKING_RACES: return p->target->check_races && !is_host_function(p);
    case IF_FOREIGN_CALLER: return p->program->convention != CONVENTION_KERNEL;
    case IF_TESTING_GPU_PASSES: return p->target->tests_gpu_passes && p->given;
    case UNLESS_TESTING_GPU_PASSES: return !p->target->tests_gpu_passes;
    default: return true;
    }
}

/* The value of KERNLET_DUMP_IR, or NULL. */
static const char *get_dumped_pass_name(Arena *arena) {
    const char *name = getenv("KERNLET_DUMP_IR");
    if (!name || !*name) return NULL;
    if (strcmp(name, "all") != 0 && !find_pass(name))
        arena_throw(arena, status_new(KL_INVALID_ARGUMENT,
                                      "KERNLET_DUMP_IR is '%s', which is neither 'all' nor the name of a pass", name));
    return name;
}

void run_pipeline(PassContext *p, const Pass *pipeline) {
    const char *dumped_name = get_dumped_pass_name(p->arena);
    for (const Pass *pass = pipeline; pass->name; pass++) {
        if (!is_enabled(p, pass)) continue;
        run_pass(p, pass);
        if (dumped_name && (!strcmp(dumped_name, "all") || !strcmp(dumped_name, pass->name)))
            fprintf(stderr, "; %s after %s\n%s\n", p->program->name, pass->name, print_ir(p->arena, p->module));
    }
}
