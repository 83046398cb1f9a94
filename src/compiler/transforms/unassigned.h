/* Raises UnboundLocalError where the value of an unassigned variable would have an effect.
 *
 * Reading such a variable is not itself an error, because reductions commonly pass one through shared memory or a
 * shuffle and never use it. Instead, each value that may derive from an UNASSIGNED node gets a boolean shadow, as in
 * MemorySanitizer, and the shadow is checked where the value is dereferenced, stored outside shared memory, printed, or
 * returned by the entry. In a program whose threads never synchronise, a branch on the value is checked too. */
#pragma once

#include "compiler/program/pass_context.h"

/* Replaces every UNASSIGNED node by zero, and adds the checks. */
void check_unassigned_uses(PassContext *p);
