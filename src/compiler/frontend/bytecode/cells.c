/* Finds the variables that a function shares with its inner and enclosing functions. A free variable of an inner
 * function is the variable of the same name in the function that defines it. */
#include "compiler/frontend/bytecode/error_messages.h"
#include "compiler/frontend/bytecode/reader.h"

#include <string.h>

typedef struct VariableSharing {
    bool is_captured, is_assigned_inside, is_assigned_here;
} VariableSharing;

static int get_first_free_index(const Bytecode *bytecode) { return bytecode->variables.count - bytecode->free_count; }

/* Searches backwards, because the hidden variable of an inlined comprehension may have the name of a free variable. */
static int find_variable(BytecodeReader *r, const Bytecode *bytecode, const char *name) {
    for (int i = bytecode->variables.count - 1; i >= 0; i--)
        if (!strcmp(bytecode->variables.items[i], name)) return i;
    arena_throw(r->arena, status_new(KL_UNSUPPORTED, ERROR_MALFORMED));
}

/* Returns an entry for each variable of `bytecode`. */
static const VariableSharing *analyse_sharing(BytecodeReader *r, const Bytecode *bytecode) {
    VariableSharing *sharing = NEW_ARRAY(r->arena, VariableSharing, bytecode->variables.count);
    InstructionList instructions = bytecode->free_count ? bytecode_decode(r->arena, bytecode) : (InstructionList){0};
    EACH (instruction, instructions) {
        if (instruction.kind == DO_STORE || instruction.kind == DO_DELETE)
            sharing[instruction.operand].is_assigned_here = true;
    }
    EACH (code, bytecode->inner_codes) {
        const Bytecode *inner = r->resolver->get_code(r->resolver, r->arena, code)->bytecode;
        const VariableSharing *inside = inner->free_count ? analyse_sharing(r, inner) : NULL;
        for (int i = get_first_free_index(inner); inside && i < inner->variables.count; i++) {
            VariableSharing *outside = &sharing[find_variable(r, bytecode, inner->variables.items[i])];
            outside->is_captured = true;
            outside->is_assigned_inside |= inside[i].is_assigned_here || inside[i].is_assigned_inside;
        }
    }
    return sharing;
}

void find_shared_cells(BytecodeReader *r) {
    const VariableSharing *sharing = analyse_sharing(r, r->bytecode);
    EACH (name, r->bytecode->variables) {
        VariableSharing shared = sharing[name_index];
        int free_index =
            name_index >= get_first_free_index(r->bytecode) ? name_index - get_first_free_index(r->bytecode) : -1;
        bool is_assigned = free_index >= 0 && (shared.is_assigned_here || shared.is_assigned_inside);
        if (!shared.is_captured && !is_assigned) continue;
        PUSH(r->arena, r->untyped->shared_cells, ((SharedCell){name, free_index, is_assigned}));
        PUSH(r->arena, r->shared_cells, ((CellVariable){name_index, shared.is_assigned_inside}));
    }
}

const int *map_inner_cells(BytecodeReader *r, const Bytecode *inner) {
    int *cells = NEW_ARRAY(r->arena, int, inner->free_count);
    for (int i = 0; i < inner->free_count; i++) {
        int variable = find_variable(r, r->bytecode, inner->variables.items[get_first_free_index(inner) + i]);
        EACH (cell, r->shared_cells) {
            if (cell.variable == variable) cells[i] = cell_index;
        }
    }
    return cells;
}
