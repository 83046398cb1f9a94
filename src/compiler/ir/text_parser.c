/* Values, blocks and functions may be used before their definitions, so each is allocated at its first mention. */
#include "base/text.h"
#include "compiler/ir/bits.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

typedef struct PhiSource {
    Node *phi, *value;
    Block *predecessor;
} PhiSource;

typedef struct IrParser {
    const char *cursor;
    int line;
    Builder b;
    Map functions, data;
    int undefined_count; /* Of the values, blocks and functions that have been mentioned and not yet defined. */
    /* For the current function. */
    Map values, blocks;
    LIST(PhiSource) phi_sources;
} IrParser;

static _Noreturn void raise_syntax_error(const IrParser *p, const char *expected) {
    arena_throw(p->b.arena, status_new(KL_INVALID_ARGUMENT, "line %d of the IR: expected %s before '%.*s'", p->line,
                                       expected, (int)strcspn(p->cursor, "\n"), p->cursor));
}

/* ---- Tokens ---- */

static char peek_character(IrParser *p) {
    p->cursor += strspn(p->cursor, " \t\r");
    if (*p->cursor == ';') p->cursor += strcspn(p->cursor, "\n");
    return *p->cursor;
}

static bool accept_token(IrParser *p, const char *token) {
    size_t length = strlen(token);
    peek_character(p);
    if (strncmp(p->cursor, token, length) != 0) return false;
    if (isalpha(*token) && (isalnum(p->cursor[length]) || p->cursor[length] == '_')) return false;
    p->cursor += length;
    return true;
}

static void expect_token(IrParser *p, const char *token) {
    if (!accept_token(p, token)) raise_syntax_error(p, token);
}

static void skip_blank_lines(IrParser *p) {
    while (accept_token(p, "\n")) p->line++;
}

static void expect_line_end(IrParser *p) {
    if (peek_character(p) && *p->cursor != '\n') raise_syntax_error(p, "the end of the line");
    skip_blank_lines(p);
}

/* Letters, digits, underscores and the characters of `extra`. */
static const char *parse_word(IrParser *p, const char *extra) {
    peek_character(p);
    const char *start = p->cursor;
    while (*p->cursor && (isalnum(*p->cursor) || *p->cursor == '_' || strchr(extra, *p->cursor))) p->cursor++;
    if (p->cursor == start) raise_syntax_error(p, "a name or a number");
    return arena_copy(p->b.arena, start, (size_t)(p->cursor - start));
}

static int parse_count(IrParser *p) {
    if (!isdigit(peek_character(p))) raise_syntax_error(p, "a number");
    return (int)strtol(parse_word(p, ""), NULL, 10);
}

static Text parse_string(IrParser *p) {
    Text text = {p->b.arena};
    for (expect_token(p, "\""); *p->cursor != '"'; p->cursor++) {
        char c = *p->cursor;
        if (!c || c == '\n') raise_syntax_error(p, "a closing quote");
        if (c == '\\' && isxdigit(p->cursor[1]) && isxdigit(p->cursor[2])) {
            c = (char)strtol((char[]){p->cursor[1], p->cursor[2], 0}, NULL, 16);
            p->cursor += 2;
        }
        text_add_bytes(&text, &c, 1);
    }
    p->cursor++;
    return text;
}

static const char *parse_text(IrParser *p) {
    Text text = parse_string(p);
    return text_get_string(&text);
}

/* The index in `names` of the next word, or -1. */
static int accept_one_of(IrParser *p, const char *const *names) {
    for (int i = 0; names[i]; i++)
        if (accept_token(p, names[i])) return i;
    return -1;
}

static ScalarType parse_scalar_type(IrParser *p) {
    for (ScalarType type = SCALAR_BOOL; type <= SCALAR_PTR; type++)
        if (accept_token(p, get_scalar_name(type))) return type;
    raise_syntax_error(p, "a type");
}

/* ---- Names ---- */

/* The user's name in `label`: NULL for a number, and otherwise without any suffix. */
static const char *get_stem(Arena *arena, const char *label) {
    return isdigit(*label) ? NULL : arena_copy(arena, label, strcspn(label, "."));
}

static void *find_or_allocate(IrParser *p, Map *map, const char *label, size_t size) {
    void *object = map_get(map, label, strlen(label));
    if (object) return object;
    map_put(p->b.arena, map, label, strlen(label), object = arena_alloc(p->b.arena, size));
    p->undefined_count++;
    return object;
}

/* A value that is not yet defined has the op 0, OP_CONSTANT. */
static Node *parse_definition(IrParser *p) {
    const char *label = parse_word(p, ".");
    Node *node = find_or_allocate(p, &p->values, label, sizeof(Node));
    if (node->op) raise_syntax_error(p, "a name that is not yet defined");
    node->name = get_stem(p->b.arena, label);
    p->undefined_count--;
    return node;
}

