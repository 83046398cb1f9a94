/* A typed program: the output of the front end. It is immutable, and refers to Python objects only opaquely. */
#pragma once

#include "compiler/program/constant_info.h"

typedef struct Capture { /* A global or closure array that a kernel uses, whose address is known only at launch. */
    Object *object;
    const Type *type;
    const ConstantInfo *constant_info; /* A device array; or host data over 4 KiB, which is uploaded once. */
} Capture;

typedef struct TypeAnnotation { /* For inspect_types: a variable of the entry function was assigned this type. */
    int line;
    const char *name;
    const Type *type;
} TypeAnnotation;

typedef struct Program {
    Arena arena;
    const char *name;
    Signature signature;
    const char *const *parameter_names;
    CallingConvention convention;
    FunctionOptions options;
    /* The entry function's parameters and results are the components of its arguments and its result, in order. */
    Module *module;
    int component_count;
    LIST(Capture) captures;   /* At launch, their addresses follow the components of the arguments. */
    LIST(Object *) externals; /* The external functions that it calls, which may have code to link. */
    bool has_inline_ptx;
    LIST(TypeAnnotation) annotations;
    LIST(const SourceLocation *) widenings; /* Where arithmetic widened float32 to float64. */
    /* The dtype of an array expression depends on whether a run-time scalar is a Python number or a NumPy scalar. */
    bool distinguishes_numpy_scalars;
    struct Gradient *gradient; /* NULL unless this is a backward kernel: see gradient.h. */
    bool uses_tiles;           /* Then each specialisation is for one block size, so there is no generic one. */
} Program;

/* The indices of a backward kernel's CAPTURE nodes that follow `captures`. Its launch plan gives their values. */
enum { CAPTURE_WORKSPACE, CAPTURE_STAGE, PLAN_CAPTURE_COUNT };

static inline int count_capture_nodes(const Program *program) {
    return program->captures.count + (program->gradient ? PLAN_CAPTURE_COUNT : 0);
}
