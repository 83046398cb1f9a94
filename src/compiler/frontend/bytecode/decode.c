/* Decodes the opcodes of CPython 3.11 to 3.15 into the instructions of bytecode.h. No other file knows the version.
 *
 * Opcodes are found by name, because their numbers change with every release. To support a new release, give each new
 * opcode a row in `opcodes`, and compare the stack effects of the old ones with its `dis` documentation. */
#include "compiler/frontend/bytecode/bytecode.h"
#include "compiler/frontend/bytecode/error_messages.h"

#include <string.h>

typedef struct Decoder {
    Arena *arena;
    const Bytecode *bytecode;
    int version;
    InstructionList instructions;
    LIST(int) jumps; /* The indices of the jumps whose `operand` is still the index of a code unit. */
    /* The current opcode. */
    const struct OpcodeHandler *handler;
    int argument;
    int next_unit; /* The code unit after its inline cache entries. */
    const SourceLocation *location;
    bool has_keywords; /* A KW_NAMES has been decoded, and its CALL has not. */
    bool skips_next;
    bool is_in_builtin_guard; /* See decode_common_constant. */
} Decoder;

typedef struct OpcodeHandler {
    const char *name;
    void (*decode)(Decoder *d);
    InstructionKind kind; /* This and the following members parameterise a `decode` that several rows share. */
    int operand;
    const char *text;
} OpcodeHandler;

static Instruction *add_text_instruction(Decoder *d, InstructionKind kind, int operand, const char *text) {
    PUSH(d->arena, d->instructions, ((Instruction){kind, operand, .text = text, .location = d->location}));
    return &d->instructions.items[d->instructions.count - 1];
}

static Instruction *add_instruction(Decoder *d, InstructionKind kind, int operand) {
    return add_text_instruction(d, kind, operand, NULL);
}
static void add_constant(Decoder *d, Object *object) { add_instruction(d, DO_CONSTANT, 0)->object = object; }
static void add_operator(Decoder *d, const char *name, int count) { add_text_instruction(d, DO_OPERATOR, count, name); }
static void add_rejection(Decoder *d, const char *text) { add_text_instruction(d, DO_REJECT, 0, text); }

static int check_index(Decoder *d, int index, int count) {
    if (index < 0 || index >= count) arena_throw(d->arena, status_new(KL_UNSUPPORTED, ERROR_MALFORMED));
    return index;
}

static const char *get_name(Decoder *d, int index) {
    return d->bytecode->names.items[check_index(d, index, d->bytecode->names.count)];
}

/* ---- Opcodes that the table describes completely ---- */

static void decode_no_op(Decoder *d) { (void)d; }
static void decode_fixed(Decoder *d) {
    add_text_instruction(d, d->handler->kind, d->handler->operand, d->handler->text);
}
static void decode_with_argument(Decoder *d) { add_instruction(d, d->handler->kind, d->argument); }
static void decode_unsupported(Decoder *d) { add_rejection(d, d->handler->text); }

/* ---- Names and constants ---- */

static void add_variable(Decoder *d, InstructionKind kind, int index) {
    add_instruction(d, kind, check_index(d, index, d->bytecode->variables.count));
}

static void decode_variable(Decoder *d) { add_variable(d, d->handler->kind, d->argument); }

static void decode_two_variables(Decoder *d) {
    add_variable(d, d->handler->kind, d->argument >> 4);
    add_variable(d, (InstructionKind)d->handler->operand, d->argument & 15);
}

static void decode_constant(Decoder *d) {
    add_constant(d, d->bytecode->constants.items[check_index(d, d->argument, d->bytecode->constants.count)]);
}

static void decode_small_integer(Decoder *d) {
    add_constant(d, d->bytecode->interpreter->small_integers[d->argument & 255]);
}
static void decode_assertion_error(Decoder *d) { add_constant(d, d->bytecode->interpreter->assertion_error); }

/* From 3.14, a call of tuple, all, any, list or set on a generator expression is guarded: COPY, LOAD_COMMON_CONSTANT,
 * IS_OP and a jump to the ordinary call, or else an inlined loop. The guard is decoded as that jump alone. */
static void decode_common_constant(Decoder *d) {
    bool follows_copy = d->instructions.count && d->instructions.items[d->instructions.count - 1].kind == DO_COPY;
    d->is_in_builtin_guard = follows_copy && d->argument >= 2 && d->argument <= 6;
    if (d->is_in_builtin_guard)
        d->instructions.count--;
    else
        add_constant(d, d->bytecode->interpreter->common_constants[d->argument & 255]);
}

