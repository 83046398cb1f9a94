#include "compiler/frontend/builtins/python/slices.h"

#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/values/errors.h"

enum { START, STOP, STEP };

Node *saturate_to_int64(Builder *b, Value integer) {
    Node *x = integer.components[0];
    return build_convert(b, SCALAR_I64,
                         x->type == SCALAR_U64 ? build_binary(b, OP_MIN, x, build_constant(b, SCALAR_U64, INT64_MAX))
                                               : x);
}

Node *compute_range_length(Builder *b, Node *start, Node *stop, Node *step) {
    ScalarType wide_type = start->type == SCALAR_U64 ? SCALAR_U64 : SCALAR_I64;
    start = build_convert(b, wide_type, start);
    stop = build_convert(b, wide_type, stop);
    step = build_convert(b, wide_type, step);
    if (node_is_constant(step) && step->bits == 1)
        return build_convert(b, SCALAR_I64, build_binary(b, OP_SUB, build_binary(b, OP_MAX, stop, start), start));
    Node *is_descending = build_binary(b, OP_LT, step, build_constant(b, wide_type, 0)),
         *one = build_constant(b, SCALAR_U64, 1);
    Node *low = build_select(b, is_descending, stop, start), *high = build_select(b, is_descending, start, stop);
    Node *stride = build_convert(b, SCALAR_U64, build_select(b, is_descending, build_unary(b, OP_NEG, step), step));
    Node *last_offset = build_binary(b, OP_SUB, build_convert(b, SCALAR_U64, build_binary(b, OP_SUB, high, low)), one);
    Node *length =
        build_convert(b, SCALAR_I64, build_binary(b, OP_ADD, build_binary(b, OP_DIV, last_offset, stride), one));
    return build_select(b, build_binary(b, OP_LT, low, high), length, build_int(b, 0));
}

/* Sets `bounds` to the start, stop and step that slice.indices(extent) returns. */
static void compute_slice_indices(Builder *b, Value slice, Node *extent, Node **bounds) {
    Value step = get_member(slice, STEP);
    bounds[STEP] = step.type == type_none ? build_int(b, 1) : step.components[0];
    raise_if(b, build_binary(b, OP_EQ, bounds[STEP], build_int(b, 0)), "ValueError", "slice step cannot be zero", 0,
             NULL);
    Node *is_descending = build_binary(b, OP_LT, bounds[STEP], build_int(b, 0));
    Node *low = build_select(b, is_descending, build_int(b, -1), build_int(b, 0)),
         *high = build_binary(b, OP_ADD, extent, low);
    for (int i = START; i <= STOP; i++) {
        Value bound = get_member(slice, i);
        if (bound.type == type_none) {
            bounds[i] = build_select(b, is_descending, i == START ? high : low, i == START ? low : high);
        } else {
            Node *wrapped = build_binary(b, OP_WRAP, bound.components[0], extent);
            bounds[i] = build_binary(b, OP_MIN, build_binary(b, OP_MAX, wrapped, low), high);
        }
    }
}

SliceRange resolve_slice(Builder *b, Value slice, Node *extent) {
    if (!slice.type->component_count) return (SliceRange){build_int(b, 0), build_int(b, 1), extent};
    Node *bounds[3];
    compute_slice_indices(b, slice, extent, bounds);
    /* With a step of 1, a stop of None is never before the start, nor is any stop before a start of None. */
    bool has_one_bound = slice.type->component_count == 1 && get_member(slice, STEP).type == type_none;
    return (SliceRange){bounds[START], bounds[STEP],
                        has_one_bound ? build_binary(b, OP_SUB, bounds[STOP], bounds[START])
                                      : compute_range_length(b, bounds[START], bounds[STOP], bounds[STEP])};
}

static Value lower_slice(Builder *b, const BuiltinCall *call) {
    Value members[] = {NONE_VALUE, NONE_VALUE, NONE_VALUE};
    for (int i = 0; i < COUNT_OF(members) && call->args[i].type; i++) {
        Value bound = call->args[i];
        if (bound.type == type_none) continue;
        /* Numba truncates a float here, and programs rely on it: math.ceil returns a float. */
        if (!type_is_real(bound.type)) return NO_VALUE;
        members[call->args[1].type ? i : STOP] = value_from_node(b, saturate_to_int64(b, bound));
    }
    return make_struct(b, "slice", COUNT_OF(members), members);
}

static Value lower_bound_attribute(Builder *b, const BuiltinCall *call) {
    (void)b;
    Value owner = call->args[0];
    return is_slice(owner.type) || type_is_struct(owner.type, "range") ? get_member(owner, call->builtin->int_data)
                                                                       : NO_VALUE;
}

static Value lower_indices(Builder *b, const BuiltinCall *call) {
    if (!is_slice(call->args[0].type) || !type_is_integral(call->args[1].type)) return NO_VALUE;
    Node *bounds[3];
    compute_slice_indices(b, call->args[0], saturate_to_int64(b, call->args[1]), bounds);
    return value_new(b, get_homogeneous_tuple_type(b->arena, type_int64, COUNT_OF(bounds)), COUNT_OF(bounds), bounds);
}

const Builtin slice_builtins[] = {
    {"slice", "start, stop=, step=", lower_slice},        {".start", "self", lower_bound_attribute, NULL, START},
    {".stop", "self", lower_bound_attribute, NULL, STOP}, {".step", "self", lower_bound_attribute, NULL, STEP},
    {".indices()", "self, length", lower_indices},        {0},
};
