/* The storage rule: each execution of a LOCAL gives bytes that are distinct from all storage that is still referenced,
 * and they stay valid for as long as an address into them is live.
 *
 * Generated code has no heap, only fixed stack slots. Three steps implement the rule on those:
 * - inline_calls inlines every function that may return the address of its own LOCAL. A recursive one is rejected.
 * - If no address from an earlier execution of a LOCAL is live when it runs again, it needs one slot.
 * - If n such addresses are live, it gets n + 1 slots, and selects one at run time that none of them points into. */
#pragma once

#include "compiler/program/pass_context.h"

/* A LOCAL whose address `function` may return, or NULL. */
const Node *find_returned_local(PassContext *p, const Function *function);
/* Runs after inline_calls. */
void allocate_local_slots(PassContext *p, Function *function);
