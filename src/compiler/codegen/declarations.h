/* The analysis that precedes printing: names everything at file scope, and finds what each function needs from its
 * callers. */
#pragma once

#include "compiler/codegen/printer.h"

/* Creates each function's CFunction and the implicit parameters, and declares the module's constant and shared data. */
void declare_module(CPrinter *printer);
/* The C expression for an interned node that is not a constant. Needs declare_module. */
const char *get_interned_name(const Node *node);
