/* How a function is declared: its options, calling convention and signature. */
#pragma once

#include "compiler/program/types.h"

typedef enum BoundsCheckMode { BOUNDS_CHECK_DEFAULT, BOUNDS_CHECK_OFF, BOUNDS_CHECK_ON } BoundsCheckMode;

typedef struct FunctionOptions { /* The options that affect semantics. A callee also inherits those of its callers. */
    bool fastmath;
    bool debug;           /* Division by zero and a tuple index out of range raise. */
    bool numpy_promotion; /* Python scalars take the type of the other operand, as in NumPy 2. */
    BoundsCheckMode boundscheck;
    bool disables_fma; /* No FMA contraction, except under fastmath. Read only from the entry function. */
    bool parallel;     /* This function's prange loops may use all cores. Never set in a kernel. */
} FunctionOptions;

typedef enum CallingConvention {
    CONVENTION_KERNEL,       /* Kernlet's own: only the components that the kernel reads, packed. */
    CONVENTION_NUMBA_KERNEL, /* A kernel with Numba's parameters, for users who launch its PTX themselves. */
    CONVENTION_NUMBA,        /* A device function that returns a status, with an out parameter for its result. */
    CONVENTION_C,            /* A device function that returns its result. */
    CONVENTION_HOST,         /* An njit function. */
} CallingConvention;

typedef struct Signature {
    const Type *result; /* NULL if it is to be inferred. */
    int parameter_count;
    const Type *const *parameters;
} Signature;

typedef struct PtxOperand {
    const char *constraint; /* As in CUDA C: "r", "=f" or "+l". */
    int index;              /* Among the function's results if the constraint begins with =, or else its parameters. */
} PtxOperand;

typedef struct InlinePtx { /* An asm statement. */
    const char *text;
    const PtxOperand *operands; /* The first `written_count` have = or +. */
    int operand_count, written_count;
    const struct SourceLocation *location;
} InlinePtx;

typedef struct ExternalFunction { /* A device function that is not written in Python. */
    const char *name;
    Signature signature;
    CallingConvention convention;
    const char *body; /* NULL if it is linked in. Otherwise the user's CUDA C, which uses `parameter_names`. */
    const char *const *parameter_names;
    const InlinePtx *inline_ptx; /* If not NULL, it replaces `body`, which is empty. */
} ExternalFunction;