static void decode_global(Decoder *d) {
    bool is_callee = d->argument & 1;
    if (is_callee && d->version < 13) add_instruction(d, DO_NULL, 0);
    add_text_instruction(d, DO_GLOBAL, 0, get_name(d, d->argument >> 1));
    if (is_callee && d->version >= 13) add_instruction(d, DO_NULL, 0);
}

static void decode_import_name(Decoder *d) {
    add_text_instruction(d, DO_IMPORT, 0, get_name(d, d->version >= 15 ? d->argument >> 2 : d->argument));
}

static void decode_import_from(Decoder *d) {
    add_instruction(d, DO_COPY, 1);
    add_text_instruction(d, DO_ATTRIBUTE, 1, get_name(d, d->argument));
}

static void decode_load_attribute(Decoder *d) {
    add_text_instruction(d, DO_ATTRIBUTE, 1, get_name(d, d->version >= 12 ? d->argument >> 1 : d->argument));
    if (d->version >= 12 && d->argument & 1) add_instruction(d, DO_NULL, 0);
}

static void decode_load_method(Decoder *d) {
    decode_load_attribute(d);
    add_instruction(d, DO_NULL, 0);
}

static void decode_store_attribute(Decoder *d) {
    add_instruction(d, DO_SWAP, 2);
    add_text_instruction(d, DO_ATTRIBUTE, 2, get_name(d, d->argument));
    add_instruction(d, DO_POP, 0);
}

/* ---- Operators ---- */

static void decode_binary(Decoder *d) {
    static const char *const names[] = {
        "operator.add",       "operator.and_",    "operator.floordiv", "operator.lshift", "operator.matmul",
        "operator.mul",       "operator.mod",     "operator.or_",      "operator.pow",    "operator.rshift",
        "operator.sub",       "operator.truediv", "operator.xor",      "operator.iadd",   "operator.iand",
        "operator.ifloordiv", "operator.ilshift", "operator.imatmul",  "operator.imul",   "operator.imod",
        "operator.ior",       "operator.ipow",    "operator.irshift",  "operator.isub",   "operator.itruediv",
        "operator.ixor",      "operator.getitem",
    };
    add_operator(d, names[check_index(d, d->argument, COUNT_OF(names))], 2);
}

static void decode_compare(Decoder *d) {
    static const char *const names[] = {"operator.lt", "operator.le", "operator.eq",
                                        "operator.ne", "operator.gt", "operator.ge"};
    int flag_bits = d->version >= 13 ? 5 : d->version == 12 ? 4 : 0;
    add_operator(d, names[check_index(d, d->argument >> flag_bits, COUNT_OF(names))], 2);
}

static void decode_is(Decoder *d) {
    if (d->is_in_builtin_guard) return;
    add_operator(d, "operator.is_", 2);
    if (d->argument) add_operator(d, "operator.not_", 1);
}

static void decode_contains(Decoder *d) {
    add_instruction(d, DO_SWAP, 2);
    add_operator(d, "operator.contains", 2);
    if (d->argument) add_operator(d, "operator.not_", 1);
}

/* A following branch or `not` converts its operand to bool anyway. */
static void decode_to_bool(Decoder *d) {
    for (int unit = d->next_unit; unit < d->bytecode->unit_count; unit++) {
        const char *name = d->bytecode->interpreter->opcodes[d->bytecode->units[2 * (size_t)unit]].name;
        if (name && (strstr(name, "POP_JUMP_IF") || !strcmp(name, "UNARY_NOT"))) return;
        if (!name || strcmp(name, "EXTENDED_ARG") != 0) break;
    }
    add_operator(d, "bool", 1);
}

static void decode_store_item(Decoder *d) {
    add_instruction(d, DO_SWAP, 2);
    add_instruction(d, DO_SWAP, 3);
    add_operator(d, "operator.setitem", 3);
    add_instruction(d, DO_POP, 0);
}

static void decode_build_slice(Decoder *d) {
    if (d->argument != 3) add_constant(d, NULL);
    add_operator(d, "slice", 3);
}

static void decode_load_slice(Decoder *d) {
    decode_build_slice(d);
    add_operator(d, "operator.getitem", 2);
}

static void decode_store_slice(Decoder *d) {
    decode_build_slice(d);
    decode_store_item(d);
}

