/* A rough count of the operations that one thread runs, as a polynomial in the launch's values. */
#pragma once

#include "compiler/program/pass_context.h"

/* Sets `p->specialisation->work_terms`. A loop counts only if it steps by 1 up to a constant or an argument. */
void estimate_thread_work(PassContext *p);
