#include "compiler/codegen/expression.h"

#include "compiler/codegen/declarations.h"
#include "compiler/codegen/prelude.h"

#include <stdlib.h>
#include <string.h>

typedef enum Precedence {
    CONDITIONAL,
    BITWISE,
    EQUALITY,
    RELATIONAL,
    SHIFT,
    ADDITIVE,
    MULTIPLICATIVE,
    UNARY,
    PRIMARY
} Precedence;

typedef struct CExpression {
    const char *text;
    Precedence precedence;
    ScalarType type;
} CExpression;

static CExpression emit_operation(BodyPrinter *body, const Node *node);

PRINTF(4, 5)
static CExpression format_expression(BodyPrinter *body, ScalarType type, Precedence precedence, const char *format,
                                     ...) {
    va_list values;
    va_start(values, format);
    const char *text = arena_vformat(body->printer->arena, format, values);
    va_end(values);
    return (CExpression){text, precedence, type};
}

/* The text of `x`, in parentheses if it binds less tightly than `precedence`. */
static const char *parenthesise(BodyPrinter *body, Precedence precedence, CExpression x) {
    return x.precedence >= precedence ? x.text : arena_format(body->printer->arena, "(%s)", x.text);
}

static CExpression emit_value(BodyPrinter *body, const Node *node) {
    if (node_is_interned(node)) {
        const char *text = node_is_constant(node) ? format_c_constant(body->printer->arena, node->type, node->bits)
                                                  : get_interned_name(node);
        return (CExpression){text, *text == '-' || *text == '(' ? UNARY : PRIMARY, node->type};
    }
    const char *name = body->variables[node->id].name;
    return name ? (CExpression){name, PRIMARY, node->type} : emit_operation(body, node);
}

static CExpression emit_cast(BodyPrinter *body, ScalarType type, CExpression x) {
    return format_expression(body, type, UNARY, "(%s)%s", get_scalar_name(type), parenthesise(body, UNARY, x));
}

/* Undoes C's promotion of small integers to int. */
static CExpression undo_promotion(BodyPrinter *body, CExpression x) {
    return scalar_is_integer(x.type) && get_scalar_size(x.type) < 4 ? emit_cast(body, x.type, x) : x;
}

static CExpression emit_infix(BodyPrinter *body, ScalarType type, CExpression x, const char *symbol,
                              Precedence precedence, CExpression y) {
    /* For readability, the operands of operators weaker than + are parenthesised unless they are arithmetic. */
    Precedence left = precedence >= ADDITIVE                         ? precedence
                      : precedence == SHIFT || precedence == BITWISE ? UNARY
                                                                     : ADDITIVE;
    Precedence right = precedence >= ADDITIVE ? precedence + 1 : left;
    return undo_promotion(body, format_expression(body, type, precedence, "%s %s %s", parenthesise(body, left, x),
                                                  symbol, parenthesise(body, right, y)));
}

static CExpression emit_prefix(BodyPrinter *body, const char *symbol, CExpression x) {
    const char *operand = parenthesise(body, x.text[0] == '-' ? PRIMARY : UNARY, x);
    return undo_promotion(body, format_expression(body, x.type, UNARY, "%s%s", symbol, operand));
}

static CExpression emit_call(BodyPrinter *body, ScalarType type, const char *name, int count,
                             const CExpression *operands) {
    Text list = {body->printer->arena};
    for (int i = 0; i < count; i++) append_list_item(&list, "%s", operands[i].text);
    return format_expression(body, type, PRIMARY, "%s(%s)", name, text_get_string(&list));
}

static const char *format_helper_name(BodyPrinter *body, Op op, ScalarType type) {
    return arena_format(body->printer->arena, "kl_%s_%s", get_op_name(op), get_scalar_name(type));
}

static bool is_in_prelude(BodyPrinter *body, const char *name) {
    return prelude_defines(body->printer->arena, body->printer->target->cpu, name);
}

/* ---- Conversions ---- */

