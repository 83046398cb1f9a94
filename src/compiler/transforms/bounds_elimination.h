/* Removes the bounds checks that guards on the host can replace.
 *
 * The launch knows the grid, the shapes and the integer arguments. So `if i < out.size: out[i] = a[i]` needs no check
 * if `a.size >= out.size`. A launch that violates such a guard gets another specialisation, which keeps the check.
 *
 * The front end gives each optional BOUNDS of an array a result, from which it computes the address. While the check
 * has that result, nothing else relies on it, so defer_bounds_checks may move the raise. ir.h has the details. */
#pragma once

#include "compiler/program/pass_context.h"

/* Also leaves a result only on those checks of the entry whose extent is known to be positive. */
void guard_bounds_checks(PassContext *p);
/* Replaces a check by a dominating one of the same index, by assuming that their extents are equal. */
void merge_bounds_checks(PassContext *p);
/* Makes each check raise where it stands, so that later code may rely on it. */
void fix_bounds_checks_in_place(PassContext *p, Function *function);
void fix_bounds_check_in_place(Arena *arena, Node *check);
