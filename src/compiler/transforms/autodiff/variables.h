/* Mutable variables, for building code whose phis would be hard to place. */
#pragma once

#include "compiler/ir/builder.h"

/* The variable has the type of `initial_value`, which is a constant. It belongs to no block. */
Node *create_variable(Arena *arena, Node *initial_value);
Node *read_variable(Builder *b, Node *variable);
void write_variable(Builder *b, Node *variable, Node *value);
/* Replaces every read and write by SSA values. It removes unreachable blocks, but no phi. */
void promote_variables(Arena *arena, Function *function);
