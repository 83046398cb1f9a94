#include "compiler/targets/gpu/stack_checks.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/ir/clone.h"
#include "compiler/transforms/cleanup.h"

/* For what only ptxas knows: saved registers, spills, and the frames of library functions. */
enum { UNKNOWN_FRAME_SIZE = 2048 };

static bool has_recursion(const Module *module) {
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (node->op == OP_CALL && is_recursive_call(function, node)) return true;
    return false;
}

/* Redirects every call of the entry to a copy, since the entry cannot have another parameter. */
static void separate_entry(PassContext *p) {
    Function *entry = get_entry_function(p->module);
    function_number(entry);
    Function *copy = clone_function(p->arena, entry);
    copy->parameters.items = NULL;
    copy->parameters.count = copy->parameters.capacity = 0;
    EACH (parameter, entry->parameters) PUSH(p->arena, copy->parameters, node_copy(p->arena, parameter));
    EACH (block, copy->blocks)
        EACH_NODE (node, block)
            for (Node **operand = node->args; operand < node->args + node->arg_count; operand++)
                if ((*operand)->op == OP_PARAMETER) *operand = copy->parameters.items[(*operand)->index];
    p->module->functions.items[entry->id] = copy;
    PUSH(p->arena, p->module->functions, entry);
    EACH (function, p->module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (node->op == OP_CALL && node->callee == entry) node->callee = copy;
    order_functions(p);
}

/* A bound on the frames between one check and the next. */
static int64_t estimate_reserve(const Module *module) {
    size_t size = UNKNOWN_FRAME_SIZE;
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (node->op == OP_LOCAL && function != get_entry_function(module))
                    size += node->data->size + node->data->alignment;
    return (int64_t)size;
}

static Node *create_limit(PassContext *p, Function *function, Builder *b, Node *probe) {
    if (function == get_entry_function(p->module))
        return build_intrinsic(b, INTRINSIC_STACK_LIMIT, SCALAR_U64,
                               NODES(probe, build_int(b, estimate_reserve(p->module))));
    Node *parameter = node_new(p->arena, OP_PARAMETER, SCALAR_U64, 0, NULL);
    parameter->index = function->parameters.count;
    parameter->name = "stack_limit";
    PUSH(p->arena, function->parameters, parameter);
    return parameter;
}

static void append_operand(Arena *arena, Node *call, Node *operand) {
    Node **args = NEW_ARRAY(arena, Node *, call->arg_count + 1);
    for (int i = 0; i < call->arg_count; i++) args[i] = call->args[i];
    args[call->arg_count++] = operand;
    call->args = args;
}

static void add_checks_to_function(PassContext *p, Function *function) {
    Builder b = create_builder_before(p, function, function->blocks.items[0]->first);
    Node *probe = build_local(&b, 1, 1), *limit = create_limit(p, function, &b, probe);
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_CALL || node->callee->external) continue;
            append_operand(p->arena, node, limit);
            b = create_builder_before(p, function, node);
            Node *is_low = build_intrinsic(&b, INTRINSIC_IS_STACK_LOW, SCALAR_BOOL, NODES(limit, probe));
            build_node(&b, OP_CHECK, SCALAR_VOID, NODES(is_low))->site =
                create_recursion_site(p->arena, node->location);
        }
    clean_up_function(p, function);
}

void add_stack_checks(PassContext *p) {
    if (p->program->convention != CONVENTION_KERNEL || !has_recursion(p->module)) return;
    if (get_entry_function(p->module)->inlining == INLINE_NEVER) separate_entry(p);
    EACH (function, p->module->functions)
        if (!function->external) add_checks_to_function(p, function);
    order_functions(p);
}
