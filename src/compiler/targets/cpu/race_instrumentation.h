/* Under KERNLET_CHECK=races, inserts a call to the race detector (runtime/hal/cpu/races.c) before each memory
 * access. */
#pragma once

#include "compiler/program/pass_context.h"

void instrument_accesses(PassContext *p);
