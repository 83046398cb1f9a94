/* Converting a call's arguments to the parameter types of a signature. */
#pragma once

#include "compiler/program/object_resolver.h"
#include "python/kernel/marshal.h"

typedef struct ComponentConversion { /* Produces one component of the parameters. */
    int source;                      /* The index of a component of the arguments, or -1 for `constant`. */
    ScalarType from, to;
    uint64_t constant;
} ComponentConversion;

typedef struct NarrowingCheck { /* For a conversion to a type that cannot represent every value. */
    int source, argument_index;
    ScalarType from, to;
    /* If `from` is an integer type, the valid values are `low` to `low + max_offset`, modulo 2**64. */
    uint64_t low, max_offset;
} NarrowingCheck;

typedef struct ArgumentConversion {
    bool is_viable;
    int rank_counts[CONVERSION_NONE]; /* The number of arguments that need each kind of conversion. */
    bool is_identity;                 /* The arguments' components are the parameters' components. */
    /* An integer array differs in signedness from its parameter. The signature cannot be called, but match_signedness
     * gives one that can. */
    bool signedness_differs;
    LIST(ComponentConversion) components;
    LIST(NarrowingCheck) checks;
    int *array_components; /* For each MarshalledArray, the index of its address among the parameters' components. */
} ArgumentConversion;

/* `types` are those of the `count` arguments. Run it under arena_try. */
ArgumentConversion plan_argument_conversion(Arena *arena, const MarshalledArguments *arguments,
                                            const Type *const *types, int count, const Signature *signature);
/* Returns a negative number if `a` is the better match, and zero for a tie. */
int compare_argument_conversions(const ArgumentConversion *a, const ArgumentConversion *b);
/* Returns the first check whose conversion would change the value in `components` by more than rounding, or NULL. */
const NarrowingCheck *find_failed_check(const ArgumentConversion *conversion, const uint64_t *components);
/* Returns `parameter`, with each array's element type replaced by that in `argument`, which must convert to it. */
const Type *match_signedness(Arena *arena, const Type *argument, const Type *parameter);
void apply_argument_conversion(const ArgumentConversion *conversion, const uint64_t *components,
                               uint64_t *out_components);