static CExpression emit_conversion(BodyPrinter *body, ScalarType type, CExpression x) {
    if (x.type == type) return x;
    if (x.type == SCALAR_I16 && get_scalar_size(type) > 2 && !body->printer->target->cpu)
        return emit_conversion(body, type, emit_call(body, SCALAR_I32, "kl_widen_i16", 1, &x));
    bool is_c_cast = !scalar_is_narrow_float(type) && !scalar_is_narrow_float(x.type) &&
                     !(scalar_is_float(x.type) && scalar_is_integer(type));
    if (is_c_cast) return emit_cast(body, type, x);
    const char *name =
        arena_format(body->printer->arena, "kl_%s_from_%s", get_scalar_name(type), get_scalar_name(x.type));
    if (scalar_is_narrow_float(x.type) && type != SCALAR_F32 && !is_in_prelude(body, name))
        return emit_conversion(body, type, emit_conversion(body, SCALAR_F32, x));
    /* float32 holds every integer of up to 16 bits, and every one that an 8-bit float does not overflow on. A bool must
     * not pass through float64, for the reason in targets/gpu/double_conversions.h. */
    bool fits_float32 = scalar_is_float8(type) || get_scalar_size(x.type) <= 2;
    if (!scalar_is_float(x.type) && (scalar_is_float8(type) || !is_in_prelude(body, name)))
        return emit_conversion(body, type, emit_cast(body, fits_float32 ? SCALAR_F32 : SCALAR_F64, x));
    return emit_call(body, type, name, 1, &x);
}

static CExpression emit_bitcast(BodyPrinter *body, ScalarType type, CExpression x) {
    if (type != SCALAR_F32 && type != SCALAR_F64 && x.type != SCALAR_F32 && x.type != SCALAR_F64)
        return emit_cast(body, type, x);
    return format_expression(body, type, PRIMARY, "kl_bitcast(%s, %s, %s)", get_scalar_name(type),
                             get_scalar_name(x.type), x.text);
}

/* ---- Arithmetic ---- */

static const struct {
    const char *symbol;
    Precedence precedence;
} operators[OP_COUNT] = {
    [OP_ADD] = {"+", ADDITIVE},
    [OP_SUB] = {"-", ADDITIVE},
    [OP_MUL] = {"*", MULTIPLICATIVE},
    [OP_DIV] = {"/", MULTIPLICATIVE},
    [OP_FLOOR_DIV] = {"/", MULTIPLICATIVE},
    [OP_FLOOR_MOD] = {"%", MULTIPLICATIVE},
    [OP_REM] = {"%", MULTIPLICATIVE},
    [OP_STEP] = {"+", ADDITIVE},
    [OP_AND] = {"&", BITWISE},
    [OP_OR] = {"|", BITWISE},
    [OP_XOR] = {"^", BITWISE},
    [OP_SHL] = {"<<", SHIFT},
    [OP_SHR] = {">>", SHIFT},
    [OP_EQ] = {"==", EQUALITY},
    [OP_NE] = {"!=", EQUALITY},
    [OP_LT] = {"<", RELATIONAL},
    [OP_LE] = {"<=", RELATIONAL},
};

/* Whether `node` is known not to divide by zero, shift by its width or more, or overflow. */
static bool is_well_defined(const Node *node) {
    if (node->flags & NODE_WELL_DEFINED) return true;
    const Node *y = node->args[node->arg_count - 1];
    if (!node_is_constant(y)) return false;
    if (node->op == OP_SHL || node->op == OP_SHR) return y->bits < 8 * (uint64_t)get_scalar_size(node->type);
    return node->op >= OP_DIV && node->op <= OP_FLOOR_MOD && y->bits != 0 && y->bits != UINT64_MAX;
}

static CExpression emit_c_operator(BodyPrinter *body, Op op, ScalarType type, const CExpression *x) {
    if (op == OP_NEG) return emit_prefix(body, "-", x[0]);
    if (op == OP_NOT) return emit_prefix(body, type == SCALAR_BOOL ? "!" : "~", x[0]);
    if (operators[op].symbol) return emit_infix(body, type, x[0], operators[op].symbol, operators[op].precedence, x[1]);
    return emit_call(body, type, format_helper_name(body, op, type), op == OP_FMA ? 3 : op == OP_ABS ? 1 : 2, x);
}

static CExpression emit_integer_arithmetic(BodyPrinter *body, const Node *node, const CExpression *x) {
    Op op = node->op;
    ScalarType type = node->type;
    bool wraps_in_c = type == SCALAR_U32 || type == SCALAR_U64, well_defined = is_well_defined(node);
    switch (op) {
    case OP_SHL:
        if (!well_defined) break;
        well_defined = false; /* Shifting into the sign bit is an overflow. */
        /* fallthrough */
    case OP_ADD:
    case OP_SUB:
    case OP_MUL:
    case OP_NEG:
        if (wraps_in_c || well_defined) return emit_c_operator(body, op, type, x);
        if (op == OP_NEG)
            return format_expression(body, type, PRIMARY, "kl_sub(%s, 0, %s)", get_scalar_name(type), x[0].text);
        return format_expression(body, type, PRIMARY, "kl_%s(%s, %s, %s)", get_op_name(op), get_scalar_name(type),
                                 x[0].text, x[1].text);
    case OP_FLOOR_DIV:
    case OP_FLOOR_MOD: well_defined &= !scalar_is_signed(type); /* fallthrough */
    case OP_DIV:
    case OP_REM:
    case OP_SHR:
    case OP_STEP:
        if (!well_defined) break; /* fallthrough */
    default: return emit_c_operator(body, op, type, x);
    }
    return emit_call(body, type, format_helper_name(body, op, type), 2, x);
}

