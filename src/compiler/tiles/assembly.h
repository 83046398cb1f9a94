/* Builds INTRINSIC_MATRIX_INSTRUCTION nodes: asm statements for a GPU, and calls of their emulation for the CPU. */
#pragma once

#include "base/text.h"
#include "compiler/tiles/context.h"

typedef struct Statement {
    TileLowering *l;
    LIST(Node *) operands;
    Text initialisers, outputs, inputs;
    int constraint_count, result_count;
    Node **results;
} Statement;

Statement begin_statement(TileLowering *l);
/* Returns the placeholder for `operand` in the node's template. */
const char *add_statement_operand(Statement *statement, Node *operand);

/* These return the PTX text of the new operands. Call add_asm_outputs at most once, and first. finish_asm replaces each
 * of its `values`, which give the types of the results, and with `is_read` their initial values. */
const char *add_asm_outputs(Statement *statement, int count, Node **values, bool is_read);
const char *add_asm_input(Statement *statement, Node *value);
const char *add_asm_inputs(Statement *statement, int count, Node *const *values);
const char *add_asm_text(Statement *statement, const char *constraint, const char *c_expression);
void finish_asm(Statement *statement, const char *ptx);

/* Calls `function` with a kl_emulator and `operands`. If `failure` is not NULL, a true result raises with that text. */
void emulate_instruction(TileLowering *l, const char *function, const char *failure, int count, Node *const *operands);
/* Runs `call`, in which @ is a kl_emulator, # is a u64 array of `operands`, and kl_values is an f64 array that it
 * updates. Replaces each of `values`. */
void emulate_update(TileLowering *l, const char *call, int operand_count, Node *const *operands, int value_count,
                    Node **values);
/* Lets the next emulated instruction of each lane of the warp read this lane's words: `first`, and then `second`. */
void publish_words(TileLowering *l, int first_count, Node *const *first, int second_count, Node *const *second);