static void decode_intrinsic(Decoder *d) {
    enum { UNARY_POSITIVE = 5, LIST_TO_TUPLE = 6 };
    if (d->argument == UNARY_POSITIVE)
        add_operator(d, "operator.pos", 1);
    else if (d->argument == LIST_TO_TUPLE)
        add_instruction(d, DO_LIST_TO_TUPLE, 0);
    else
        add_rejection(d, "type parameters and 'type' statements are not supported in kernels");
}

/* A literal adds to the container just below the top. Only a comprehension has a greater depth. */
static void decode_add_to_container(Decoder *d) {
    if (d->argument == 1)
        add_instruction(d, d->handler->kind, 0);
    else
        add_rejection(d, ERROR_COMPREHENSION);
}

/* ---- Calls and functions ---- */

static void decode_keyword_names(Decoder *d) {
    decode_constant(d);
    d->has_keywords = true;
}

static void decode_call(Decoder *d) {
    add_instruction(d, d->has_keywords ? DO_CALL_KEYWORDS : DO_CALL, d->argument);
    d->has_keywords = false;
}

static void decode_call_starred(Decoder *d) {
    if (d->version < 14 && !(d->argument & 1)) add_instruction(d, DO_NULL, 0);
    add_instruction(d, DO_CALL_STARRED, 0);
}

static void decode_make_function(Decoder *d) {
    add_instruction(d, DO_FUNCTION, 0);
    for (int attribute = FUNCTION_CLOSURE; attribute && d->version < 13; attribute >>= 1)
        if (d->argument & attribute) add_instruction(d, DO_FUNCTION_ATTRIBUTE, attribute);
}

/* ---- Control flow ---- */

enum { FORWARD = 1, BACKWARD = -1 };

static void add_jump(Decoder *d, InstructionKind kind, int direction) {
    PUSH(d->arena, d->jumps, d->instructions.count);
    add_instruction(d, kind, check_index(d, d->next_unit + direction * d->argument, d->bytecode->unit_count));
}

static void decode_jump(Decoder *d) {
    add_jump(d, d->is_in_builtin_guard ? DO_JUMP : d->handler->kind, d->handler->operand);
    d->is_in_builtin_guard = false;
}

static void decode_jump_on_none(Decoder *d) {
    add_constant(d, NULL);
    add_operator(d, "operator.is_", 2);
    decode_jump(d);
}

static void decode_jump_or_pop(Decoder *d) {
    add_instruction(d, DO_COPY, 1);
    decode_jump(d);
    add_instruction(d, DO_POP, 0);
}

/* From 3.15 an iterator takes two stack entries. The loop state is the upper one. */
static int get_iterator_size(const Decoder *d) { return d->version >= 15 ? 2 : 1; }

static void decode_get_iterator(Decoder *d) {
    add_instruction(d, DO_ITERATE, 0);
    if (get_iterator_size(d) == 1) return;
    add_instruction(d, DO_NULL, 0);
    add_instruction(d, DO_SWAP, 2);
}

static void decode_pop_iterator(Decoder *d) {
    for (int i = 0; i < get_iterator_size(d); i++) add_instruction(d, DO_POP, 0);
}

/* Pops the exhausted iterator itself, as 3.11 does. */
static void decode_for_iterator(Decoder *d) {
    add_instruction(d, DO_HAS_NEXT, 0);
    int branch = d->instructions.count;
    add_instruction(d, DO_JUMP_IF_TRUE, 0);
    decode_pop_iterator(d);
    add_jump(d, DO_JUMP, FORWARD);
    d->instructions.items[branch].operand = d->instructions.count;
    add_instruction(d, DO_NEXT, 0);
}

/* 3.12 pops the iterator here, and later versions in the next opcode. decode_for_iterator has already done so. */
static void decode_end_for(Decoder *d) { d->skips_next = d->version >= 13; }

static void decode_return_constant(Decoder *d) {
    decode_constant(d);
    add_instruction(d, DO_RETURN, 0);
}

/* A generator starts with the value that was sent to it on its stack. */
static void decode_return_generator(Decoder *d) {
    if (d->bytecode->is_generator_expression)
        add_constant(d, NULL);
    else
        add_rejection(d, ERROR_GENERATOR);
}

static void decode_yield(Decoder *d) {
    add_instruction(d, DO_ACCUMULATE, 0);
    int branch = d->instructions.count;
    add_instruction(d, DO_JUMP_IF_FALSE, 0);
    add_constant(d, NULL);
    add_instruction(d, DO_RETURN, 0);
    d->instructions.items[branch].operand = d->instructions.count;
    add_constant(d, NULL);
}

