/* Formats a node as a C expression, whose type is always exactly the node's (or int, for a bool).
 *
 * C's own operator is used only where it cannot have undefined behaviour. Other operations call the prelude. */
#pragma once

#include "compiler/codegen/printer.h"
#include "compiler/codegen/structure.h"

typedef struct CVariable { /* How a node is printed. */
    const char *name;      /* NULL if its expression is inlined into its user, or it has no value. */
    int use_count;
    Node *user;          /* The last user; for a phi's operand, the terminator of the predecessor that passes it. */
    bool is_hoisted;     /* It is declared at the top of the function. */
    bool is_overwritten; /* It is a phi that the current edge has already assigned. */
    int depth;           /* Its nesting depth in its statement if it is inlined; otherwise 0. */
    int epoch;           /* The number of nodes with effects from that statement to the end of the block. */
} CVariable;

typedef struct BodyPrinter { /* The state for the function that is being printed. */
    CPrinter *printer;
    CFunction *c_function;
    StructuredBody structure;
    CVariable *variables; /* By node id. */
    int indent;
    const SourceLocation *location;  /* Of the current statement. */
    bool raises_with_thread_indices; /* Some check in it has NODE_THREAD_INDICES. */
} BodyPrinter;

/* The variable of `node`, or its operation if it has none. */
const char *format_value(BodyPrinter *body, const Node *node);
/* The operation of `node`, even if it has a variable. */
const char *format_operation(BodyPrinter *body, const Node *node);
const char *format_condition(BodyPrinter *body, const Node *node, bool is_negated);
