/* Vectorises CHECK and BOUNDS nodes. */
#pragma once

#include "compiler/targets/cpu/vectoriser_state.h"

/* A failed check that the user did not ask for ends all the threads of the group. Any other ends only its own. */
static inline bool stops_whole_group(const Node *check) { return !check->site || check->site->optional; }

/* The other lanes must continue after any other check fails, so this moves each to a block of its own that returns. */
void expand_raising_checks(PassContext *p, Function *function);
/* `node` is in a function that has passed through expand_raising_checks. */
void vectorise_check(Vectoriser *v, const Node *node);