static void decode_raise(Decoder *d) {
    if (d->argument == 2) add_instruction(d, DO_POP, 0); /* The cause. */
    if (d->argument)
        add_instruction(d, DO_RAISE, 0);
    else
        add_rejection(d, ERROR_RERAISE);
}

/* bytecode_decode recognises EXTENDED_ARG by the address of this function. */
static void decode_extended_argument(Decoder *d) { (void)d; }

#define OPERATOR(name, count) decode_fixed, DO_OPERATOR, count, name
#define REJECT(message) decode_unsupported, .text = message

static const OpcodeHandler opcodes[] = {
    {"EXTENDED_ARG", decode_extended_argument},
    {"NOP", decode_no_op},
    {"RESUME", decode_no_op},
    {"NOT_TAKEN", decode_no_op},
    {"PRECALL", decode_no_op},
    {"MAKE_CELL", decode_no_op},
    {"COPY_FREE_VARS", decode_no_op},
    {"POP_TOP", decode_fixed, DO_POP},
    {"PUSH_NULL", decode_fixed, DO_NULL},
    {"COPY", decode_with_argument, DO_COPY},
    {"SWAP", decode_with_argument, DO_SWAP},

    {"LOAD_CONST", decode_constant},
    {"LOAD_SMALL_INT", decode_small_integer},
    {"LOAD_COMMON_CONSTANT", decode_common_constant},
    {"LOAD_ASSERTION_ERROR", decode_assertion_error},
    {"LOAD_GLOBAL", decode_global},
    {"LOAD_FAST", decode_variable, DO_LOAD},
    {"LOAD_FAST_CHECK", decode_variable, DO_LOAD},
    {"LOAD_FAST_BORROW", decode_variable, DO_LOAD},
    {"LOAD_DEREF", decode_variable, DO_LOAD},
    {"LOAD_CLOSURE", decode_variable, DO_LOAD},
    {"STORE_FAST", decode_variable, DO_STORE},
    {"STORE_DEREF", decode_variable, DO_STORE},
    {"DELETE_FAST", decode_variable, DO_DELETE},
    {"DELETE_DEREF", decode_variable, DO_DELETE},
    {"LOAD_FAST_LOAD_FAST", decode_two_variables, DO_LOAD, DO_LOAD},
    {"LOAD_FAST_BORROW_LOAD_FAST_BORROW", decode_two_variables, DO_LOAD, DO_LOAD},
    {"STORE_FAST_LOAD_FAST", decode_two_variables, DO_STORE, DO_LOAD},
    {"STORE_FAST_STORE_FAST", decode_two_variables, DO_STORE, DO_STORE},
    {"IMPORT_NAME", decode_import_name},
    {"IMPORT_FROM", decode_import_from},
    {"LOAD_ATTR", decode_load_attribute},
    {"LOAD_METHOD", decode_load_method},
    {"STORE_ATTR", decode_store_attribute},

    {"BINARY_OP", decode_binary},
    {"COMPARE_OP", decode_compare},
    {"IS_OP", decode_is},
    {"CONTAINS_OP", decode_contains},
    {"TO_BOOL", decode_to_bool},
    {"UNARY_POSITIVE", OPERATOR("operator.pos", 1)},
    {"UNARY_NEGATIVE", OPERATOR("operator.neg", 1)},
    {"UNARY_INVERT", OPERATOR("operator.invert", 1)},
    {"UNARY_NOT", OPERATOR("operator.not_", 1)},
    {"BINARY_SUBSCR", OPERATOR("operator.getitem", 2)},
    {"STORE_SUBSCR", decode_store_item},
    {"BUILD_SLICE", decode_build_slice},
    {"BINARY_SLICE", decode_load_slice},
    {"STORE_SLICE", decode_store_slice},
    {"CALL_INTRINSIC_1", decode_intrinsic},

    {"BUILD_TUPLE", decode_with_argument, DO_TUPLE},
    {"BUILD_LIST", decode_with_argument, DO_LIST},
    {"LIST_APPEND", decode_add_to_container, DO_APPEND},
    {"LIST_EXTEND", decode_add_to_container, DO_EXTEND},
    {"LIST_TO_TUPLE", decode_fixed, DO_LIST_TO_TUPLE},
    {"BUILD_MAP", decode_with_argument, DO_DICT},
    {"BUILD_CONST_KEY_MAP", decode_with_argument, DO_KEYED_DICT},
    {"MAP_ADD", decode_add_to_container, DO_DICT_ADD},
    {"UNPACK_SEQUENCE", decode_with_argument, DO_UNPACK},
    {"UNPACK_EX", decode_with_argument, DO_UNPACK_STAR},

    {"KW_NAMES", decode_keyword_names},
    {"CALL", decode_call},
    {"CALL_KW", decode_with_argument, DO_CALL_KEYWORDS},
    {"CALL_FUNCTION_EX", decode_call_starred},
    {"MAKE_FUNCTION", decode_make_function},
    {"SET_FUNCTION_ATTRIBUTE", decode_with_argument, DO_FUNCTION_ATTRIBUTE},

    {"JUMP_FORWARD", decode_jump, DO_JUMP, FORWARD},
    {"JUMP_BACKWARD", decode_jump, DO_JUMP, BACKWARD},
    {"JUMP_BACKWARD_NO_INTERRUPT", decode_jump, DO_JUMP, BACKWARD},
    {"POP_JUMP_IF_TRUE", decode_jump, DO_JUMP_IF_TRUE, FORWARD},
    {"POP_JUMP_IF_FALSE", decode_jump, DO_JUMP_IF_FALSE, FORWARD},
    {"POP_JUMP_IF_NONE", decode_jump_on_none, DO_JUMP_IF_TRUE, FORWARD},
    {"POP_JUMP_IF_NOT_NONE", decode_jump_on_none, DO_JUMP_IF_FALSE, FORWARD},
    {"POP_JUMP_FORWARD_IF_TRUE", decode_jump, DO_JUMP_IF_TRUE, FORWARD},
    {"POP_JUMP_FORWARD_IF_FALSE", decode_jump, DO_JUMP_IF_FALSE, FORWARD},
    {"POP_JUMP_FORWARD_IF_NONE", decode_jump_on_none, DO_JUMP_IF_TRUE, FORWARD},
    {"POP_JUMP_FORWARD_IF_NOT_NONE", decode_jump_on_none, DO_JUMP_IF_FALSE, FORWARD},
    {"POP_JUMP_BACKWARD_IF_TRUE", decode_jump, DO_JUMP_IF_TRUE, BACKWARD},
    {"POP_JUMP_BACKWARD_IF_FALSE", decode_jump, DO_JUMP_IF_FALSE, BACKWARD},
    {"POP_JUMP_BACKWARD_IF_NONE", decode_jump_on_none, DO_JUMP_IF_TRUE, BACKWARD},
    {"POP_JUMP_BACKWARD_IF_NOT_NONE", decode_jump_on_none, DO_JUMP_IF_FALSE, BACKWARD},
    {"JUMP_IF_TRUE_OR_POP", decode_jump_or_pop, DO_JUMP_IF_TRUE, FORWARD},
    {"JUMP_IF_FALSE_OR_POP", decode_jump_or_pop, DO_JUMP_IF_FALSE, FORWARD},
    {"GET_ITER", decode_get_iterator},
    {"FOR_ITER", decode_for_iterator},
    {"END_FOR", decode_end_for},
    {"POP_ITER", decode_pop_iterator},
    {"RETURN_VALUE", decode_fixed, DO_RETURN},
    {"RETURN_CONST", decode_return_constant},
    {"RETURN_GENERATOR", decode_return_generator},
    {"YIELD_VALUE", decode_yield},
    {"RAISE_VARARGS", decode_raise},

    {"BEFORE_WITH", REJECT(ERROR_WITH)},
    {"LOAD_SPECIAL", REJECT(ERROR_WITH)},
    {"LOAD_FAST_AND_CLEAR", REJECT(ERROR_COMPREHENSION)},
    {"BUILD_SET", REJECT(ERROR_SET)},
    {"DICT_UPDATE", REJECT(ERROR_DICT)},
    {"DICT_MERGE", REJECT(ERROR_KEYWORDS)},
    {"FORMAT_VALUE", REJECT(ERROR_FORMAT)},
    {"FORMAT_SIMPLE", REJECT(ERROR_FORMAT)},
    {"FORMAT_WITH_SPEC", REJECT(ERROR_FORMAT)},
    {"CONVERT_VALUE", REJECT(ERROR_FORMAT)},
    {"BUILD_STRING", REJECT(ERROR_FORMAT)},
    {"BUILD_INTERPOLATION", REJECT(ERROR_FORMAT)},
    {"BUILD_TEMPLATE", REJECT(ERROR_FORMAT)},
    {"STORE_GLOBAL", REJECT(ERROR_GLOBAL)},
    {"DELETE_GLOBAL", REJECT(ERROR_GLOBAL)},
    {"DELETE_SUBSCR", REJECT(ERROR_DELETE)},
    {"DELETE_ATTR", REJECT(ERROR_DELETE)},
    {"LOAD_BUILD_CLASS", REJECT(ERROR_CLASS)},
    {"MATCH_SEQUENCE", REJECT(ERROR_PATTERN)},
    {"MATCH_MAPPING", REJECT(ERROR_PATTERN)},
    {"MATCH_CLASS", REJECT(ERROR_PATTERN)},
};

