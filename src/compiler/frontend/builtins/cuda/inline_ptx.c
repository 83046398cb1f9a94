/* cuda.inline_ptx. Each statement becomes an external function, because no pass may assume anything about its PTX: it
 * can read the thread's index, wait at a barrier, or access any memory. */
#include "base/text.h"
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/arrays.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_OPERANDS = 512 };

/* The type that the register class of `constraint` holds. "C" is numba-cuda-mlir's class for a pointer. */
static const Type *get_constraint_type(Builder *b, const char *constraint) {
    static const char classes[] = "hrlfdC";
    const Type *const types[] = {type_int16, type_int32, type_int64, type_float32, type_float64, type_voidptr};
    const char *register_class = constraint + (*constraint == '=' || *constraint == '+');
    const char *match = strlen(register_class) == 1 ? strchr(classes, *register_class) : NULL;
    if (!match)
        throw_type_error(b,
                         "'%s' is not a constraint of inline_ptx\n"
                         "Give one of h, r, l, f, d and C. Prefix it with = for a result.",
                         constraint);
    return types[match - classes];
}

/* An array or a pointer stays an address, so that the passes see which memory the PTX may write. */
static Value convert_input(Builder *b, Value value, const Type *type, const char *constraint) {
    if (value.type->kind != TYPE_ARRAY && value.type->kind != TYPE_POINTER) return convert_value(b, value, type);
    if (type != type_int64 && type != type_voidptr)
        throw_type_error(b, "the address of %s needs the constraint l, not '%s'", value.type->name, constraint);
    return value_new(b, type_voidptr, 1, value.components);
}

/* Rewrites `ptx` for an asm statement: operand i gets the number `numbers[i]`, and a percent sign is doubled. */
static const char *renumber_operands(Builder *b, const char *ptx, int count, const int *numbers) {
    Text text = {b->arena};
    while (*ptx) {
        size_t length = strcspn(ptx, "%");
        text_format(&text, "%.*s", (int)length, ptx);
        ptx += length;
        if (!*ptx++) break;
        if (*ptx < '0' || *ptx > '9') {
            text_add(&text, "%%");
            ptx += *ptx == '%';
            continue;
        }
        char *end;
        long index = strtol(ptx, &end, 10);
        if (index >= count) throw_type_error(b, "the PTX refers to %%%ld, but has %d operands", index, count);
        text_format(&text, "%%%d", numbers[index]);
        ptx = end;
    }
    return text_get_string(&text);
}

static Value lower_inline_ptx(Builder *b, const BuiltinCall *call) {
    const char *ptx = require_string(b, call->args[0], "the PTX");
    int count = (call->count - 1) / 2, written_count = 0;
    if (call->count % 2 == 0)
        throw_type_error(b, "each operand of inline_ptx needs a constraint before it\n"
                            "Write inline_ptx('popc.b32 %%0, %%1;', '=r', int32, 'r', x).");
    if (count > MAX_OPERANDS) throw_unsupported(b, "inline_ptx takes at most %d operands", MAX_OPERANDS);
    const char **constraints = NEW_ARRAY(b->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        constraints[i] = require_string(b, call->args[1 + 2 * i], "a constraint");
        written_count += *constraints[i] == '=' || *constraints[i] == '+';
    }

    /* An asm statement lists the operands that it writes first. */
    PtxOperand *operands = NEW_ARRAY(b->arena, PtxOperand, count);
    int *numbers = NEW_ARRAY(b->arena, int, count), next_written = 0, next_read = written_count;
    LIST(Value) inputs = {0};
    LIST(const Type *) input_types = {0}, result_types = {0};
    LIST(const char *) input_names = {0};
    for (int i = 0; i < count; i++) {
        const char *constraint = constraints[i];
        const Type *type = get_constraint_type(b, constraint);
        numbers[i] = *constraint == '=' || *constraint == '+' ? next_written++ : next_read++;
        PtxOperand *operand = &operands[numbers[i]];
        operand->constraint = type == type_voidptr
                                  ? arena_format(b->arena, "%.*sl", (int)strlen(constraint) - 1, constraint)
                                  : constraint;
        operand->index = *constraint == '=' ? result_types.count : inputs.count;
        if (*constraint == '=') {
            PUSH(b->arena, result_types, type);
            continue;
        }
        Value input = convert_input(b, call->args[2 + 2 * i], type, constraint);
        PUSH(b->arena, inputs, input);
        PUSH(b->arena, input_types, input.type);
        PUSH(b->arena, input_names, arena_format(b->arena, "operand%d", i));
    }

    InlinePtx statement = {renumber_operands(b, ptx, count, numbers), operands, count, written_count, b->location};
    ExternalFunction external = {"inline_ptx",      {.parameter_count = inputs.count, .parameters = input_types.items},
                                 CONVENTION_C,      "",
                                 input_names.items, arena_copy(b->arena, &statement, sizeof statement)};
    if (result_types.count)
        external.signature.result = result_types.count == 1
                                        ? result_types.items[0]
                                        : get_tuple_type(b->arena, result_types.count, result_types.items);
    ConstantInfo function = {CONSTANT_EXTERNAL, .name = external.name,
                             .external = arena_copy(b->arena, &external, sizeof external)};
    return call_value(b, make_static_value(b, arena_copy(b->arena, &function, sizeof function)), inputs.count,
                      inputs.items);
}

const Builtin inline_ptx_builtins[] = {
    {"cuda.inline_ptx", "format_string, *args", lower_inline_ptx,
     .doc =
         "Runs PTX on the GPU. `args` are pairs of a constraint and a value, which %0, %1... refer to. It returns the "
         "operands whose constraints begin with =."},
    {0},
};
