/* Turns the program of a kernel into that of its backward kernel, which is then compiled like any other. */
#pragma once

#include "compiler/frontend/lowering/build_program.h"
#include "compiler/program/gradient.h"

/* As build_program. The signature of `request` ends with the gradient arrays of `gradient`, of which only the counts,
 * `arguments` and `tape_size` are read. `gradient_names` are the names of those arrays. */
kl_status build_backward_program(ObjectResolver *resolver, const ProgramRequest *request, const Gradient *gradient,
                                 const char *const *gradient_names, Program **out_program);
