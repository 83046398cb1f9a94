/* Inlining, bottom up.
 *
 * The C compiler would inline most calls itself. This pass lets range analysis see into device functions, and is
 * required because the CPU target cannot suspend a thread at a barrier inside a call. Budgets for the whole module
 * keep the time near linear. */
#pragma once

#include "compiler/program/pass_context.h"

/* Needs order_functions. Leaves every function simplified. */
void inline_calls(PassContext *p);
