/* Removes the default bounds checks, from code whose caller has nowhere to receive an exception. */
#pragma once

#include "compiler/program/pass_context.h"

void drop_optional_checks(PassContext *p, Function *function);
