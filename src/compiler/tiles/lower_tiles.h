/* Replaces the tile operations of the entry by an ordinary kernel with registers, shared memory and barriers, for the
 * block size of the launch. Only the instructions of instructions.h remain particular to a GPU. */
#pragma once

#include "compiler/program/pass_context.h"

/* Runs after inline_calls and apply_assumptions. */
void lower_tiles(PassContext *p);
