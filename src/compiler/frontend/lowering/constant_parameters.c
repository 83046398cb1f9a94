#include "compiler/frontend/lowering/constant_parameters.h"

#include "compiler/frontend/values/errors.h"

/* The other interned nodes, such as threadIdx.x, have their values only at run time. */
static bool is_compile_time_node(const Node *node) {
    return node->op == OP_CONSTANT || node->op == OP_STATIC || node->op == OP_DATA;
}

bool is_constant_value(Value value) {
    for (int i = 0; i < value.type->component_count; i++)
        if (!is_compile_time_node(value.components[i])) return false;
    return true;
}

static bool has_address(const Type *type) {
    for (int i = 0; i < type->component_count; i++)
        if (type->component_types[i] == SCALAR_PTR) return true;
    return false;
}

/* Returns the bit of the Python parameter that has the component `node`, or 0 if a launch cannot make it constant. */
static uint64_t find_parameter_bit(const FunctionLowering *f, const Node *node) {
    for (int p = 0; p < f->instance->parameter_count; p++)
        for (int i = 0; i < f->parameters[p].type->component_count; i++)
            if (f->parameters[p].components[i] == node)
                return has_address(f->parameters[p].type) ? 0 : get_parameter_bit(p);
    return 0;
}

uint64_t find_source_parameters(Builder *b, Value value) {
    LIST(const Node *) worklist = {0};
    Map visited = {0};
    uint64_t mask = 0;
    for (int i = 0; i < value.type->component_count; i++) PUSH(b->arena, worklist, value.components[i]);
    while (worklist.count) {
        const Node *node = worklist.items[--worklist.count];
        if (is_compile_time_node(node) || map_get(&visited, &node, sizeof(Node *))) continue;
        map_put(b->arena, &visited, &node, sizeof(Node *), node);
        uint64_t bit = node->op == OP_PARAMETER ? find_parameter_bit(get_function_lowering(b), node) : 0;
        if (node->op == OP_PHI || node->op == OP_LOAD || (!bit && !node->arg_count)) return 0;
        mask |= bit;
        for (int i = 0; i < node->arg_count; i++) PUSH(b->arena, worklist, node->args[i]);
    }
    return mask;
}

static _Noreturn void throw_not_constant(Builder *b, Value value, const char *requirement, const char *hint) {
    const char *message =
        arena_format(b->arena, "%s, but this %s is known only at run time%s\n%s", requirement, describe_value(b, value),
                     format_location(b->arena, get_resolver(b), "File", b->location, true), hint);
    throw_failure(b->arena,
                  (LoweringFailure){KL_TYPING_ERROR, message, .required_constants = find_source_parameters(b, value)});
}

void require_constant_value(Builder *b, Value value) {
    if (!is_constant_value(value))
        throw_not_constant(b, value, "literally() needs a constant",
                           "Give it a number that is an argument of the launch, or an expression of such numbers.");
}

void check_constant_arguments(Builder *b, const CallTarget *callee, int count, const Value *arguments) {
    const CodeInfo *code = callee->untyped->code;
    for (int i = 0; i < count; i++) {
        if (!(code->constant_parameters & get_parameter_bit(i)) || is_constant_value(arguments[i])) continue;
        throw_not_constant(
            b, arguments[i],
            arena_format(b->arena, "parameter '%s' of %s() is a cuda.Constant", code->parameter_names[i], code->name),
            callee->is_entry ? "Pass a number, an enum member, a string, a type, a function, or a tuple of those. In a "
                               "signature, give the value as types.literal(16)."
                             : "Pass a literal, a global, an argument of the launch, or an expression of those.");
    }
}
