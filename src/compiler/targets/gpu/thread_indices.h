/* A pass that changes which hardware thread runs which of the user's threads calls this first. The checks then report
 * the user's indices, since the pass replaces their operands like any others. */
#pragma once

#include "compiler/program/pass_context.h"

/* Gives each check that lacks them the operands that NODE_THREAD_INDICES describes. */
void attach_thread_indices(PassContext *p, Function *function);