void interpreter_add_opcode(Interpreter *interpreter, int opcode, const char *name) {
    interpreter->opcodes[opcode].name = name;
    for (int i = 0; i < COUNT_OF(opcodes); i++)
        if (!strcmp(opcodes[i].name, name)) interpreter->opcodes[opcode].handler = &opcodes[i];
}

/* Each byte holds six bits, most significant first. Bit 6 is the continuation bit. */
static int read_varint(const Bytecode *bytecode, int *offset) {
    unsigned number = 0, byte = 64;
    while (byte & 64 && *offset < bytecode->exception_table_size) {
        byte = bytecode->exception_table[(*offset)++];
        number = number << 6 | (byte & 63);
    }
    return (int)(number & 0x3fffffff);
}

/* `try` leaves no opcode, only rows of (start, size, handler, depth) in the exception table. `with`, comprehensions
 * and generators have rows too, but an opcode of their own is rejected before the first unit that a row covers. Those
 * of a generator expression only convert StopIteration. */
static const bool *find_protected_units(Arena *arena, const Bytecode *bytecode) {
    bool *is_protected = NEW_ARRAY(arena, bool, bytecode->unit_count);
    for (int offset = 0; !bytecode->is_generator_expression && offset < bytecode->exception_table_size;) {
        int start = read_varint(bytecode, &offset), end = start + read_varint(bytecode, &offset);
        for (int unit = start; unit < end && unit < bytecode->unit_count; unit++) is_protected[unit] = true;
        read_varint(bytecode, &offset);
        read_varint(bytecode, &offset);
    }
    return is_protected;
}

