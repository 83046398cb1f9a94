/* The callbacks through which the compiler inspects Python objects, without Python.h.
 *
 * The resolver keeps every object that it returns alive for the lifetime of the program being built. Callbacks allocate
 * their results in `arena`, and fail by arena_throw: with KL_CALLBACK_FAILED if Python code raised. */
#pragma once

#include "compiler/program/constant_info.h"

/* A mask of parameters has a bit for each of the first 63. */
static inline uint64_t get_parameter_bit(int64_t index) { return index < 63 ? UINT64_C(1) << index : 0; }

typedef struct CodeInfo { /* A code object. Its members have CPython's meanings. */
    const char *name, *file;
    int first_line;
    int argument_count, positional_only_count, keyword_only_count;
    bool has_star_arguments, has_star_keywords;
    const char *const *parameter_names;
    uint64_t constant_parameters;    /* A mask of those that the function annotates as cuda.Constant. */
    const struct Bytecode *bytecode; /* The data that only the bytecode reader needs. */
} CodeInfo;

typedef struct OverloadArgument { /* An argument of a call, as overload resolution sees it. */
    const Type *type;
    const char *keyword;               /* NULL if positional. */
    const ConstantInfo *constant_info; /* NULL unless the argument is static, or a constant number or string. */
} OverloadArgument;

typedef enum AttributeKind {                  /* How an attribute of a class is bound to an instance. */
                             ATTRIBUTE_PLAIN, /* A method, or any other value. */
                             ATTRIBUTE_PROPERTY,
                             ATTRIBUTE_STATIC_METHOD,
                             ATTRIBUTE_CLASS_METHOD,
} AttributeKind;

/* A callback that returns an object returns NULL if there is none. */
typedef struct ObjectResolver ObjectResolver;
struct ObjectResolver {
    /* Never returns NULL. */
    ConstantInfo *(*describe_object)(ObjectResolver *resolver, Arena *arena, Object *object);
    /* Accepts a Python function, or a code object among the constants of another. */
    const CodeInfo *(*get_code)(ObjectResolver *resolver, Arena *arena, Object *function_or_code);
    /* Falls back on Python's builtins. */
    Object *(*get_global)(ObjectResolver *resolver, Arena *arena, Object *function, const char *name);
    /* The contents of cell `index` of the closure of `function`. */
    Object *(*get_cell)(ObjectResolver *resolver, Arena *arena, Object *function, int index);
    Object *(*get_default_value)(ObjectResolver *resolver, Arena *arena, Object *function, const char *parameter);
    Object *(*import_module)(ObjectResolver *resolver, Arena *arena, const char *module);
    Object *(*get_attribute)(ObjectResolver *resolver, Arena *arena, Object *object, const char *name);
    /* object[key], where `key` is a constant number or string, or has an `object`. */
    Object *(*get_item)(ObjectResolver *resolver, Arena *arena, Object *object, const ConstantInfo *key);
    /* The CONSTANT_FUNCTION that implements a call. `callee` has an object, or only a builtin's name: "len",
     * "operator.add", or ".name" and ".name()" for an attribute and a method of the first argument. If `count` is
     * negative, the result only says whether `callee` has any overload. Throws KL_TYPING_ERROR if every overload
     * rejects `arguments` and one gave a reason. */
    Object *(*resolve_overload)(ObjectResolver *resolver, Arena *arena, const ConstantInfo *callee, int count,
                                const OverloadArgument *arguments);
    /* The class of a named tuple, a dataclass or an enum. */
    Object *(*get_class)(ObjectResolver *resolver, Arena *arena, const Type *type);
    /* The attribute `name` that the user defined in that class; not one that every such class inherits. For a property,
     * a static method or a class method it gives the function that the descriptor wraps. */
    Object *(*get_class_attribute)(ObjectResolver *resolver, Arena *arena, const Type *type, const char *name,
                                   AttributeKind *out_kind);
    /* Whether the class of the named tuple or dataclass `type` is `class`, or derives from it. */
    bool (*is_subclass)(ObjectResolver *resolver, Arena *arena, const Type *type, Object *class);
    /* The type of numpy.dtype(name), or NULL if `name` is invalid. */
    const Type *(*parse_dtype)(ObjectResolver *resolver, Arena *arena, const char *name);
    /* Returns the line without its newline, or NULL if the source is unavailable. */
    const char *(*get_source_line)(ObjectResolver *resolver, Arena *arena, const char *file, int line);
    /* Warns of the use of a variable that no path has assigned. The user may have disabled this warning. */
    void (*warn_unassigned)(ObjectResolver *resolver, Arena *arena, const char *message);
    /* The object for a constant number, string or type, for None, or for an `info` that has an `object`. */
    Object *(*get_constant_object)(ObjectResolver *resolver, Arena *arena, const ConstantInfo *info);
    /* Calls `callee`, or makes a tuple if that is NULL. The last `keyword_count` arguments are passed by keyword. If it
     * raises an Exception, this throws KL_TYPING_ERROR with the exception's class and text. */
    Object *(*call_object)(ObjectResolver *resolver, Arena *arena, Object *callee, int count, Object *const *arguments,
                           int keyword_count, const char *const *keywords);
};
