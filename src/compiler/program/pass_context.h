/* The state that the passes of one compilation share. */
#pragma once

#include "compiler/ir/builder.h"
#include "compiler/program/memory_access_info.h"
#include "compiler/program/program.h"
#include "compiler/program/specialisation.h"
#include "compiler/program/target.h"

/* A pass may assume, and must preserve, that each function is clean: its operands are resolved, its blocks are in
 * reverse postorder with dominators, and its nodes are numbered. clean_up_function and simplify_function restore that.
 * The `scratch` members belong to the pass that is running. */
typedef struct PassContext {
    Arena *arena;
    Module *module; /* A copy of the program's module. */
    const Program *program;
    const Target *target;
    const Assumptions *given;       /* What the code may assume. NULL for the generic specialisation. */
    Assumptions *assumptions;       /* The subset of `given` that the code relies on so far. */
    MemoryAccessInfo access_info;   /* Set by analyse_memory_accesses. */
    Specialisation *specialisation; /* The output. */
    struct CpuPlan *cpu_plan;       /* Set by the CPU's passes. */
} PassContext;

/* New nodes go before `node`, and take its source location and its fastmath flag. */
static inline Builder create_builder_before(PassContext *p, Function *function, Node *node) {
    return (Builder){p->arena, p->module, function, node->block, node, node->location, node->flags & NODE_FAST};
}

static inline bool is_host_function(const PassContext *p) { return p->program->convention == CONVENTION_HOST; }
