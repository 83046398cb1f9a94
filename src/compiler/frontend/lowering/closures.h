/* Inner functions and their free variables. Each `cells` has the untyped node of each shared cell. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

Value make_closure(FunctionLowering *f, const Node *node);
/* Returns NO_VALUE if `parameter` has no default. */
Value get_closure_default(Value closure, const char *parameter);
Value call_closure(Builder *b, Value closure, CallArguments arguments);
Value load_free_variable(FunctionLowering *f, int index);

/* Binds each closure in `value` to the current values of this function's cells. */
Value bind_cells(FunctionLowering *f, Value value, Node *const *cells);
/* Closes the cells in `parameter` that belong to an outer activation of this function. */
Value close_outer_cells(FunctionLowering *f, Value parameter);
/* Binds and closes the closures in `result`. The nonlocal variables that the function assigns are returned with it. */
Value bind_result(FunctionLowering *f, Value result, Node *const *cells);
