/* The interface of the compiler, which works in two steps.
 *
 * build_program reads Python objects and returns a typed program. compile_program turns that into C for one target and
 * one set of assumptions. It needs no Python, so it may run on any thread, any number of times. */
#pragma once

#include "compiler/frontend/lowering/build_program.h"
#include "compiler/program/specialisation.h"
#include "compiler/program/target.h"

/* `assumptions` may be NULL, which gives the generic specialisation. */
kl_status compile_program(const Program *program, const Target *target, const Assumptions *assumptions,
                          Specialisation **out_specialisation);
