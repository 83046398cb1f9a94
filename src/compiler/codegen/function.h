/* Prints a function: decides which nodes get variables, and writes its statements.
 *
 * A value that is used once, later in its own block, is inlined into its user, unless it has a name in the source or it
 * reads memory that a node in between may write. A phi is a variable that is assigned on each edge to its block. */
#pragma once

#include "compiler/codegen/printer.h"

/* A name in `scope` for each parameter of `c_function`; NULL for an unused one. */
const char **create_parameter_names(NameScope *scope, const CFunction *c_function);
/* The declaration of `c_function` up to its body, with the parameter names `names`. */
const char *format_prototype(CPrinter *printer, const CFunction *c_function, const char *const *names);
/* A call that takes an expression for each parameter, and assigns to an lvalue for each result. Its own value is
 * meaningful only if `c_function->returns_exit_flag`. */
const char *format_call(CPrinter *printer, const CFunction *c_function, const char *const *arguments,
                        const char *const *results);
/* If `prefix` is not NULL, it replaces the qualifiers, result type and name, as for a kernel's entry point. */
void print_function(CPrinter *printer, CFunction *c_function, const char *prefix);
