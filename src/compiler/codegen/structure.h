/* Control-flow structuring: turns a function's blocks into nested ifs and loops. */
#pragma once

#include "compiler/analysis/loops.h"

typedef enum CStatementKind {
    STATEMENT_LABEL, /* Where `block` begins. */
    STATEMENT_CODE,  /* The nodes of `block`, except its phis and its terminator. */
    STATEMENT_EDGE,  /* Sets the phis of `target`, coming from `block`. */
    STATEMENT_IF,    /* On the condition of `block`: `body`, else `otherwise`. */
    STATEMENT_LOOP,  /* An infinite loop around `body`. */
    /* Control never falls through from these to the next statement. */
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
    STATEMENT_GOTO, /* To `target`. */
    STATEMENT_EXIT, /* The terminator of `block`, which has no successors. */
} CStatementKind;

typedef struct CStatement CStatement;
typedef LIST(CStatement *) CStatementList;

struct CStatement {
    CStatementKind kind;
    Block *block, *target;
    bool is_negated;
    CStatementList body, otherwise;
};

typedef struct StructuredBody {
    CStatementList body;
    Loop **loops;    /* By block id. A value is in scope throughout the loop that defines it. */
    bool *has_label; /* By block id: whether it is the target of a goto. */
    bool has_gotos;
} StructuredBody;

/* Needs cfg_dominators. */
StructuredBody structure_control_flow(Arena *arena, const Function *function);