static Block *parse_block_name(IrParser *p) {
    return find_or_allocate(p, &p->blocks, parse_word(p, ""), sizeof(Block));
}

static Function *parse_function_name(IrParser *p) {
    const char *label = parse_word(p, ".");
    Function *function = find_or_allocate(p, &p->functions, label, sizeof(Function));
    function->name = get_stem(p->b.arena, label);
    return function;
}

/* ---- Operands ---- */

static Node *parse_constant(IrParser *p) {
    const char *digits = parse_word(p, "+-.");
    expect_token(p, ":");
    ScalarType type = parse_scalar_type(p);
    if (type == SCALAR_BOOL) return build_bool(&p->b, !strcmp(digits, "true"));
    bool is_decimal_float = scalar_is_float(type) && strncmp(digits, "0x", 2) != 0;
    char *end;
    uint64_t bits = is_decimal_float ? real_to_bits(type, strtod(digits, &end)) : strtoull(digits, &end, 0);
    if (*end) raise_syntax_error(p, "a number");
    return build_constant(&p->b, type, bits);
}

static Node *parse_operand(IrParser *p) {
    if (accept_token(p, "%")) return find_or_allocate(p, &p->values, parse_word(p, "."), sizeof(Node));
    if (accept_token(p, "$capture.")) return module_intern(p->b.module, OP_CAPTURE, SCALAR_PTR, parse_count(p));
    if (accept_token(p, "$")) {
        int special = accept_one_of(p, special_register_names);
        if (special < 0) raise_syntax_error(p, "a special register");
        return get_special_register(&p->b, special);
    }
    if (!accept_token(p, "@")) return parse_constant(p);
    const char *label = parse_word(p, ".");
    Node *node = map_get(&p->data, label, strlen(label));
    if (!node) raise_syntax_error(p, "the name of declared data");
    return node;
}

static bool is_at_operand(IrParser *p) {
    char next = peek_character(p);
    return (next && strchr("%$@-0123456789", next)) || !strncmp(p->cursor, "true:", 5) ||
           !strncmp(p->cursor, "false:", 6);
}

static void parse_operands(IrParser *p, Node *node) {
    LIST(Node *) operands = {0};
    while (is_at_operand(p)) {
        Node *operand = parse_operand(p);
        PUSH(p->b.arena, operands, operand);
        if (!accept_token(p, ",")) break;
    }
    node->args = operands.items;
    node->arg_count = operands.count;
}

static void parse_phi_sources(IrParser *p, Node *phi) {
    do {
        Block *predecessor = parse_block_name(p);
        Node *value = parse_operand(p);
        PUSH(p->b.arena, p->phi_sources, ((PhiSource){phi, value, predecessor}));
        phi->arg_count++;
    } while (accept_token(p, ","));
    phi->args = NEW_ARRAY(p->b.arena, Node *, phi->arg_count);
}

static void parse_successors(IrParser *p, int count) {
    for (int i = 0; i < count; i++) {
        if (i) expect_token(p, ",");
        Block *successor = p->b.block->successors[i] = parse_block_name(p);
        PUSH(p->b.arena, successor->predecessors, p->b.block);
    }
}

/* ---- Nodes ---- */

static Op parse_op(IrParser *p) {
    for (Op op = OP_PHI; op <= OP_UNREACHABLE; op++)
        if (accept_token(p, get_op_name(op))) return op;
    raise_syntax_error(p, "an operation");
}

static const Intrinsic *parse_intrinsic(IrParser *p) {
    for (IntrinsicId id = 0; id < INTRINSIC_COUNT; id++) {
        if (!accept_token(p, get_intrinsic(id)->name)) continue;
        return peek_character(p) == '"' ? create_intrinsic(p->b.arena, id, parse_text(p)) : get_intrinsic(id);
    }
    raise_syntax_error(p, "an intrinsic");
}

static Data *parse_layout(IrParser *p) {
    Data *data = NEW(p->b.arena, Data);
    if (accept_token(p, "size")) data->size = (size_t)parse_count(p);
    expect_token(p, "align");
    data->alignment = (size_t)parse_count(p);
    return data;
}

static void parse_leading_attributes(IrParser *p, Node *node) {
    switch (node->op) {
    case OP_INTRINSIC: node->intrinsic = parse_intrinsic(p); break;
    case OP_CALL: node->callee = parse_function_name(p); break;
    case OP_RESULT: node->index = parse_count(p); break;
    case OP_LOCAL: node->data = parse_layout(p); break;
    case OP_UNASSIGNED: node->text = parse_text(p); break;
    default: break;
    }
}

