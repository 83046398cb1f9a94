/* What a backward kernel assumes of its arguments and of its launch configuration. The host checks all of it. */
#pragma once

#include "compiler/transforms/autodiff/launch_plan.h"

ArgumentChecks build_argument_checks(Differentiator *d);
