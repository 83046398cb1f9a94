/* Declares the alignment of arrays. NVRTC merges accesses to adjacent elements into one of up to 16 bytes if it
 * knows that the address is aligned. But it then no longer uses read-only loads, so alignment is declared only where
 * such a merge is likely: the parts of a complex number, `a[4 * i + k]`, or a loop over rows of a constant length. */
#pragma once

#include "compiler/program/pass_context.h"

void declare_alignment(PassContext *p);
