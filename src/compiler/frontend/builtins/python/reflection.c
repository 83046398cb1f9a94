/* Identity, None, enums, and the queries of types and objects that are evaluated at compile time. */
#include "compiler/frontend/builtins/builtin.h"
#include "compiler/frontend/builtins/python/strings.h"
#include "compiler/frontend/builtins/table.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/context.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"
#include "compiler/frontend/values/tiles.h"

#include <string.h>

static Node *is_none(Builder *b, Value x) {
    return x.type->kind == TYPE_OPTIONAL ? build_unary(b, OP_NOT, x.components[0]) : build_bool(b, x.type == type_none);
}

static const Type *get_named_type(const ConstantInfo *info) {
    if (!info) return NULL;
    bool is_class = info->kind == CONSTANT_ENUM || info->kind == CONSTANT_CLASS;
    return is_class || info->kind == CONSTANT_TYPE || info->kind == CONSTANT_BUILTIN ? info->type : NULL;
}

static Node *build_is_identical(Builder *b, Value x, Value y) {
    if (x.type == type_none || y.type == type_none) return is_none(b, x.type == type_none ? y : x);
    if (y.type->kind == TYPE_OPTIONAL && x.type->kind != TYPE_OPTIONAL) return build_is_identical(b, y, x);
    if (x.type->kind == TYPE_OPTIONAL) {
        Node *if_present = build_is_identical(b, (Value){x.type->element, x.components + 1}, y);
        return build_select(b, x.components[0], if_present, is_none(b, y));
    }
    const Type *named_type = get_named_type(get_constant_info(x));
    if (named_type) return build_bool(b, named_type == get_named_type(get_constant_info(y)));
    if (contains_tile(x.type)) throw_type_error(b, "a tile has no identity, so `is` can compare it only with None");
    Node *is_equal = build_bool(b, x.type == y.type);
    for (int i = 0; x.type == y.type && i < x.type->component_count; i++) {
        Node *p = x.components[i], *q = y.components[i];
        if (p != q)
            is_equal = build_binary(b, OP_AND, is_equal,
                                    p->type == SCALAR_STATIC ? build_bool(b, false) : build_binary(b, OP_EQ, p, q));
    }
    return is_equal;
}

static Value lower_is(Builder *b, const BuiltinCall *call) {
    Node *is_equal = build_is_identical(b, call->args[0], call->args[1]);
    return value_from_node(b, call->builtin->int_data == OP_EQ ? is_equal : build_unary(b, OP_NOT, is_equal));
}

static bool equals_only_itself(const Type *type) {
    return type == type_none || type == type_static || (type->kind == TYPE_ENUM && !type->is_int_enum);
}

static Value lower_equal(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0], y = call->args[1];
    /* A dtype equals its name. */
    if (y.type == type_string && get_named_type(get_constant_info(x)))
        y = make_type_value(b, require_type(b, y, "a dtype"));
    if (!equals_only_itself(x.type) && !equals_only_itself(y.type)) return NO_VALUE;
    const ConstantInfo *left = get_constant_info(x), *right = get_constant_info(y);
    if ((left && left->kind == CONSTANT_OTHER) || (right && right->kind == CONSTANT_OTHER))
        return NO_VALUE; /* The object may define __eq__. */
    return lower_is(b, &(BuiltinCall){call->builtin, (Value[]){x, y}, 2});
}

/* An optional that is None compares unequal to any value, and does not raise. */
static Value lower_optional_equal(Builder *b, const BuiltinCall *call) {
    int optional_index = call->args[1].type->kind == TYPE_OPTIONAL;
    Value optional = call->args[optional_index], other = call->args[!optional_index];
    if (optional.type->kind != TYPE_OPTIONAL) return NO_VALUE;
    Value operands[] = {call->args[0], call->args[1]};
    operands[optional_index] = (Value){optional.type->element, optional.components + 1};
    Node *if_present = convert_to_bool(b, call_builtin(b, call->builtin->name, 2, operands));
    Node *if_none = call->builtin->int_data == OP_EQ ? is_none(b, other) : build_unary(b, OP_NOT, is_none(b, other));
    return value_from_node(b, build_select(b, optional.components[0], if_present, if_none));
}

