/* Gives the intrinsics that read a cluster's state the kl_cpu_work as a last operand, and sets KL_USES_CLUSTERS. */
#pragma once

#include "compiler/program/pass_context.h"

void bind_cluster_intrinsics(PassContext *p, Function *function);
