/* The state that the steps of differentiate_kernel share. */
#pragma once

#include "compiler/analysis/address_flow.h"
#include "compiler/analysis/loops.h"
#include "compiler/ir/patterns.h"
#include "compiler/program/gradient.h"
#include "compiler/program/guard_operands.h"
#include "compiler/program/pass_context.h"

typedef struct AccessedObject { /* An argument, a capture, or a local, shared or constant array. */
    Node *base;
    const GuardOperand *operand;                          /* NULL unless it is the user's global memory. */
    const GuardOperand *input_gradient, *output_gradient; /* NULL where it has none. */
    NodeList accesses;
    bool is_loaded, is_written;
    /* Loads may see the kernel's stores, so it has adjoint memory. If it is global memory, the workspace has a copy. */
    bool is_mutable;
    bool is_thread_private;         /* No two threads access the same element. */
    bool is_varied, is_useful;      /* As for a value, but of its elements. */
    Node *copy_base, *adjoint_base; /* Of a mutable object. Each is NULL if it is not needed. */
} AccessedObject;

typedef struct PrivateElement { /* An element of an output that only one iteration of one thread stores to. */
    int loop_depth;             /* Of that iteration's loop; 0 if it is the whole thread. */
    Node *is_overwritten;       /* A variable of the reverse sweep: it has passed a later store. */
} PrivateElement;

typedef enum Variance { VARIES_IN_ROW = 1, VARIES_BETWEEN_ROWS = 2 } Variance; /* A row is along threadIdx.x. */

typedef struct ValueInfo { /* A node's `scratch`. */
    bool is_varied;        /* It depends on an input. */
    bool is_useful;        /* An output depends on it. */
    Variance variance;     /* Between the threads of a block. */

    PrivateElement *element; /* For a store to an output that is not mutable. */
    Node *adjoint_address;   /* For an access that the reverse sweep handles: that of the adjoint or the gradient. */

    /* For primal_values.c. */
    bool is_saved, is_inexact;
    int operand_depth, merge_depth;
    Node *saved_variable; /* NULL until the reverse sweep reads it. */
    Node *primal;

    /* For adjoints.c. */
    Node *adjoint_variable; /* NULL if its definition and all its uses are in one block. */
    Node *adjoint;
} ValueInfo;

typedef struct Decision { /* A tree that tells through which predecessor a block was entered. */
    Node *condition;      /* NULL in a leaf. */
    struct Decision *if_true, *if_false;
    int predecessor_index;
} Decision;

typedef struct ResumePoint { /* Where the reverse sweep goes from a `reverse_header`, if it is bound for `target`. */
    const Block *target;
    Block *next;
} ResumePoint;

typedef struct BlockInfo { /* A block's `scratch`, from canonicalise_control_flow on. */
    bool reaches_return;
    Decision *decision;
    /* If the branches that led here do not decide the predecessor, a phi that `decision` tests. Otherwise NULL. */
    Node *selector;
    NodeList iteration_counts;  /* In a loop's exit: a copy of the `selector` of each header left, innermost first. */
    NodeList taped_values;      /* Its saved values that the reverse sweep reads, if it is in a loop. */
    NodeList overwritten_flags; /* In a loop's header: the `is_overwritten` of each element of one iteration. */
    bool has_adjoint_code;
    Block *reverse;
    /* In a loop's header. The reverse of a loop with several exits would have several entries, which other passes do
     * not support. So those entries and its back edge pass through one block, which branches to the resume points. */
    bool has_exit, needs_reverse_header;
    Block *reverse_header;
    LIST(ResumePoint) resume_points;
} BlockInfo;

typedef struct Differentiator {
    PassContext *p;
    Arena *arena;
    Function *function;
    Gradient *gradient;
    GuardOperands operands;
    LIST(AccessedObject *) objects;
    Map objects_by_base;
    /* A bit for each of threadIdx and blockIdx, by SpecialRegister, that a proof assumes to be always 0. */
    unsigned unit_axes;

    /* Set by canonicalise_control_flow. */
    Builder setup; /* At the end of the entry block, which is for values that both sweeps or the host use. */
    Loop **loops;
    int block_count; /* Of the forward sweep. */

    bool has_communication; /* Some object is_communicating_object. Set by analyse_activity. */

    Node *fixed_size, *block_size, *workspace_end; /* For launch_plan.c. */
    Node *resume_target;                           /* A variable: the id of the `target` of a ResumePoint. */
    NodeList saved_values;                         /* Those that the reverse sweep reads. */
} Differentiator;

typedef struct ReverseSweep { /* While the reverse of one block is built. */
    Differentiator *d;
    Builder b;
    NodeList cached_primals, cached_adjoints; /* The nodes whose `primal` or `adjoint` is set. */
} ReverseSweep;

/* An interned node gets a new, empty one on each call. */
ValueInfo *get_value_info(const Differentiator *d, Node *node);
static inline BlockInfo *get_block_info(const Block *block) { return block->scratch; }
static inline bool is_active(const Differentiator *d, Node *node) {
    const ValueInfo *info = get_value_info(d, node);
    return info->is_varied && info->is_useful;
}
/* The type in which the adjoint of a value of `type` is computed. An integer stands for a float with its bits. */
static inline ScalarType get_adjoint_type(ScalarType type) {
    return get_scalar_size(type) == 8 ? SCALAR_F64 : SCALAR_F32;
}

/* `reason` completes "cannot differentiate". A hint goes on its second line. */
_Noreturn void reject_node(const Differentiator *d, const Node *node, const char *reason, ...) PRINTF(3, 4);
/* The user's name for the operation of `node`, for an error message. */
const char *describe_operation(const Differentiator *d, const Node *node);
/* Adds a CHECK that raises NotImplementedError if `condition` is true. */
void build_rejection(Builder *b, Node *condition, const char *text);
/* Moves `node` and what follows it to a new block, which it returns. `b` then appends to the old block. */
Block *split_block_before(Builder *b, Node *node);
