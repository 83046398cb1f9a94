#include "compiler/tiles/assembly.h"

Statement begin_statement(TileLowering *l) {
    Arena *arena = l->p->arena;
    Statement statement = {l, .initialisers = {arena}, .outputs = {arena}, .inputs = {arena}};
    PUSH(arena, statement.operands, l->memory);
    return statement;
}

const char *add_statement_operand(Statement *statement, Node *operand) {
    Arena *arena = statement->l->p->arena;
    PUSH(arena, statement->operands, operand);
    return arena_format(arena, "${%d}", statement->operands.count - 1);
}

static Node *finish_statement(Statement *statement, const char *c_template, ScalarType type) {
    Builder *b = &statement->l->builder;
    Node *node = build_intrinsic_with_template(b, INTRINSIC_MATRIX_INSTRUCTION, c_template, type,
                                               statement->operands.count, statement->operands.items);
    ScalarType *types = NEW_ARRAY(b->arena, ScalarType, statement->result_count);
    for (int i = 0; i < statement->result_count; i++) types[i] = statement->results[i]->type;
    Node **results = build_results(b, node, statement->result_count, types);
    for (int i = 0; i < statement->result_count; i++) statement->results[i] = results[i];
    return node;
}

/* ---- The GPU ---- */

static const char *get_constraint(ScalarType type) {
    return type == SCALAR_F32 ? "f" : get_scalar_size(type) == 8 ? "l" : "r";
}

static const char *format_register_list(Statement *statement, int count) {
    Text list = {statement->l->p->arena};
    for (int i = statement->constraint_count - count; i < statement->constraint_count; i++)
        text_format(&list, "%s%%%d", list.length ? ", " : "{", i);
    text_add(&list, "}");
    return text_get_string(&list);
}

const char *add_asm_outputs(Statement *statement, int count, Node **values, bool is_read) {
    statement->results = values;
    statement->constraint_count = statement->result_count = count;
    for (int i = 0; i < count; i++) {
        if (is_read)
            text_format(&statement->initialisers, "$[%d] = %s; ", i, add_statement_operand(statement, values[i]));
        text_format(&statement->outputs, "%s\"%s%s\"($[%d])", i ? ", " : "", is_read ? "+" : "=",
                    get_constraint(values[i]->type), i);
    }
    return format_register_list(statement, count);
}

const char *add_asm_text(Statement *statement, const char *constraint, const char *c_expression) {
    text_format(&statement->inputs, "%s\"%s\"(%s)", statement->inputs.length ? ", " : "", constraint, c_expression);
    return arena_format(statement->l->p->arena, "%%%d", statement->constraint_count++);
}

const char *add_asm_input(Statement *statement, Node *value) {
    return add_asm_text(statement, get_constraint(value->type), add_statement_operand(statement, value));
}

const char *add_asm_inputs(Statement *statement, int count, Node *const *values) {
    for (int i = 0; i < count; i++) add_asm_input(statement, values[i]);
    return format_register_list(statement, count);
}

void finish_asm(Statement *statement, const char *ptx) {
    finish_statement(statement,
                     arena_format(statement->l->p->arena, "%sasm volatile(\"%s\" : %s : %s : \"memory\")",
                                  text_get_string(&statement->initialisers), ptx, text_get_string(&statement->outputs),
                                  text_get_string(&statement->inputs)),
                     SCALAR_VOID);
}

/* ---- The CPU ---- */

static const char *format_operand_list(Statement *statement, int count, Node *const *operands) {
    Text list = {statement->l->p->arena};
    for (int i = 0; i < count; i++)
        text_format(&list, "%s%s", i ? ", " : "", add_statement_operand(statement, operands[i]));
    return text_get_string(&list);
}

/* These operands must come last, because instrument_accesses replaces the final one by a raise site. */
static const char *format_emulator(Statement *statement) {
    Builder *b = &statement->l->builder;
    Node *operands[] = {get_special_register(b, SPECIAL_WORK), statement->l->rank, build_i32(b, b->location->line),
                        build_i32(b, -1)};
    return arena_format(b->arena, "&(kl_emulator){${0}, %s}",
                        format_operand_list(statement, COUNT_OF(operands), operands));
}

void emulate_instruction(TileLowering *l, const char *function, const char *failure, int count, Node *const *operands) {
    Statement statement = begin_statement(l);
    const char *list = format_operand_list(&statement, count, operands);
    const char *call =
        arena_format(l->p->arena, "%s(%s%s%s)", function, format_emulator(&statement), count ? ", " : "", list);
    Node *has_failed = finish_statement(&statement, call, failure ? SCALAR_BOOL : SCALAR_VOID);
    if (failure) raise_tile_error(&l->builder, has_failed, failure);
}

void emulate_update(TileLowering *l, const char *call, int operand_count, Node *const *operands, int value_count,
                    Node **values) {
    Statement statement = begin_statement(l);
    statement.results = values;
    statement.result_count = value_count;
    Text text = {l->p->arena};
    text_format(&text, "{ f64 kl_values[] = {%s}; ", format_operand_list(&statement, value_count, values));
    const char *list = format_operand_list(&statement, operand_count, operands);
    for (const char *cursor = call; *cursor; cursor++)
        if (*cursor == '@')
            text_add(&text, format_emulator(&statement));
        else if (*cursor == '#')
            text_format(&text, "(u64[]){%s}", list);
        else
            text_add_bytes(&text, cursor, 1);
    text_add(&text, ";");
    for (int i = 0; i < value_count; i++)
        text_format(&text, " $[%d] = %skl_values[%d];", i, scalar_is_float(values[i]->type) ? "" : "(i64)", i);
    text_add(&text, " }");
    finish_statement(&statement, text_get_string(&text), SCALAR_VOID);
}

void publish_words(TileLowering *l, int first_count, Node *const *first, int second_count, Node *const *second) {
    Builder *b = &l->builder;
    Node **operands = NEW_ARRAY(b->arena, Node *, 1 + first_count + second_count);
    operands[0] = build_i32(b, first_count + second_count);
    for (int i = 0; i < first_count + second_count; i++)
        operands[1 + i] = i < first_count ? first[i] : second[i - first_count];
    emulate_instruction(l, "kl_emulate_publish", "the emulation has too little room for these operands",
                        1 + first_count + second_count, operands);
    build_intrinsic(b, INTRINSIC_WARP_BARRIER, SCALAR_VOID, NODES(build_u32(b, -1)));
}
