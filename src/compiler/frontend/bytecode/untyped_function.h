/* A Python function as untyped SSA, independent of the CPython version.
 *
 * Local variables and the stack are gone, and so are phis that nothing uses. Every node has a location, and one that is
 * stored to a variable has its name. The CFG is reducible, ordered and numbered, and has its dominator tree. Besides
 * PARAMETER (in the order of `parameter_names`), PHI, JUMP and UNREACHABLE, there are:
 *
 *   BRANCH (x)              on the truth value of any x; "is None" is an operator like any other
 *   RETURN (x, cells...)
 *   PY_UNDEFINED            the value of an unassigned variable, whose name it has
 *   PY_CONSTANT             `object`; NULL is None
 *   PY_GLOBAL               `text`; also AssertionError, for an assert
 *   PY_FREE                 the value on entry of free variable `index`
 *   PY_IMPORT               the module `text`
 *   PY_ATTRIBUTE (x)        x.`text`, methods too; with a second operand, assigns that to it
 *   PY_OPERATOR (args...)   calls the builtin `text`: "operator.add", "operator.iadd", "operator.getitem",
 *                           "operator.setitem", "operator.contains" (container, item), "operator.is_",
 *                           "operator.not_", "bool", "slice" (always with three operands), "$list" (tuple)
 *   PY_TUPLE (items...)
 *   PY_JOIN (tuples...)     one tuple of all their items: (*a, b) and f(a, *b)
 *   PY_UNPACK (x)           a tuple of x's items, as `unpacking` describes
 *   PY_ITEM (tuple)         its item `index`
 *   PY_CALL (callee, positional..., keywords..., cells...)    as `call` describes
 *   PY_CELL (call)          shared cell `index` after the call, for a cell that an inner function assigns
 *   PY_FUNCTION (defaults...)   an inner function, `inner`
 *   PY_ITERATE (x)          the state of a loop over x. States are values: the loop's header has a phi for it
 *   PY_MORE (state)         whether an item remains; the header branches on it
 *   PY_CURRENT (state)      that item: the first node of the loop's body, a block with no other predecessor
 *   PY_ADVANCE (state)      the state after it
 *   PY_RAISE (x)            raises a class or an instance; UNREACHABLE follows
 *   PY_REJECT               an unsupported construct, which is an error if reachable; `text` is the message, with any
 *                           hint on a second line; UNREACHABLE follows
 *
 * Cell variables are SSA variables too. The shared cells are those that an inner function captures, or that this
 * function assigns as nonlocal. They are operands of every call and return, so that an inner function sees their
 * current values.
 *
 * A generator expression is a left fold. After its iterable it has two more parameters, a reducer and an accumulator.
 * Each `yield` replaces the accumulator with "$accumulate" (reducer, accumulator, item). The function returns the
 * accumulator when its loops end, or as soon as "$is_decided" (reducer, accumulator) is true. */
#pragma once

#include "compiler/program/object_resolver.h"

typedef struct CallShape {
    int positional_count;
    bool is_starred; /* The only positional operand is a tuple of all positional arguments. */
    int keyword_count;
    const char *const *keywords;
} CallShape;

typedef struct Unpacking {
    int count;
    int star_index; /* The index of the starred target, or -1. */
} Unpacking;

typedef struct InnerFunction {
    Object *code;
    int free_count;
    const int *cells;                 /* For each of its free variables, an index into `shared_cells`. */
    const char *const *default_names; /* For each operand, the parameter whose default it is. */
} InnerFunction;

typedef struct SharedCell {
    const char *name;
    int free_index;   /* Its index among this function's free variables, or -1. */
    bool is_assigned; /* A free variable that this function, or one inside it, assigns. */
} SharedCell;

typedef struct UntypedFunction {
    const CodeInfo *code;
    Function *function;
    LIST(SharedCell) shared_cells;
    bool is_generator_expression;
} UntypedFunction;

const UntypedFunction *read_untyped_function(Arena *arena, ObjectResolver *resolver, const CodeInfo *code);
