/* Removes trivial phis, dead nodes, and blocks that only jump. */
#pragma once

#include "compiler/program/pass_context.h"

/* Accepts any function, and leaves it clean. Changes no arithmetic. */
void clean_up_function(PassContext *p, Function *function);
/* The only value that `phi` can have, or NULL. */
Node *get_unique_phi_value(Node *phi);
