/* print(), as calls of printf. Numbers are formatted as in Numba: a float always has six decimals. */
#include "base/text.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/string_format.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

/* The GPU's limit for printf. A longer line takes several calls, between which other threads may print. */
enum { MAX_PRINTF_VALUES = 32 };

typedef struct PrintLine {
    Builder *b;
    Text format;
    Node *args[1 + MAX_PRINTF_VALUES]; /* The format, and then the values. */
    int count;
} PrintLine;

static void flush_line(PrintLine *line) {
    line->args[0] = build_string(line->b, text_get_string(&line->format));
    build_intrinsic(line->b, INTRINSIC_PRINT, SCALAR_VOID, 1 + line->count, line->args);
    *line = (PrintLine){line->b, {line->b->arena}};
}

static void add_text(PrintLine *line, const char *text) {
    for (; *text; text++) text_add_bytes(&line->format, *text == '%' ? "%%" : text, *text == '%' ? 2 : 1);
}

static void add_component(PrintLine *line, const char *conversion, ScalarType scalar_type, Node *component) {
    if (line->count == MAX_PRINTF_VALUES) flush_line(line);
    text_add(&line->format, conversion);
    line->args[++line->count] = build_convert(line->b, scalar_type, component);
}

static void add_value(PrintLine *line, Value value);

static void add_members(PrintLine *line, Value value) {
    bool is_list = type_is_list(value.type);
    add_text(line, is_list ? "[" : "(");
    for (int i = 0; i < value.type->member_count; i++) {
        if (i) add_text(line, ", ");
        add_value(line, get_member(value, i));
    }
    add_text(line, is_list ? "]" : value.type->member_count == 1 ? ",)" : ")");
}

static void add_fields(PrintLine *line, Value dataclass) {
    reject_special_method(line->b, dataclass.type, "__str__");
    reject_special_method(line->b, dataclass.type, "__repr__");
    add_text(line, dataclass.type->tag);
    add_text(line, "(");
    for (int i = 0; i < dataclass.type->member_count; i++) {
        add_text(line, arena_format(line->b->arena, "%s%s=", i ? ", " : "", dataclass.type->members[i].name));
        add_value(line, get_member(dataclass, i));
    }
    add_text(line, ")");
}

/* The tuple (x, y, z) of a namespace such as cuda.threadIdx, or NO_VALUE. */
static Value try_load_axes(Builder *b, const ConstantInfo *info) {
    Value axes[3];
    for (int axis = 0; axis < 3; axis++) {
        const BuiltinRows *rows = builtin_find(arena_format(b->arena, "%s.%c", info->name, 'x' + axis));
        if (!rows) return NO_VALUE;
        axes[axis] = rows->row->lower(b, &(BuiltinCall){rows->row});
    }
    return make_tuple(b, 3, axes);
}

static void add_value(PrintLine *line, Value value) {
    Builder *b = line->b;
    if (value.type->kind == TYPE_OPTIONAL) value = unwrap_value(b, value);
    if (type_is_exact_integer(value.type)) {
        Node *is_negative = convert_to_bool(b, call_builtin(b, "operator.lt", VALUES(value, make_zero(b, type_int64))));
        add_component(line, "%s", SCALAR_PTR, build_select(b, is_negative, build_string(b, "-"), build_string(b, "")));
        value = call_builtin(b, "abs", 1, &value);
    }
    value = unwrap_value(b, value);
    const ConstantInfo *info = get_constant_info(value);
    Value axes = info && info->kind == CONSTANT_BUILTIN ? try_load_axes(b, info) : NO_VALUE;
    if (axes.type) value = axes;
    switch (value.type->kind) {
    case TYPE_NONE: add_text(line, "None"); break;
    case TYPE_BOOL:
        add_component(line, "%s", SCALAR_PTR,
                      build_select(b, value.components[0], build_string(b, "True"), build_string(b, "False")));
        break;
    case TYPE_INTEGER:
        if (scalar_is_signed(value.type->scalar_type))
            add_component(line, "%lld", SCALAR_I64, value.components[0]);
        else
            add_component(line, "%llu", SCALAR_U64, value.components[0]);
        break;
    case TYPE_FLOAT: add_component(line, "%f", SCALAR_F64, value.components[0]); break;
    case TYPE_COMPLEX:
        add_component(line, "(%f", SCALAR_F64, value.components[0]);
        add_component(line, "%+fj)", SCALAR_F64, value.components[1]);
        break;
    case TYPE_STRING:
        if (get_constant_string(value))
            add_text(line, get_constant_string(value));
        else
            add_component(line, "%s", SCALAR_PTR, value.components[0]);
        break;
    case TYPE_CHARS: add_component(line, "%s", SCALAR_PTR, format_chars(b, value)); break;
    case TYPE_TUPLE:
    case TYPE_VECTOR: add_members(line, value); break;
    case TYPE_DATACLASS: add_fields(line, value); break;
    default:
        throw_type_error(b, "print() cannot show %s\nIt takes numbers, strings, and tuples and dataclasses of those.",
                         describe_value(b, value));
    }
}

static Value lower_print(Builder *b, const BuiltinCall *call) {
    PrintLine line = {b, {b->arena}};
    for (int i = 0; i < call->count; i++) {
        if (i) add_text(&line, " ");
        add_value(&line, call->args[i]);
    }
    add_text(&line, "\n");
    flush_line(&line);
    return NONE_VALUE;
}

const Builtin print_builtins[] = {
    {"print", "*values", lower_print},
    {0},
};