static Value lower_always_true(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    const ConstantInfo *info = get_constant_info(x);
    bool is_always_true = (info && info->kind != CONSTANT_OTHER) ||
                          (x.type->kind == TYPE_ENUM && !x.type->is_int_enum) || x.type->kind == TYPE_DATACLASS ||
                          type_is_struct(x.type, "$closure");
    return is_always_true ? value_from_node(b, build_bool(b, true)) : NO_VALUE;
}

/* ---- Enums and items of static objects ---- */

static Value lower_enum_value(Builder *b, const BuiltinCall *call) {
    (void)b;
    Value member = call->args[0];
    return member.type->kind == TYPE_ENUM ? (Value){member.type->element, member.components} : NO_VALUE;
}

static Value lower_static_item(Builder *b, const BuiltinCall *call) {
    const ConstantInfo *owner = get_constant_info(call->args[0]);
    if (!owner || !owner->object || (owner->kind != CONSTANT_OTHER && owner->kind != CONSTANT_ENUM)) return NO_VALUE;
    const ConstantInfo *key = describe_constant(b, call->args[1]);
    if (!key)
        throw_type_error(
            b,
            "`%s` is a Python object, so its index must be a constant\nMake it a tuple or an array to index it "
            "at run time.",
            owner->name);
    ObjectResolver *resolver = get_resolver(b);
    Object *item = resolver->get_item(resolver, b->arena, owner->object, key);
    if (!item) throw_type_error(b, "`%s` has no such item", owner->name);
    return value_from_object(b, item);
}

/* ---- Types ---- */

static Value lower_type(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (type_is_class_instance(x.type)) return get_class_value(b, x.type);
    if (x.type->kind == TYPE_OPTIONAL && type_is_class_instance(x.type->element)) return NO_VALUE;
    return make_type_value(b, replace_exact_integers(b->arena, x.type));
}

enum { ITSELF, ITEMSIZE, KIND };

static Value lower_dtype_attribute(Builder *b, const BuiltinCall *call) {
    const ConstantInfo *info = get_constant_info(call->args[0]);
    if (!info || info->kind != CONSTANT_TYPE) return NO_VALUE;
    const Type *type = info->type;
    if (call->builtin->int_data == ITSELF) return call->args[0];
    if (call->builtin->int_data == ITEMSIZE) return value_from_node(b, build_int(b, (int64_t)type->size));
    static const char *const kinds[TYPE_STRUCT + 1] = {
        [TYPE_BOOL] = "b",     [TYPE_INTEGER] = "i",   [TYPE_FLOAT] = "f", [TYPE_COMPLEX] = "c",
        [TYPE_DATETIME] = "M", [TYPE_TIMEDELTA] = "m", [TYPE_RECORD] = "V"};
    return kinds[type->kind] ? make_string(b, scalar_is_unsigned(type->scalar_type) ? "u" : kinds[type->kind])
                             : NO_VALUE;
}

static Value lower_dtype(Builder *b, const BuiltinCall *call) {
    return make_type_value(b, require_type(b, call->args[0], "the argument"));
}

static Value lower_scalar_dtype(Builder *b, const BuiltinCall *call) {
    const Type *type = get_nominal_type(call->args[0].type);
    return type_is_number(type) || type->kind == TYPE_RECORD ? make_type_value(b, type) : NO_VALUE;
}

/* Python's int, float and complex match every width. */
static bool is_instance(Builder *b, const Type *type, Value class) {
    if (class.type->kind == TYPE_TUPLE) {
        for (int i = 0; i < class.type->member_count; i++)
            if (is_instance(b, type, get_member(class, i))) return true;
        return false;
    }
    const ConstantInfo *info = get_constant_info(class);
    type = type_is_large_integer(type) || type_is_modular_integer(type) ? type_int64 : get_nominal_type(type);
    if (info && info->kind == CONSTANT_BUILTIN && info->type)
        return type->kind == info->type->kind || (type == type_bool && info->type->kind == TYPE_INTEGER);
    ObjectResolver *resolver = get_resolver(b);
    if (info && info->kind == CONSTANT_CLASS)
        return type_is_class_instance(type) && resolver->is_subclass(resolver, b->arena, type, info->object);
    if (get_named_type(info)) return type == info->type;
    if (info && (!strcmp(info->name, "list") || type_is_list(type)))
        return !strcmp(info->name, "list") && type_is_list(type);
    if (info && !strcmp(info->name, "bytes")) return type_is_bytes(type);
    if (info && !strcmp(info->name, "str")) return type_is_string(type) && !type_is_bytes(type);
    static const struct {
        const char *name;
        TypeKind kind;
    } classes[] = {{"tuple", TYPE_TUPLE}, {"ndarray", TYPE_ARRAY}, {"numpy.ndarray", TYPE_ARRAY}};
    for (int i = 0; info && i < COUNT_OF(classes); i++)
        if (!strcmp(info->name, classes[i].name)) return type->kind == classes[i].kind;
    throw_unsupported(b, "isinstance() cannot test for %s in a kernel", describe_value(b, class));
}

