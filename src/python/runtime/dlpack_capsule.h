/* The names of the capsules that carry DLPack tensors. A consumer renames a capsule to take ownership of its tensor. */
#pragma once

#include "python/support/python_api.h"

#include "runtime/interop/dlpack.h"

#define VERSIONED_CAPSULE "dltensor_versioned"
#define LEGACY_CAPSULE "dltensor"
