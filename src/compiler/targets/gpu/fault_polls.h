/* Keeps threads from waiting for ever for one that has raised, and so ended.
 *
 * The hardware counts an ended thread as having arrived at a block's barrier or a warp operation. A grid barrier and a
 * spin loop are software, so in a kernel that can raise they read the fault record now and then, and end the thread. */
#pragma once

#include "compiler/program/pass_context.h"

void add_fault_polls(PassContext *p);
