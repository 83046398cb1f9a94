/* The values of a program that assumptions can be about, and the guards that test them. */
#pragma once

#include "compiler/program/assumptions.h"
#include "compiler/program/memory_access_info.h"
#include "compiler/program/program.h"

enum { MAX_ACCESS_SIZE = 16 }; /* The bytes in a GPU's widest load or store, and so the largest useful alignment. */

typedef struct GuardOperand { /* An integer or a reference among the arguments, their members and the captures. */
    const Type *type;
    int component; /* The index of its first component. */
    const char *name;
    /* The extents and strides of a captured array, which are not among a launch's components. Otherwise NULL. */
    const uint64_t *layout;
} GuardOperand;

typedef LIST(GuardOperand) GuardOperands;

GuardOperands list_guard_operands(Arena *arena, const Program *program);

static inline bool operand_is_reference(const GuardOperand *operand) {
    return operand->type->component_types[0] == SCALAR_PTR;
}

/* Any type but an array, a record or chars is treated as a raw pointer. */
MemoryReference get_operand_reference(const GuardOperand *operand);

/* Sets `assumptions->guards`, after merging `access_info->noalias` into `assumptions->noalias`. */
void build_guard_table(Arena *arena, const Program *program, Assumptions *assumptions,
                       const MemoryAccessInfo *access_info);