/* Unless the prelude has a function for it, a narrow float operation is computed in a wider type and rounded once. */
static CExpression emit_half_arithmetic(BodyPrinter *body, const Node *node, CExpression *x) {
    const char *name = format_helper_name(body, node->op, x[0].type);
    if (is_in_prelude(body, name)) return emit_call(body, node->type, name, node->arg_count, x);
    ScalarType wide_type = node->op == OP_FMA ? SCALAR_F64 : SCALAR_F32;
    for (int i = 0; i < node->arg_count; i++) x[i] = emit_conversion(body, wide_type, x[i]);
    return emit_conversion(body, node->type,
                           emit_c_operator(body, node->op, node->type == SCALAR_BOOL ? SCALAR_BOOL : wide_type, x));
}

static bool is_sum_with_zero(const Node *node) {
    if (node->op != OP_ADD && node->op != OP_SUB) return false;
    return (node_is_constant(node->args[0]) && !node->args[0]->bits) ||
           (node_is_constant(node->args[1]) && !node->args[1]->bits);
}

static CExpression emit_arithmetic(BodyPrinter *body, const Node *node) {
    CExpression x[3] = {0};
    for (int i = 0; i < node->arg_count; i++) x[i] = emit_value(body, node->args[i]);
    if (scalar_is_narrow_float(x[0].type)) return emit_half_arithmetic(body, node, x);
    if (scalar_is_integer(node->type)) return emit_integer_arithmetic(body, node, x);
    if (node->op == OP_DIV && node->type == SCALAR_F32 && node->flags & NODE_FAST && !body->printer->target->cpu)
        return emit_call(body, SCALAR_F32, "__fdividef", 2, x);
    if (body->printer->target->cpu && is_sum_with_zero(node))
        return emit_call(body, node->type, format_helper_name(body, node->op, node->type), 2, x);
    return emit_c_operator(body, node->op, node->type, x);
}

/* ---- Memory ---- */

static CExpression emit_offset(BodyPrinter *body, const Node *node) {
    CExpression bytes = emit_value(body, node->args[1]);
    const Node *stride = node->args[2];
    if (!node_is_constant(stride) || stride->bits != 1)
        bytes = emit_infix(body, SCALAR_I64, emit_conversion(body, SCALAR_I64, bytes), "*", MULTIPLICATIVE,
                           emit_conversion(body, SCALAR_I64, emit_value(body, stride)));
    return emit_infix(body, SCALAR_PTR, emit_value(body, node->args[0]), "+", ADDITIVE, bytes);
}

/* The lvalue of type `type` at `address`. */
static CExpression emit_lvalue(BodyPrinter *body, ScalarType type, const Node *address) {
    const char *name = get_scalar_name(type);
    bool is_element = address->op == OP_OFFSET && !body->variables[address->id].name &&
                      node_is_constant(address->args[2]) && address->args[2]->bits == (uint64_t)get_scalar_size(type);
    if (!is_element)
        return format_expression(body, type, UNARY, "*(%s *)%s", name,
                                 parenthesise(body, UNARY, emit_value(body, address)));
    return format_expression(body, type, PRIMARY, "((%s *)%s)[%s]", name,
                             parenthesise(body, UNARY, emit_value(body, address->args[0])),
                             emit_value(body, address->args[1]).text);
}

static CExpression emit_load(BodyPrinter *body, const Node *node) {
    const Node *address = node->args[0];
    /* A view of other data as bools may hold any byte, which C's bool may not. */
    if (node->type == SCALAR_BOOL) return emit_cast(body, SCALAR_BOOL, emit_lvalue(body, SCALAR_U8, address));
    if (!(node->flags & NODE_UNALIGNED)) return emit_lvalue(body, node->type, address);
    return format_expression(body, node->type, PRIMARY, "kl_load_unaligned_%s(%s)", get_scalar_name(node->type),
                             emit_value(body, address).text);
}

static CExpression emit_store(BodyPrinter *body, const Node *node) {
    const Node *address = node->args[0];
    CExpression x = emit_value(body, node->args[1]);
    if (!(node->flags & NODE_UNALIGNED))
        return format_expression(body, SCALAR_VOID, CONDITIONAL, "%s = %s", emit_lvalue(body, x.type, address).text,
                                 x.text);
    return format_expression(body, SCALAR_VOID, PRIMARY, "kl_store_unaligned_%s(%s, %s)", get_scalar_name(x.type),
                             emit_value(body, address).text, x.text);
}

