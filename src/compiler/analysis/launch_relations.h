/* Decides which inequalities between a launch's values a specialisation may assume. The host tests them as guards. */
#pragma once

#include "compiler/analysis/polynomial.h"

/* Whether `node`, in the entry, is an integer that the host knows at each launch. */
bool is_launch_value(const Node *node);
/* Converts `goal >= 0`, whose atoms are launch values, to a relation. False if a launch is likely to violate it. */
bool make_launch_relation(const Ranges *r, const Polynomial *goal, Relation *out_relation);
