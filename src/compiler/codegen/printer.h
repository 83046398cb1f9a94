/* The state of the C printer. One printer serves both targets, which differ in their preludes and entry points. */
#pragma once

#include "base/text.h"
#include "compiler/codegen/literals.h"
#include "compiler/program/pass_context.h"
#include "compiler/targets/cpu/plan.h"

/* A value that only the entry point can obtain, such as a capture's address, or on the CPU the thread's index. It has
 * the same name everywhere, and each function that needs it takes it as an extra parameter. */
typedef struct ImplicitParameter {
    const char *type, *name;
    const char
        *initialiser;  /* In the entry point; NULL if it is a parameter there, or a variable of the thread loop. */
    int capture_index; /* -1 if it is not a capture. */
} ImplicitParameter;

typedef struct CFunction { /* How a function is declared in C. It is the function's `scratch`. */
    Function *function;
    const char *name;
    bool *uses_parameter; /* By parameter index. Unused parameters are omitted. */
    bool *uses_implicit;  /* By index in CPrinter.implicit_parameters. */
    bool may_raise, is_called;
    /* It returns whether its thread has exited. It then passes its results through pointers, as does a function that
     * has several. */
    bool returns_exit_flag;
} CFunction;

typedef struct CPrinter {
    Arena *arena;
    const Program *program;
    const Target *target;
    Module *module;
    Specialisation *specialisation;
    MemoryAccessInfo access_info;
    const CpuPlan *cpu_plan; /* NULL for the GPU. */
    NameScope file_scope;
    LIST(ImplicitParameter) implicit_parameters;
    size_t constant_size;         /* The bytes of GPU constant memory used so far. */
    size_t relocated_shared_size; /* Of the shared arrays, if they are in the GPU's dynamic shared memory. */
    Text declarations, out;       /* `declarations` precedes `out` in the source. */
} CPrinter;

static inline CFunction *get_c_function(const Function *function) { return function->scratch; }
/* Whether its result is the C function's return value. */
static inline bool returns_directly(const CFunction *c_function) {
    return c_function->function->results.count == 1 && !c_function->returns_exit_flag;
}
/* Appends an item to a comma-separated list. */
void append_list_item(Text *list, const char *format, ...) PRINTF(2, 3);
