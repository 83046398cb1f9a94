/* Keeps each block's shared memory valid for as long as any block of its cluster runs.
 *
 * On a GPU, accessing the shared memory of a block that has not started, or has exited, is a sticky error. So a kernel
 * that maps shared memory begins with a cluster barrier, and the last thread of each block waits for the other blocks
 * before it exits, also after a raise. prelude/cuda/clusters.h has the code. */
#pragma once

#include "compiler/program/pass_context.h"

void add_cluster_guard(PassContext *p);
