/* Facts about integers that hold for every launch. They assume that 64-bit index arithmetic does not overflow. */
#pragma once

#include "compiler/analysis/address_flow.h"

typedef struct IntegerFact { /* `left op right` is true. */
    Op op;                   /* OP_LT, OP_LE or OP_EQ. */
    Node *left, *right;
} IntegerFact;

typedef LIST(IntegerFact) IntegerFacts;

/* The comparison that `condition` states if it has the value `is_true`. False if that is not an IntegerFact. */
bool get_integer_fact(Node *condition, bool is_true, IntegerFact *out_fact);
/* From the branches that dominate `block`. */
IntegerFacts collect_integer_facts(Arena *arena, const Block *block);

/* In these three, `facts` may be NULL. */
bool is_non_negative(const IntegerFacts *facts, Node *x);
bool is_non_zero(const IntegerFacts *facts, Node *x);
/* Whether 0 <= x < limit. */
bool is_below(const IntegerFacts *facts, Node *x, Node *limit);

typedef struct InductionVariable { /* A loop's phi, which is `start + iteration * step`. */
    Node *start, *step, *next;
} InductionVariable;

/* Needs dominators. */
bool match_induction_variable(Node *phi, InductionVariable *out_variable);
/* Moves the integer arithmetic that computes `node` to the earliest block that has its operands. Needs dominators. */
void hoist_integer_arithmetic(const Function *function, Node *node);
