/* Range analysis: an interval for each integer, at each of its uses.
 *
 * ranges.c walks the dominator tree, and narrows intervals by the conditions on each path. induction.c bounds what
 * loops accumulate, and element_ranges.c what local arrays hold. constraints.c proves linear inequalities that
 * intervals cannot, such as `i - r + k >= 0`. */
#pragma once

#include "compiler/ir/interval.h"
#include "compiler/program/pass_context.h"

#define EMPTY_INTERVAL ((Interval){1, 0})
/* The sum of three values in this range fits in 32 bits. */
#define INT30_RANGE ((Interval){-(1 << 29), 1 << 29})

typedef struct NodeRange {
    Interval value;
    Interval operands[2]; /* The ranges here of the first two integer or bool operands. */
    bool is_exact;        /* The result neither wraps nor saturates. */
    /* For a WRAP, the index is not negative. A BOUNDS cannot fail. For a FLOOR_MOD, the dividend differs from the
     * result by at most one divisor. */
    bool is_proved;
    bool has_positive_extent; /* Of a BOUNDS. Only analyse_ranges_with_guards sets it. */
} NodeRange;

typedef struct PhiRange {
    Interval entry_range;     /* From the forward edges, in this sweep. */
    Interval back_edge_range; /* From the back edges, in this sweep. */
    Interval assumed_range;   /* What this sweep assumes of the back edges. */
    Interval drift;           /* If `is_bounded`: the distance from its initial value, ignoring wrapping. */
    bool is_bounded;
    int direction; /* 1 if it never decreases, -1 if it never increases, 0 if unknown. */
} PhiRange;

typedef struct Ranges {
    PassContext *p;
    Function *function;
    NodeRange *nodes;        /* By id. */
    bool *is_reachable;      /* By block id. */
    Int128 *max_trip_counts; /* By the id of a loop header: the most back edges taken, or -1. */

    /* Internal state. A slot is a node's id; the slots of the special registers follow those. */
    LIST(Node *) all_phis;           /* Those of integer or bool type. */
    PhiRange **phis;                 /* By id. */
    Interval *current;               /* By slot: the range at the node being visited. */
    struct Constraint **constraints; /* Likewise. */
    LIST(struct UndoEntry {
        int slot;
        Interval current;
        struct Constraint *constraints;
    })
    undo_log;
    bool is_proving; /* The last sweep, which also uses constraints. */
    bool may_add_guards;
} Ranges;

/* `parameters` has an interval for each parameter of `function`. */
Ranges *analyse_ranges(PassContext *p, Function *function, const Interval *parameters);

/* Analyses the entry. To prove its bounds checks, it adds relations to `p->assumptions`. */
Ranges *analyse_ranges_with_guards(PassContext *p);
/* The range of each parameter's type. */
Interval *get_parameter_type_ranges(Arena *arena, const Function *function);
/* The range of each of the entry's parameters, under `p->assumptions`. */
Interval *get_argument_ranges(const PassContext *p);

/* Sets NODE_INT30_RANGE on loads from local arrays, and returns whether it set any. */
bool bound_local_elements(const Ranges *r);

/* -1 for a constant or other interned node, except a special register. */
static inline int get_slot(const Ranges *r, const Node *node) {
    return node->op == OP_SPECIAL ? r->function->node_count + node->index : node->id;
}

static inline Interval get_current_range(const Ranges *r, const Node *node) {
    if (node_is_constant(node)) return (Interval){get_integer_value(node), get_integer_value(node)};
    return r->current[get_slot(r, node)];
}

/* Call this before changing `slot`, so that it is restored when the walk leaves the dominator subtree. */
static inline void save_slot(Ranges *r, int slot) {
    PUSH(r->p->arena, r->undo_log, ((struct UndoEntry){slot, r->current[slot], r->constraints[slot]}));
}

/* Sets `assumed_range`, `drift` and `direction` of each loop phi. The intervals of the last sweep must be sound. */
void analyse_inductions(Ranges *r);
