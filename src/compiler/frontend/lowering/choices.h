/* Calling a function that a run-time index selects from a tuple. */
#pragma once

#include "compiler/frontend/lowering/lowering.h"

/* `choice` is a "$choice" struct of an i64 index and a tuple of callables. Each gets a call of its own under a test of
 * the index, so they need not share a signature, and their results are unified. */
Value call_choice(Builder *b, Value choice, CallArguments arguments);
