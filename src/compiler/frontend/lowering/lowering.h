/* The state of lowering, which turns a Python function and the types of its arguments into typed IR.
 *
 * Lowering is an abstract interpretation of the function's untyped SSA: each node gets a Value, which is a type and the
 * IR that computes it. Type inference and lowering are thus one step, in which constants are folded and dead branches
 * are pruned. If the type assumed for a loop variable or for a recursive call proves too narrow, that loop or function
 * is lowered again. */
#pragma once

#include "compiler/frontend/bytecode/untyped_function.h"
#include "compiler/frontend/lowering/failure.h"
#include "compiler/frontend/values/context.h"
#include "compiler/program/program.h"

typedef struct FunctionInstance FunctionInstance;

typedef struct ProgramLowering { /* The state of one call of build_program. */
    Arena *arena;
    ObjectResolver *resolver;
    Program *program;
    Module *module;
    Map object_values;      /* From a Python object to its Value. */
    Map constant_instances; /* From the Value of a constant dataclass to its Python object. */
    Map name_lookups;       /* From a global or an attribute to its Python object. */
    Map statics;            /* See LoweringContext. */
    Map untyped_functions;  /* From a Python function or code object to its UntypedFunction. */
    Map instance_cache;     /* From a callee and signature to its instance; from an external to its Function. */
    Map widening_lines;     /* The lines that are already in `program->widenings`. */
    LIST(FunctionInstance *) instances; /* In order of creation. */
    Map derivative_functions;           /* The Python functions that have been called as a cuda.derivative. */
    int call_depth;
    bool is_differentiated; /* As in ProgramRequest. */
} ProgramLowering;

typedef struct CallTarget {
    Object *function; /* Supplies the globals. For an inner function, this is the outermost enclosing function. */
    const UntypedFunction *untyped;
    /* NULL unless it is an inner function, which takes its own closure as a last parameter. */
    const ConstantInfo *inner;
    FunctionOptions options;
    Inlining inlining;
    const Type *result; /* NULL unless it is declared. */
    bool is_entry;
} CallTarget;

typedef struct CallArguments {
    int count;
    const Value *values;
    int keyword_count; /* The last `keyword_count` values are passed by keyword. */
    const char *const *keywords;
} CallArguments;

/* A function lowered for one signature. A component of `parameters` or `result` is NULL if it is passed at run time,
 * and otherwise is the interned node that it always equals. */
struct FunctionInstance {
    CallTarget callee;
    int parameter_count;
    const Value *parameters;
    Value result; /* NO_VALUE until some path has returned. */
    Function *function;
    LoweringFailure failure;
    bool is_in_progress, is_recursive;
    bool prefers_constants; /* See LoweringContext. */
    bool is_stale;          /* It may have been typed with a recursive caller's outdated result type. */
};

typedef struct PendingEdge { /* A control-flow edge into a block, or a return. */
    Block *from;             /* Has no terminator yet, so that conversions can be appended. */
    Value *values;           /* One for each phi of the target, or the one result. */
    const SourceLocation *location;
} PendingEdge;

typedef struct FunctionLowering { /* The state of lowering one instance, which may take several attempts. */
    LoweringContext context;      /* Must be first: see get_function_lowering. */
    ProgramLowering *parent;
    FunctionInstance *instance;
    const UntypedFunction *untyped;
    const Value *parameters;
    Value *values;    /* Indexed by untyped node id. */
    const Node *node; /* The untyped node being lowered. */
    LIST(PendingEdge) returns;
    LoweringFailure failure; /* The first of this attempt. */
    const char *warning;     /* The first use, in this attempt, of a variable that no path assigns. */
    bool needs_retry;        /* This attempt assumed too narrow a result type for a recursive call. */

    /* For control_flow.c. */
    struct UntypedBlockState *block_states;        /* Indexed by untyped block id. */
    LIST(struct UntypedBlockState *) edge_targets; /* The target of each forward edge so far: an undo log. */
    const Block **preorder;
    const Block *restart_header; /* The header of a loop that assumed too narrow a type. */
    const void *body_copy;       /* Identifies the current copy of an unrolled loop body. */
    Map body_copies;
    Map loop_types;     /* From a body copy and a loop header to the types assumed for its phis. */
    int unrolled_index; /* Which item the current copy is for, or -1. */

    Value **cell_updates;        /* Indexed by the id of an untyped call: the shared cells that it assigned. */
    const Node **iterator_users; /* Indexed by the id of an untyped iterator: the node that has consumed it. */
    struct ConstantEvaluation *constant_evaluation; /* NULL until the function names cuda.consteval. */
    bool has_outer_cells; /* A parameter holds a closure over the cells of an outer activation of this function. */
} FunctionLowering;

/* Only lowering/ creates a LoweringContext, and always as the `context` of a FunctionLowering. */
static inline FunctionLowering *get_function_lowering(Builder *b) {
    return (FunctionLowering *)get_lowering_context(b);
}

static inline ProgramLowering *get_program_lowering(Builder *b) { return get_function_lowering(b)->parent; }

/* The caller must then give `context.builder` a function and a block. */
FunctionLowering function_lowering_new(ProgramLowering *parent, FunctionInstance *instance);