static Value lower_isinstance(Builder *b, const BuiltinCall *call) {
    Value x = call->args[0];
    if (x.type->kind != TYPE_OPTIONAL) return value_from_node(b, build_bool(b, is_instance(b, x.type, call->args[1])));
    return value_from_node(
        b, build_binary(b, OP_AND, x.components[0], build_bool(b, is_instance(b, x.type->element, call->args[1]))));
}

static Value lower_getattr(Builder *b, const BuiltinCall *call) {
    const char *name = require_string(b, call->args[1], "an attribute's name");
    if (!call->args[2].type) return load_attribute(b, call->args[0], name);
    Value value = try_attribute(b, call->args[0], name);
    return value.type ? value : call->args[2];
}

static Value lower_hasattr(Builder *b, const BuiltinCall *call) {
    return value_from_node(
        b,
        build_bool(b, try_attribute(b, call->args[0], require_string(b, call->args[1], "an attribute's name")).type));
}

static Value lower_literally(Builder *b, const BuiltinCall *call) {
    require_constant(b, call->args[0]);
    return call->args[0];
}

/* lowering/constant_evaluation.h handles the direct calls that have an argument. */
static Value lower_consteval(Builder *b, const BuiltinCall *call) {
    if (!call->args[0].type)
        throw_unsupported(b, "`with consteval():` is not supported\n"
                             "Move the block into a Python function, and write consteval(function()).");
    return lower_literally(b, call);
}

static Value lower_discard(Builder *b, const BuiltinCall *call) {
    Value value = call->args[0];
    const ConstantInfo *info = get_constant_info(value);
    bool is_function = info && (info->kind == CONSTANT_FUNCTION || info->kind == CONSTANT_EXTERNAL ||
                                (info->kind == CONSTANT_BUILTIN && builtin_find(info->name)));
    if (is_function || type_is_struct(value.type, "$method"))
        throw_type_error(b, "%s is not called, so this statement has no effect\nAdd parentheses to call it.",
                         describe_value(b, value));
    return NONE_VALUE;
}

const Builtin reflection_builtins[] = {
    {"$discard", "value", lower_discard},
    {"operator.is_", "a, b", lower_is, NULL, OP_EQ},
    {"operator.is_not", "a, b", lower_is, NULL, OP_NE},
    {"operator.eq", "a, b", lower_equal, NULL, OP_EQ},
    {"operator.ne", "a, b", lower_equal, NULL, OP_NE},
    {"operator.eq", "a, b", lower_optional_equal, NULL, OP_EQ},
    {"operator.ne", "a, b", lower_optional_equal, NULL, OP_NE},
    {"bool", "x", lower_always_true},
    {".value", "self", lower_enum_value},
    {"operator.getitem", "a, b", lower_static_item},
    {".__class__", "self", lower_type},
    {"type", "object", lower_type},
    {".type", "self", lower_dtype_attribute, NULL, ITSELF},
    {".itemsize", "self", lower_dtype_attribute, NULL, ITEMSIZE},
    {".kind", "self", lower_dtype_attribute, NULL, KIND},
    {".dtype", "self", lower_scalar_dtype},
    {"numpy.dtype", "dtype", lower_dtype},
    {"isinstance", "obj, class_or_tuple", lower_isinstance},
    {"getattr", "object, name, default=", lower_getattr},
    {"hasattr", "obj, name", lower_hasattr},
    {"cuda.consteval", "value=", lower_consteval,
     .doc =
         "Evaluates `value` in Python at compile time. A loop over the result has a copy of its body for each item."},
    {"literally", "obj", lower_literally, .doc = "Compiles the function for each value of the argument obj."},
    {0},
};
