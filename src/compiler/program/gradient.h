/* What makes a program a backward kernel. transforms/autodiff/differentiate.h describes how it is derived. */
#pragma once

#include "compiler/program/object_resolver.h"

typedef struct Gradient {
    /* The program's last parameters are a gradient array for each input, and then for each output. */
    int input_count, output_count;
    const int *arguments; /* For each gradient array, the index of the argument that it belongs to. */
    int64_t tape_size;    /* The bytes of tape for each thread, or 0 to derive that from the loops' bounds. */
    /* For error messages, and valid only during differentiation. Both are NULL if the source is not available. */
    ObjectResolver *resolver;
    const char *(*format_location)(Arena *arena, ObjectResolver *resolver, const char *prefix,
                                   const SourceLocation *location, bool has_caret);
    kl_export_plan plan; /* Set by differentiate_kernel. */
} Gradient;
