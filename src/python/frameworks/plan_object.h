/* kernlet._core.OperatorPlan, from which kernlet.torch and kernlet.jax make operators. */
#pragma once

#include "python/support/python_api.h"

int add_operator_plans(PyObject *module);
