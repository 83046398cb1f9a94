/* The C for a failed check. On the CPU it calls the runtime. On the GPU, code is slow to compile, so each check only
 * sets some variables, and jumps to one block at the end of its function that writes the fault. */
#pragma once

#include "compiler/codegen/expression.h"

typedef struct GpuRaiseBlock { /* Both are NULL if the function has no check with a site. */
    const char *declarations, *code;
} GpuRaiseBlock;

/* Call this before format_gpu_raise. The thread must end after `code`. */
GpuRaiseBlock format_gpu_raise_block(BodyPrinter *body);
const char *format_gpu_raise(BodyPrinter *body, const Node *check);
/* The thread must end after this. */
const char *format_cpu_raise(BodyPrinter *body, const Node *check);
