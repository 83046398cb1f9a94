/* Numba's ABI: how it flattens arguments into C parameters, and results into a struct. External functions and the entry
 * points that other code calls use it. */
#pragma once

#include "compiler/codegen/printer.h"

typedef struct AbiSlot { /* One C parameter, or one member of a returned struct. */
    ScalarType type;
    int component;     /* The index of the component that it holds, or -1 if Kernlet does not use it. If -1, it holds */
    const Type *array; /* the item count of an array of this type, */
    size_t constant;   /* or this value if `array` is NULL. */
} AbiSlot;

typedef struct AbiSlots {
    LIST(AbiSlot) list;
    int component_count;
} AbiSlots;

/* Skips any of `types` that is NULL. */
AbiSlots list_abi_slots(Arena *arena, int count, const Type *const *types);
/* The comma-separated values of `slots`, given a C expression for each component. */
const char *format_slot_values(Arena *arena, const AbiSlots *slots, const char *const *components);
/* The C type for a result of type `type`. Declares a struct if there are several `slots`. */
const char *declare_result_type(CPrinter *printer, const AbiSlots *slots, const Type *type);
/* An lvalue for each component of a variable named `result`, whose type came from declare_result_type. */
const char **list_result_components(Arena *arena, const AbiSlots *slots);
