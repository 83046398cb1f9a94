/* Prints the entry point of a GPU module. */
#pragma once

#include "compiler/codegen/printer.h"

/* Prints the entry function, and any wrapper that its calling convention needs. */
void print_gpu_entry(CPrinter *printer);
