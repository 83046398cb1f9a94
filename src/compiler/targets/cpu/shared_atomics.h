/* Makes atomic additions to shared memory non-atomic, since one core runs all the threads of a block. */
#pragma once

#include "compiler/program/pass_context.h"

void relax_shared_atomics(PassContext *p, Function *function);
