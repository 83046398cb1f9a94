#include "compiler/frontend/lowering/methods.h"

#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

typedef struct SpecialMethod {
    const char *builtin, *name;
    const char *reflected_name; /* The method to try on the right operand, or NULL. */
} SpecialMethod;

/* clang-format off */
#define BINARY(builtin, name) \
    {"operator." builtin, "__" name "__", "__r" name "__"}, {"operator.i" name, "__i" name "__"}
static const SpecialMethod special_methods[] = {
    BINARY("add", "add"), BINARY("sub", "sub"), BINARY("mul", "mul"), BINARY("matmul", "matmul"),
    BINARY("truediv", "truediv"), BINARY("floordiv", "floordiv"), BINARY("mod", "mod"), BINARY("pow", "pow"),
    BINARY("lshift", "lshift"), BINARY("rshift", "rshift"), BINARY("and_", "and"), BINARY("or_", "or"),
    BINARY("xor", "xor"),
    {"pow", "__pow__", "__rpow__"}, {"divmod", "__divmod__", "__rdivmod__"},
    {"operator.eq", "__eq__", "__eq__"}, {"operator.ne", "__ne__", "__ne__"},
    {"operator.lt", "__lt__", "__gt__"}, {"operator.gt", "__gt__", "__lt__"},
    {"operator.le", "__le__", "__ge__"}, {"operator.ge", "__ge__", "__le__"},
    {"operator.neg", "__neg__"}, {"operator.pos", "__pos__"}, {"operator.invert", "__invert__"}, {"abs", "__abs__"},
    {"operator.getitem", "__getitem__"}, {"operator.setitem", "__setitem__"}, {"operator.contains", "__contains__"},
    {"len", "__len__"}, {"bool", "__bool__"}, {"int", "__int__"}, {"float", "__float__"}, {"complex", "__complex__"},
    {"round", "__round__"}, {"operator.index", "__index__"}, {"math.floor", "__floor__"}, {"math.ceil", "__ceil__"},
    {"math.trunc", "__trunc__"},
};
/* clang-format on */

/* NULL if the class of `type` does not define `name`. A field of a dataclass hides the class attribute of its name,
 * which holds its default. */
static Object *find_class_attribute(Builder *b, const Type *type, const char *name, AttributeKind *out_kind) {
    if (!type->identity || (type->kind == TYPE_DATACLASS && type_find_member(type, name) >= 0)) return NULL;
    ObjectResolver *resolver = get_resolver(b);
    return resolver->get_class_attribute(resolver, b->arena, type, name, out_kind);
}

static Object *find_attribute_object(Builder *b, const Type *type, const char *name) {
    return find_class_attribute(b, type, name, &(AttributeKind){ATTRIBUTE_PLAIN});
}

static bool has_class_attribute(Builder *b, const Type *type, const char *name) {
    return find_attribute_object(b, type, name);
}

void require_no_special_method(Builder *b, const Type *type, const char *name) {
    if (has_class_attribute(b, type, name))
        throw_unsupported(
            b, "%s defines %s, which kernels do not support\nMove that code to a method or a device function.",
            type->tag, name);
}

Value make_compilable(Builder *b, Value value) {
    const ConstantInfo *info = get_constant_info(value);
    if (!info || info->kind != CONSTANT_OTHER || !info->function) return value;
    Map *statics = &get_program_lowering(b)->statics;
    ConstantInfo *function = map_get(statics, &info->function, sizeof(Object *));
    if (!function) {
        function = arena_copy(b->arena, info, sizeof *info);
        function->kind = CONSTANT_FUNCTION;
        map_put(b->arena, statics, &info->function, sizeof(Object *), function);
    }
    return make_static_value(b, function);
}

/* Returns NO_VALUE unless the class of `type` defines `name` as a method of any kind. */
static Value find_method(Builder *b, const Type *type, const char *name, AttributeKind *out_kind) {
    Object *object = find_class_attribute(b, type, name, out_kind);
    if (!object || *out_kind == ATTRIBUTE_PROPERTY) return NO_VALUE;
    Value function = make_compilable(b, lower_object(b, object));
    const ConstantInfo *info = get_constant_info(function);
    return *out_kind != ATTRIBUTE_PLAIN || (info && info->kind == CONSTANT_FUNCTION) ? function : NO_VALUE;
}

bool has_method(Builder *b, const Type *type, const char *name) {
    return find_method(b, type, name, &(AttributeKind){ATTRIBUTE_PLAIN}).type;
}

Value try_method_of_class(Builder *b, Value owner, const char *name) {
    const ConstantInfo *info = get_constant_info(owner);
    if (!info || (info->kind != CONSTANT_CLASS && info->kind != CONSTANT_ENUM)) return NO_VALUE;
    AttributeKind kind;
    Value function = find_method(b, info->type, name, &kind);
    return function.type && kind == ATTRIBUTE_CLASS_METHOD ? make_struct(b, "$method", VALUES(function, owner))
                                                           : function;
}

Value try_class_attribute(Builder *b, Value owner, const char *name) {
    require_no_special_method(b, owner.type, "__getattribute__");
    AttributeKind kind;
    Value function = find_method(b, owner.type, name, &kind);
    if (function.type && kind == ATTRIBUTE_STATIC_METHOD) return function;
    if (function.type)
        return make_struct(b, "$method",
                           VALUES(function, kind == ATTRIBUTE_CLASS_METHOD ? get_class_value(b, owner.type) : owner));
    Object *object = find_class_attribute(b, owner.type, name, &kind);
    if (!object) return NO_VALUE;
    Value value = lower_object(b, object);
    return kind == ATTRIBUTE_PROPERTY ? dispatch_call(b, make_compilable(b, value), (CallArguments){1, &owner}) : value;
}