static void parse_trailing_attributes(IrParser *p, Node *node) {
    SourceLocation *location = NEW(p->b.arena, SourceLocation);
    node->location = location;
    if (accept_token(p, "raises")) {
        RaiseSite site = {location, .exception_name = parse_word(p, "")};
        site.text = parse_text(p);
        site.optional = accept_token(p, "optional");
        node->site = arena_copy(p->b.arena, &site, sizeof site);
    }
    for (int bit; (bit = accept_one_of(p, node_flag_names)) >= 0;) node->flags |= 1 << bit;
    *location = (SourceLocation){"<ir>", p->b.function->name, accept_token(p, "line") ? parse_count(p) : 0, -1, -1};
}

static void parse_node(IrParser *p) {
    bool has_name = accept_token(p, "%");
    Node *node = has_name ? parse_definition(p) : NEW(p->b.arena, Node);
    if (has_name) expect_token(p, "=");
    node->op = parse_op(p);
    if (accept_token(p, ".")) node->type = parse_scalar_type(p);
    parse_leading_attributes(p, node);
    (node->op == OP_PHI ? parse_phi_sources : parse_operands)(p, node);
    parse_successors(p, node->op == OP_BRANCH ? 2 : node->op == OP_JUMP);
    parse_trailing_attributes(p, node);
    node_insert(p->b.block, NULL, node);
    expect_line_end(p);
}

/* ---- Functions ---- */

static void parse_block(IrParser *p) {
    Block *block = p->b.block = parse_block_name(p);
    if (block->first) raise_syntax_error(p, "a label that is not yet defined");
    PUSH(p->b.arena, p->b.function->blocks, block);
    p->undefined_count--;
    expect_token(p, ":");
    expect_line_end(p);
    while (!block->last || block->last->op < OP_JUMP) parse_node(p);
}

static void parse_signature(IrParser *p, Function *function) {
    for (expect_token(p, "("); accept_token(p, "%"); accept_token(p, ",")) {
        Node *parameter = parse_definition(p);
        expect_token(p, ":");
        parameter->op = OP_PARAMETER;
        parameter->type = parse_scalar_type(p);
        parameter->index = function->parameters.count;
        PUSH(p->b.arena, function->parameters, parameter);
    }
    expect_token(p, ")");
    if (accept_token(p, "->"))
        for (expect_token(p, "("); !accept_token(p, ")"); accept_token(p, ","))
            PUSH(p->b.arena, function->results, parse_scalar_type(p));
    int inlining = accept_one_of(p, inlining_names);
    function->inlining = inlining < 0 ? INLINE_AUTO : inlining;
}

static void assign_phi_operands(IrParser *p) {
    EACH (source, p->phi_sources) {
        const Block *block = source.phi->block;
        bool is_predecessor = false;
        EACH (predecessor, block->predecessors) is_predecessor |= predecessor == source.predecessor;
        int index = is_predecessor ? get_predecessor_index(block, source.predecessor) : -1;
        if (index < 0 || source.phi->arg_count != block->predecessors.count || source.phi->args[index])
            raise_syntax_error(p, "one operand of each phi for each predecessor");
        source.phi->args[index] = source.value;
    }
}

static void parse_function(IrParser *p) {
    Function *function = p->b.function = parse_function_name(p);
    if (function->blocks.count) raise_syntax_error(p, "a function that is not yet defined");
    p->undefined_count--;
    p->values = p->blocks = (Map){0};
    p->phi_sources.count = 0;
    function->id = p->b.module->functions.count;
    PUSH(p->b.arena, p->b.module->functions, function);
    parse_signature(p, function);
    expect_token(p, "{");
    expect_line_end(p);
    do parse_block(p);
    while (!accept_token(p, "}"));
    assign_phi_operands(p);
}

static void parse_data(IrParser *p, Op op) {
    expect_token(p, "@");
    const char *label = parse_word(p, ".");
    Data *data = parse_layout(p);
    data->name = get_stem(p->b.arena, label);
    if (op == OP_DATA) {
        Text bytes = parse_string(p);
        data->bytes = text_get_string(&bytes);
        data->size = bytes.length;
    }
    map_put(p->b.arena, &p->data, label, strlen(label), module_intern(p->b.module, op, SCALAR_PTR, (uintptr_t)data));
}

Module *parse_ir(Arena *arena, const char *text) {
    IrParser parser = {text, 1, {arena, NEW(arena, Module)}}, *p = &parser;
    p->b.module->arena = arena;
    for (skip_blank_lines(p); peek_character(p) || !p->b.function; expect_line_end(p)) {
        if (accept_token(p, "function"))
            parse_function(p);
        else if (accept_token(p, "shared"))
            parse_data(p, OP_SHARED);
        else if (accept_token(p, "data"))
            parse_data(p, OP_DATA);
        else
            raise_syntax_error(p, "function, shared or data");
    }
    if (p->undefined_count) raise_syntax_error(p, "a definition of each value, block and function that is used");
    EACH (function, p->b.module->functions) {
        function_number(function);
        cfg_dominators(arena, function);
    }
    return p->b.module;
}
