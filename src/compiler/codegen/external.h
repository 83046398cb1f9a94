/* Prints the device functions that are not written in Python: those with a body in CUDA C, and those that are linked.
 */
#pragma once

#include "compiler/codegen/printer.h"

/* Declares or defines the external function, and prints a wrapper that is called like any other function. */
void print_external_function(CPrinter *printer, CFunction *c_function);