/* NO_VALUE if `owner` has no such method, or it returns NotImplemented. */
static Value try_method(Builder *b, Value owner, const char *name, int count, const Value *args) {
    Value method = has_class_attribute(b, owner.type, name) ? try_class_attribute(b, owner, name) : NO_VALUE;
    Value result = method.type ? dispatch_call(b, method, (CallArguments){count, args}) : NO_VALUE;
    const ConstantInfo *info = result.type ? get_constant_info(result) : NULL;
    return info && !strcmp(info->name, "NotImplementedType object") ? NO_VALUE : result;
}

static bool is_comparison(const SpecialMethod *method) {
    return strncmp(method->reflected_name, "__r", strlen("__r")) != 0;
}

/* Python reflects only comparisons between instances of one class. Between two tuple classes, the comparison that the
 * left one inherits from tuple would apply. */
static Value try_reflected_method(Builder *b, const SpecialMethod *method, const Value *args) {
    const char *name = method->reflected_name;
    bool is_same_class = args[0].type->identity == args[1].type->identity;
    if (is_same_class && !(is_comparison(method) && args[0].type->kind == TYPE_DATACLASS)) return NO_VALUE;
    if (is_comparison(method) && type_is_named_tuple(args[0].type) && type_is_named_tuple(args[1].type) &&
        has_class_attribute(b, args[1].type, name))
        throw_unsupported(b, "%s cannot be compared with %s, which defines %s\nCompare instances of one class.",
                          args[0].type->tag, args[1].type->tag, name);
    return try_method(b, args[1], name, 1, args);
}

/* The right operand goes first if its class derives from that of the left. In arithmetic, that class must also override
 * the reflected method. */
static bool has_reflected_priority(Builder *b, const SpecialMethod *method, const Value *args) {
    const Type *left = args[0].type, *right = args[1].type;
    if (!type_is_class_instance(left) || left->kind != right->kind || !right->identity ||
        left->identity == right->identity)
        return false;
    ObjectResolver *resolver = get_resolver(b);
    Object *left_class = resolver->get_class(resolver, b->arena, left);
    if (!left_class || !resolver->is_subclass(resolver, b->arena, right, left_class)) return false;
    return is_comparison(method) || find_attribute_object(b, left, method->reflected_name) !=
                                        find_attribute_object(b, right, method->reflected_name);
}

/* Whether the class of `type` gets `==` and `!=` from object, and not from tuple or int. */
static bool inherits_object_equality(const Type *type) {
    return type->kind == TYPE_DATACLASS || (type->kind == TYPE_ENUM && !type->is_int_enum);
}

/* object.__ne__ negates __eq__. Without an __eq__ that accepts them, objects are equal only if they are identical. */
static Value try_inherited_equality(Builder *b, bool is_negated, const Value *args) {
    bool has_dataclass = false, defines_equality = false;
    for (int i = 0; i < 2; i++) {
        if (args[i].type->kind == TYPE_ARRAY) return NO_VALUE;
        has_dataclass |= args[i].type->kind == TYPE_DATACLASS;
        defines_equality |= inherits_object_equality(args[i].type) && has_class_attribute(b, args[i].type, "__eq__");
    }
    if (is_negated)
        return has_dataclass || defines_equality ? CALL(b, "operator.not_", call_builtin(b, "operator.eq", 2, args))
                                                 : NO_VALUE;
    if (has_dataclass && args[0].type->identity == args[1].type->identity)
        throw_unsupported(b, "%s compares by identity, which values in a kernel do not have\n%s", args[0].type->tag,
                          "Define __eq__, or remove eq=False.");
    return has_dataclass ? value_from_node(b, build_bool(b, false)) : NO_VALUE;
}

Value try_special_method(Builder *b, const char *builtin, CallArguments arguments) {
    const Value *args = arguments.values;
    bool has_user_class =
        arguments.count && (args[0].type->identity || (arguments.count == 2 && args[1].type->identity));
    const SpecialMethod *method = special_methods, *end = special_methods + COUNT_OF(special_methods);
    while (has_user_class && method < end && strcmp(method->builtin, builtin) != 0) method++;
    if (!has_user_class || method == end || arguments.keyword_count) return NO_VALUE;

    bool is_reflectable = method->reflected_name && arguments.count == 2;
    bool is_negated = !strcmp(builtin, "operator.ne");
    bool is_equality = is_reflectable && (is_negated || !strcmp(builtin, "operator.eq"));
    /* A builtin tests the optional for None, and then compares its payload. */
    if (is_equality && (args[0].type->kind == TYPE_OPTIONAL || args[1].type->kind == TYPE_OPTIONAL)) return NO_VALUE;
    bool is_reflected_first = is_reflectable && has_reflected_priority(b, method, args);
    Value result = is_reflected_first ? try_method(b, args[1], method->reflected_name, 1, args) : NO_VALUE;
    if (!result.type) result = try_method(b, args[0], method->name, arguments.count - 1, args + 1);
    if (!result.type && is_reflectable && !is_reflected_first) result = try_reflected_method(b, method, args);
    if (result.type) return result;
    if (!strcmp(builtin, "bool") && has_class_attribute(b, args[0].type, "__len__"))
        return value_from_node(b, convert_to_bool(b, try_method(b, args[0], "__len__", 0, NULL)));
    return is_equality ? try_inherited_equality(b, is_negated, args) : NO_VALUE;
}
