#include "compiler/frontend/lowering/structs.h"

#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/methods.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

/* Sets the item of `members` that each keyword argument names. */
static void bind_field_keywords(Builder *b, const ConstantInfo *class, CallArguments arguments, Value *members) {
    for (int k = 0; k < arguments.keyword_count; k++) {
        const char *name = arguments.keywords[k];
        int index = type_find_member(class->type, name);
        if (index < 0) throw_type_error(b, "%s has no field '%s'", class->name, name);
        if (class->fields[index].is_excluded_from_init)
            throw_type_error(b, "field '%s' of %s has init=False, so it cannot be an argument", name, class->name);
        if (members[index].type) throw_type_error(b, "%s() got multiple values for argument '%s'", class->name, name);
        members[index] = arguments.values[arguments.count - arguments.keyword_count + k];
    }
}

static Value lower_field_default(Builder *b, const ConstantInfo *class, int index) {
    const FieldInfo *field = &class->fields[index];
    const char *name = class->type->members[index].name;
    if (field->default_value) return lower_object(b, field->default_value);
    if (field->default_factory)
        return dispatch_call(b, make_compilable(b, lower_object(b, field->default_factory)), (CallArguments){0});
    if (field->is_excluded_from_init)
        throw_unsupported(b, "field '%s' of %s has init=False and no default, so a kernel cannot set it\n%s", name,
                          class->name, "Make it a property, or create the instance on the host.");
    throw_type_error(b, "%s() is missing its argument '%s'", class->name, name);
}

static void require_generated_constructor(Builder *b, const ConstantInfo *class) {
    require_no_special_method(b, class->type, "__new__");
    require_no_special_method(b, class->type, "__init__");
    if (class->hint) throw_unsupported(b, "%s cannot be created in a kernel\n%s", class->name, class->hint);
}

/* Does what the generated __init__ does. `members` has NO_VALUE for each field that takes its default. */
static Value initialise_instance(Builder *b, const ConstantInfo *class, Value *members) {
    for (int i = 0; i < class->type->member_count; i++)
        if (!members[i].type) members[i] = lower_field_default(b, class, i);
    Value instance = make_instance(b, class->type, members);
    Value post_init =
        class->type->kind == TYPE_DATACLASS ? try_class_attribute(b, instance, "__post_init__") : NO_VALUE;
    if (post_init.type) dispatch_call(b, post_init, (CallArguments){0});
    return instance;
}

Value construct_instance(Builder *b, const ConstantInfo *class, CallArguments arguments) {
    require_generated_constructor(b, class);
    int given_count = arguments.count - arguments.keyword_count, bound_count = 0;
    Value *members = NEW_ARRAY(b->arena, Value, class->type->member_count);
    for (int i = 0; i < class->type->member_count && bound_count < given_count; i++)
        if (!class->fields[i].is_keyword_only && !class->fields[i].is_excluded_from_init)
            members[i] = arguments.values[bound_count++];
    if (bound_count < given_count)
        throw_type_error(b, "too many arguments to %s(): expected %d, got %d", class->name, bound_count, given_count);
    bind_field_keywords(b, class, arguments, members);
    return initialise_instance(b, class, members);
}

Value try_replace_fields(Builder *b, const char *builtin, CallArguments arguments) {
    bool is_copy = !strcmp(builtin, "copy.replace"), needs_dataclass = !strcmp(builtin, "dataclasses.replace");
    if (!is_copy && !needs_dataclass && strcmp(builtin, "_replace") != 0) return NO_VALUE;
    if (arguments.count - arguments.keyword_count != 1)
        throw_type_error(b, "%s takes one instance, and the new fields as keyword arguments", builtin);
    Value instance = arguments.values[0];
    if (instance.type->kind == TYPE_OPTIONAL) instance = unwrap_value(b, instance);
    bool is_dataclass = instance.type->kind == TYPE_DATACLASS;
    if (!type_is_class_instance(instance.type) || (needs_dataclass && !is_dataclass))
        throw_type_error(b, "%s needs a frozen dataclass, not %s\nA named tuple has the method _replace.", builtin,
                         describe_value(b, instance));
    if (is_copy) require_no_special_method(b, instance.type, "__replace__");

    const ConstantInfo *class = get_constant_info(get_class_value(b, instance.type));
    /* A named tuple's _replace calls neither __new__ nor __init__. */
    if (is_dataclass) require_generated_constructor(b, class);
    Value *members = NEW_ARRAY(b->arena, Value, instance.type->member_count);
    bind_field_keywords(b, class, arguments, members);
    for (int i = 0; i < instance.type->member_count; i++)
        if (!members[i].type && !class->fields[i].is_excluded_from_init) members[i] = get_member(instance, i);
    return initialise_instance(b, class, members);
}
