/* Constant folding and global value numbering, in one walk of the dominator tree. */
#pragma once

#include "compiler/program/pass_context.h"

/* Folds operations and constant branches, merges equal nodes, and cleans up. Accepts any function. */
void simplify_function(PassContext *p, Function *function);
