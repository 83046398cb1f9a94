/* Lowering each kind of untyped node. Every `node` here is untyped. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

void lower_node(FunctionLowering *f, const Node *node);
/* The result has type_undefined if no path has assigned it. */
Value get_node_value(FunctionLowering *f, const Node *node);
/* Like get_node_value, but `f->node` consumes the value if it is an iterator. */
Value use_operand(FunctionLowering *f, const Node *node);
/* If no path has assigned some operand of `node`, ends the block with UnboundLocalError and returns true. */
bool raise_if_unassigned(FunctionLowering *f, const Node *node);

/* Names the components of `value` after the variable of `node`, and records its type for inspect_types. */
void name_value(FunctionLowering *f, const Node *node, Value value);
/* These implement get_variable_name and get_result_name of values/context.h. */
const char *find_operand_name(Builder *b, Value value);
const char *find_result_name(Builder *b);
