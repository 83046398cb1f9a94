/* The list of passes for each target. */
#pragma once

#include "compiler/program/pass_context.h"

typedef enum PassCondition {
    ALWAYS,
    IF_OPTIMISING,
    IF_SPECIALISING, /* There are assumptions, which implies optimising. */
    IF_KERNEL,
    IF_HOST_FUNCTION,
    IF_FOREIGN_CALLER, /* Kernlet does not launch the code, so it cannot report an exception. */
    IF_CHECKING_RACES,
    IF_TESTING_GPU_PASSES,
    UNLESS_TESTING_GPU_PASSES,
    IF_USING_TILES,
} PassCondition;

typedef struct Pass {
    const char *name; /* NULL ends a list. */
    PassCondition condition;
    void (*run_on_module)(PassContext *p);
    void (*run_on_function)(PassContext *p, Function *function); /* For each function that has a body. */
    bool excludes_tiles; /* It would undo the decisions of lower_tiles, so a kernel that uses tiles skips it. */
} Pass;

const Pass *get_pipeline(const Target *target);
/* Turns a kernel into its backward kernel. It runs once for a program, before the pipeline of any target. */
const Pass *get_gradient_pipeline(void);