/* ---- Intrinsics ---- */

static const char *get_result_variable(BodyPrinter *body, const Node *node, int index) {
    const Node *result = node->next;
    while (result->op != OP_RESULT || result->args[0] != node || result->index != index) result = result->next;
    return body->variables[result->id].name;
}

static const char *get_template(const BodyPrinter *body, const Node *node) {
    return body->printer->target->cpu ? node->intrinsic->cpu_template : node->intrinsic->gpu_template;
}

/* The replacement for a placeholder. `cursor` points to the character after its $. */
static const char *expand_placeholder(BodyPrinter *body, const Node *node, const char *cursor) {
    if (*cursor == 'T' || *cursor == 'R') return get_scalar_name(*cursor == 'T' ? node->args[0]->type : node->type);
    if (*cursor >= 'a') return get_result_variable(body, node, *cursor - 'a');
    if (*cursor == '*') {
        Text list = {body->printer->arena};
        for (int i = 0; i < node->arg_count; i++) append_list_item(&list, "%s", emit_value(body, node->args[i]).text);
        return text_get_string(&list);
    }
    const char *before = cursor - 2;
    while (before > get_template(body, node) && *before == ' ') before--;
    bool is_argument = before > get_template(body, node) && (*before == '(' || *before == ',') &&
                       (cursor[1] == ',' || cursor[1] == ')');
    return parenthesise(body, is_argument ? CONDITIONAL : PRIMARY, emit_value(body, node->args[*cursor - '0']));
}

static bool is_single_call(const char *text) {
    while (is_word_character(*text) || *text == '$') text++;
    for (int depth = 0; *text == '(' || (depth && *text); text++) {
        depth += (*text == '(') - (*text == ')');
        if (!depth) return !text[1];
    }
    return false;
}

static CExpression emit_intrinsic(BodyPrinter *body, const Node *node) {
    const char *c_template = get_template(body, node);
    Text text = {body->printer->arena};
    for (const char *cursor = c_template; *cursor; cursor++) {
        if (*cursor == '$' && (cursor[1] == '{' || cursor[1] == '[')) {
            char *end;
            int index = (int)strtol(cursor + 2, &end, 10);
            text_add(&text, *end == ']' ? get_result_variable(body, node, index)
                                        : parenthesise(body, PRIMARY, emit_value(body, node->args[index])));
            cursor = end;
        } else if (*cursor == '$')
            text_add(&text, expand_placeholder(body, node, ++cursor));
        else
            text_add_bytes(&text, cursor, 1);
    }
    CExpression x = {text_get_string(&text), is_single_call(c_template) ? PRIMARY : CONDITIONAL, node->type};
    bool has_exact_type = node->type == SCALAR_VOID || node->flags & NODE_VECTOR ||
                          (scalar_is_float(node->type) && !strncmp(c_template, "kl_", 3));
    return has_exact_type ? x : emit_cast(body, node->type, x);
}

static CExpression emit_operation(BodyPrinter *body, const Node *node) {
    Node *const *args = node->args;
    switch (node->op) {
    case OP_SELECT:
        return undo_promotion(body, format_expression(body, node->type, CONDITIONAL, "%s ? %s : %s",
                                                      parenthesise(body, BITWISE, emit_value(body, args[0])),
                                                      parenthesise(body, BITWISE, emit_value(body, args[1])),
                                                      parenthesise(body, BITWISE, emit_value(body, args[2]))));
    case OP_CONVERT: return emit_conversion(body, node->type, emit_value(body, args[0]));
    case OP_BITCAST: return emit_bitcast(body, node->type, emit_value(body, args[0]));
    case OP_OFFSET: return emit_offset(body, node);
    case OP_LOAD: return emit_load(body, node);
    case OP_STORE: return emit_store(body, node);
    case OP_INTRINSIC: return emit_intrinsic(body, node);
    default: return emit_arithmetic(body, node);
    }
}

const char *format_value(BodyPrinter *body, const Node *node) { return emit_value(body, node).text; }

const char *format_operation(BodyPrinter *body, const Node *node) { return emit_operation(body, node).text; }

const char *format_condition(BodyPrinter *body, const Node *node, bool is_negated) {
    if (is_negated && node->op == OP_NOT && !body->variables[node->id].name)
        return emit_value(body, node->args[0]).text;
    return (is_negated ? emit_prefix(body, "!", emit_value(body, node)) : emit_value(body, node)).text;
}
