/* Rewrites integer arithmetic with the results of range analysis: it narrows operations to 32 bits, and removes
 * impossible edge cases and checks that cannot fail.
 *
 * A narrowed value is extended again for its users, and folding removes the extension for users that are narrowed
 * too. */
#pragma once

#include "compiler/ir/interval.h"
#include "compiler/program/pass_context.h"

/* Leaves every function simplified. */
void narrow_integers(PassContext *p);
/* For one function, with an interval for each of its parameters. */
void narrow_function(PassContext *p, Function *function, const Interval *parameters);
/* Whether `index` has 64 significant bits: it comes from a large argument or constant, or directly from memory. If such
 * an index is out of bounds it should fault as in C, and not select an element by its low bits. */
bool is_wide_index(Node *index);
