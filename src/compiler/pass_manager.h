/* Runs passes. */
#pragma once

#include "compiler/pipeline.h"

/* The first pass of that name in either target's pipeline, or NULL. */
const Pass *find_pass(const char *name);
/* Ignores `pass->condition`. */
void run_pass(PassContext *p, const Pass *pass);
/* Runs the passes whose condition holds. If KERNLET_DUMP_IR is the name of a pass, or "all", prints the IR to stderr
 * after each run of that pass. */
void run_pipeline(PassContext *p, const Pass *pipeline);
