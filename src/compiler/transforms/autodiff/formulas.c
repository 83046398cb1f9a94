/* A recursive descent parser. Its input is Kernlet's own text, so it reports no errors. */
#include "compiler/transforms/autodiff/formulas.h"

#include <ctype.h>
#include <string.h>

typedef struct FormulaParser {
    const FormulaScope *scope;
    const char *cursor;
} FormulaParser;

static Node *parse_conditional(FormulaParser *parser);

static const char *find_formula(const char *formulas, int operand_index) {
    for (; operand_index; operand_index--) formulas = strstr(formulas, "; ") + 2;
    return formulas;
}

bool is_zero_formula(const char *formulas, int operand_index) {
    const char *formula = find_formula(formulas, operand_index);
    return formula[0] == '0' && (!formula[1] || formula[1] == ';');
}

static bool accept_symbol(FormulaParser *parser, const char *symbol) {
    parser->cursor += strspn(parser->cursor, " ");
    if (strncmp(parser->cursor, symbol, strlen(symbol)) != 0) return false;
    parser->cursor += strlen(symbol);
    return true;
}

/* strtod would depend on the locale. */
static Node *parse_number(FormulaParser *parser) {
    uint64_t digits = 0, scale = 1;
    for (bool is_fraction = false; isdigit(*parser->cursor) || *parser->cursor == '.'; parser->cursor++) {
        if (*parser->cursor != '.') digits = 10 * digits + (uint64_t)(*parser->cursor - '0');
        if (is_fraction) scale *= 10;
        is_fraction |= *parser->cursor == '.';
    }
    return build_real(parser->scope->b, parser->scope->type, (double)((long double)digits / scale));
}

static Node *parse_call(FormulaParser *parser) {
    size_t length = strcspn(parser->cursor, "(");
    IntrinsicId id = find_intrinsic(parser->cursor, length)->id;
    parser->cursor += length + 1;
    Node *operands[2] = {parse_conditional(parser)};
    if (accept_symbol(parser, ",")) operands[1] = parse_conditional(parser);
    accept_symbol(parser, ")");
    return build_intrinsic(parser->scope->b, id, parser->scope->type, operands[1] ? 2 : 1, operands);
}

static Node *parse_factor(FormulaParser *parser) {
    if (accept_symbol(parser, "-")) return build_unary(parser->scope->b, OP_NEG, parse_factor(parser));
    if (accept_symbol(parser, "(")) {
        Node *value = parse_conditional(parser);
        accept_symbol(parser, ")");
        return value;
    }
    if (isdigit(*parser->cursor)) return parse_number(parser);
    if (isalpha(parser->cursor[1])) return parse_call(parser);
    return parser->scope->get_variable(parser->scope->context, *parser->cursor++);
}

static Node *parse_product(FormulaParser *parser) {
    Node *value = parse_factor(parser);
    for (bool is_product; (is_product = accept_symbol(parser, "*")) || accept_symbol(parser, "/");)
        value = build_binary(parser->scope->b, is_product ? OP_MUL : OP_DIV, value, parse_factor(parser));
    return value;
}

static Node *parse_sum(FormulaParser *parser) {
    Node *value = parse_product(parser);
    for (bool is_sum; (is_sum = accept_symbol(parser, "+")) || accept_symbol(parser, "-");)
        value = build_binary(parser->scope->b, is_sum ? OP_ADD : OP_SUB, value, parse_product(parser));
    return value;
}

static Node *parse_conditional(FormulaParser *parser) {
    Node *value = parse_sum(parser);
    if (!accept_symbol(parser, "==")) return value;
    Node *condition = build_binary(parser->scope->b, OP_EQ, value, parse_sum(parser));
    accept_symbol(parser, "?");
    Node *if_true = parse_sum(parser);
    accept_symbol(parser, ":");
    return build_select(parser->scope->b, condition, if_true, parse_conditional(parser));
}

Node *build_formula(const FormulaScope *scope, const char *formulas, int operand_index) {
    return parse_conditional(&(FormulaParser){scope, find_formula(formulas, operand_index)});
}
