/* The entry point of the front end, which turns a Python function into a typed program. */
#pragma once

#include "compiler/program/object_resolver.h"
#include "compiler/program/program.h"

typedef struct ProgramRequest {
    Object *function; /* A plain Python function. */
    /* A type for each argument. Other parameters take their defaults. Extra arguments go to *args, or else to the
     * keyword-only parameters, in order. */
    Signature signature;
    /* For each argument, the constant object that it always is, such as a function, or NULL. May itself be NULL. An
     * argument whose type contains type_static needs an object, and a launch passes only its other components. Only the
     * static members of a tuple are read from the object. */
    Object *const *constants;
    const bool *is_python_number; /* For each argument, whether it is weakly typed under promotion="numpy". */
    CallingConvention convention;
    FunctionOptions options;
    bool is_differentiated; /* differentiate_program follows, so calls include their hand-written derivatives. */
} ProgramRequest;

/* Fails with KL_TYPING_ERROR or KL_UNSUPPORTED and a message for the user, or with what a callback threw. The detail of
 * a KL_TYPING_ERROR is a mask of the arguments that the function requires as constants. */
kl_status build_program(ObjectResolver *resolver, const ProgramRequest *request, Program **out_program);
void program_free(Program *program);
