/* The state that the parts of the bytecode reader share. */
#pragma once

#include "compiler/frontend/bytecode/bytecode.h"
#include "compiler/frontend/bytecode/ssa_builder.h"
#include "compiler/frontend/bytecode/untyped_function.h"

typedef struct ContainerItem { /* Of a list or dict under construction. These form a persistent linked list. */
    const struct ContainerItem *previous;
    Node *value;
    const char *key; /* NULL unless it is a constant string. */
    bool is_starred;
} ContainerItem;

/* Kernels have no dicts or mutable lists, but CPython builds long or starred tuples and calls from them. So they stay
 * on the stack as symbolic lists of items until an instruction consumes them. */
typedef enum StackSlotKind { SLOT_VALUE, SLOT_NULL, SLOT_LIST, SLOT_DICT } StackSlotKind;

typedef struct StackSlot {
    StackSlotKind kind;
    Node *value;
    /* The node that was pushed, of which `value` may be an SSA placeholder. Valid only for what CPython itself pushes,
     * such as a keyword's name, which is the same on every path into a block. */
    Node *origin;
    const ContainerItem *items; /* The last item of a list or dict. */
    const SourceLocation *location;
} StackSlot;

typedef LIST(StackSlot) SlotList;

enum { REDUCER_SLOT, ACCUMULATOR_SLOT }; /* The bottom of the stack in a generator expression. */

typedef struct CellVariable {
    int variable;
    bool is_assigned_by_calls; /* An inner function assigns it. */
} CellVariable;

typedef struct BytecodeReader {
    Arena *arena;
    ObjectResolver *resolver;
    const Bytecode *bytecode;
    UntypedFunction *untyped;
    LIST(CellVariable) shared_cells; /* Parallel to `untyped->shared_cells`. */
    SsaBuilder ssa;                  /* The function's variables, and then one for each stack depth. */
    Block *block;                    /* NULL after reader_reject, when new nodes are discarded. */
    SlotList stack;
    const SourceLocation *location;
} BytecodeReader;

/* ---- stack.c ---- */

Node *reader_add_node(BytecodeReader *r, Op op, int count, Node *const *args);
/* Ends the block with a PY_REJECT node whose message is `text`. */
void reader_reject(BytecodeReader *r, const char *text);
/* Executes an instruction that is not a terminator. */
void reader_execute(BytecodeReader *r, const Instruction *instruction);
Node *reader_pop(BytecodeReader *r);
/* If a list is on top of the stack, converts it to a value. */
void reader_finish_list(BytecodeReader *r);
/* Adds a node whose operands are `args` and then the shared cells. */
Node *reader_add_node_with_cells(BytecodeReader *r, Op op, int count, Node *const *args);

/* ---- cells.c ---- */

void find_shared_cells(BytecodeReader *r);
/* Maps each free variable of `inner` to its index in `r->shared_cells`. */
const int *map_inner_cells(BytecodeReader *r, const Bytecode *inner);