/* The inline cache entries that follow an opcode are zero in co_code. */
static int skip_cache_entries(const Bytecode *bytecode, int unit) {
    while (unit < bytecode->unit_count && !bytecode->units[2 * (size_t)unit]) unit++;
    return unit;
}

static void decode_opcode(Decoder *d, int opcode, bool is_protected) {
    const char *name = d->bytecode->interpreter->opcodes[opcode].name;
    if (d->skips_next)
        d->skips_next = false;
    else if (is_protected && !(d->handler && d->handler->decode == decode_unsupported))
        add_rejection(d, ERROR_TRY);
    else if (d->handler)
        d->handler->decode(d);
    else
        add_rejection(d, arena_format(d->arena, "this is not supported in kernels (opcode %s)", name ? name : "?"));
}

InstructionList bytecode_decode(Arena *arena, const Bytecode *bytecode) {
    Decoder d = {arena, bytecode, bytecode->interpreter->minor_version};
    const bool *is_protected = find_protected_units(arena, bytecode);
    int *first_instructions = NEW_ARRAY(arena, int, bytecode->unit_count); /* Indexed by code unit. */
    int high_bits = 0;
    check_index(&d, 0, bytecode->unit_count);
    for (int unit = 0; unit < bytecode->unit_count; unit = d.next_unit) {
        int opcode = bytecode->units[2 * (size_t)unit];
        first_instructions[unit] = d.instructions.count;
        d.handler = bytecode->interpreter->opcodes[opcode].handler;
        d.argument = check_index(&d, high_bits, 1 << 16) << 8 | bytecode->units[2 * (size_t)unit + 1];
        d.next_unit = skip_cache_entries(bytecode, unit + 1);
        d.location = bytecode->locations[unit];
        high_bits = d.handler && d.handler->decode == decode_extended_argument ? d.argument : 0;
        decode_opcode(&d, opcode, is_protected[unit]);
    }
    add_rejection(&d, ERROR_MALFORMED); /* In case control falls off the end. */
    EACH (jump, d.jumps) d.instructions.items[jump].operand = first_instructions[d.instructions.items[jump].operand];
    EACH (instruction, d.instructions) {
        if (is_jump_instruction(instruction.kind)) d.instructions.items[instruction.operand].is_jump_target = true;
    }
    return d.instructions;
}
