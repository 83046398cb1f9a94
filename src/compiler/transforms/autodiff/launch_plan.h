/* Builds the kl_export_plan of a backward kernel: the host's checks of the arguments, and the size of the workspace.
 *
 * Both are integer nodes of `d->setup` that depend only on the launch's values, so the kernel can use them too. */
#pragma once

#include "compiler/transforms/autodiff/state.h"

typedef struct ArgumentCheck {
    Node *fails; /* A bool. */
    const char *message;
} ArgumentCheck;

typedef LIST(ArgumentCheck) ArgumentChecks;

/* The product of the three special registers from `first`, as an i64. */
Node *build_launch_size(Builder *b, SpecialRegister first);
/* The linear index of the thread in its block, or of the block in the grid. `first` is threadIdx.x or blockIdx.x. */
Node *build_launch_rank(Builder *b, SpecialRegister first);
/* `index` is CAPTURE_WORKSPACE or CAPTURE_STAGE. */
Node *get_plan_capture(const Differentiator *d, int index);

/* Returns the address of `size` bytes of the workspace, which are not initialised. */
Node *allocate_workspace(Differentiator *d, Node *size, bool is_per_block);
/* Sets `d->gradient->plan`. Call it after the last allocation, and before the function is cleaned up. */
void write_launch_plan(Differentiator *d, ArgumentChecks checks, int stage_count);
