#include "compiler/transforms/unassigned.h"

#include "compiler/analysis/call_graph.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"

#include "base/text.h"

#include <string.h>

enum { MAX_NAMES = 64 };

typedef struct Taint {
    uint64_t variables; /* A bit for each variable from which the value may derive. The last bit serves all the rest. */
    bool may_be_shared; /* It may be an address in shared memory. */
} Taint;

typedef struct FunctionTaints {
    Taint *nodes, *results;            /* By node id, and by result index. */
    int parameter_count, result_count; /* Without the shadows. */
} FunctionTaints;

typedef struct TaintAnalysis {
    PassContext *p;
    FunctionTaints *functions; /* By function id. */
    LIST(const char *) names;  /* By bit of Taint.variables. */
    bool changed;
} TaintAnalysis;

/* ---- Which values may be unassigned ---- */

static uint64_t get_variable_bit(TaintAnalysis *analysis, const char *name) {
    if (!name) name = "?";
    EACH (known_name, analysis->names)
        if (!strcmp(known_name, name)) return (uint64_t)1 << known_name_index;
    if (analysis->names.count < MAX_NAMES) PUSH(analysis->p->arena, analysis->names, name);
    return (uint64_t)1 << (analysis->names.count - 1);
}

static Taint get_taint(const FunctionTaints *taints, const Node *node) {
    if (!node_is_interned(node)) return taints->nodes[node->id];
    return (Taint){.may_be_shared = node->op == OP_SHARED || is_special(node, SPECIAL_DYNAMIC_SHARED)};
}

static void join_taint(TaintAnalysis *analysis, Taint *into, Taint taint) {
    analysis->changed |= taint.variables & ~into->variables || taint.may_be_shared > into->may_be_shared;
    into->variables |= taint.variables;
    into->may_be_shared |= taint.may_be_shared;
}

/* The entry and external functions have fixed parameters and results, so no shadow can pass through those. */
static bool can_pass_shadows(const TaintAnalysis *analysis, const Function *function) {
    return !function->external && function != get_entry_function(analysis->p->module);
}

static void propagate_through_node(TaintAnalysis *analysis, const Function *function, const Node *node) {
    FunctionTaints *taints = &analysis->functions[function->id];
    Taint *own = &taints->nodes[node->id];
    if (node->op == OP_UNASSIGNED) {
        join_taint(analysis, own, (Taint){get_variable_bit(analysis, node->text)});
    } else if (node->op == OP_RESULT && node->args[0]->op == OP_CALL) {
        join_taint(analysis, own, analysis->functions[node->args[0]->callee->id].results[node->index]);
    } else {
        for (int i = 0; i < node->arg_count; i++) {
            Taint taint = get_taint(taints, node->args[i]);
            if (node->op == OP_RETURN && can_pass_shadows(analysis, function))
                join_taint(analysis, &taints->results[i], taint);
            else if (node->op == OP_CALL && can_pass_shadows(analysis, node->callee))
                join_taint(analysis, &analysis->functions[node->callee->id].nodes[i], taint);
            else if (node->op != OP_CALL && get_node_effects(node) == PURE)
                join_taint(analysis, own, taint);
        }
    }
}

static void propagate_taints(TaintAnalysis *analysis) {
    PassContext *p = analysis->p;
    analysis->functions = NEW_ARRAY(p->arena, FunctionTaints, p->module->functions.count);
    EACH (function, p->module->functions)
        analysis->functions[function->id] = (FunctionTaints){NEW_ARRAY(p->arena, Taint, function->node_count),
                                                             NEW_ARRAY(p->arena, Taint, function->results.count),
                                                             function->parameters.count, function->results.count};
    do {
        analysis->changed = false;
        EACH (function, p->module->functions)
            EACH (block, function->blocks)
                EACH_NODE (node, block) propagate_through_node(analysis, function, node);
    } while (analysis->changed);
}

/* ---- Shadows and checks ---- */

typedef struct Instrumenter {
    TaintAnalysis *analysis;
    Function *function;
    const FunctionTaints *taints;
    Node **shadows; /* By node id. NULL for a value that is always assigned. */
    Builder b;
} Instrumenter;

static Node *get_shadow(Instrumenter *in, const Node *node) {
    Node *shadow = node_is_interned(node) ? NULL : in->shadows[node->id];
    return shadow ? shadow : build_bool(&in->b, false);
}

static Node *join_operand_shadows(Instrumenter *in, const Node *node, int operand_count) {
    Node *shadow = build_bool(&in->b, false);
    for (int i = 0; i < operand_count; i++) shadow = build_binary(&in->b, OP_OR, shadow, get_shadow(in, node->args[i]));
    return shadow;
}

static void append_operand(Arena *arena, Node *node, Node *operand) {
    Node **operands = NEW_ARRAY(arena, Node *, node->arg_count + 1);
    memcpy(operands, node->args, (size_t)node->arg_count * sizeof(Node *));
    operands[node->arg_count++] = operand;
    node->args = operands;
}

/* Appends the shadow of each of the first `count` operands whose destination in `taints` has a shadow. */
static void append_shadows(Instrumenter *in, Node *node, const Taint *taints, int count) {
    for (int i = 0; i < count; i++)
        if (taints[i].variables) append_operand(in->b.arena, node, get_shadow(in, node->args[i]));
}

static void check_operands(Instrumenter *in, const Node *node, int operand_count) {
    uint64_t variables = 0;
    for (int i = 0; i < operand_count; i++) variables |= get_taint(in->taints, node->args[i]).variables;
    if (!variables) return;
    Text text = {in->b.arena};
    EACH (name, in->analysis->names)
        if (variables >> name_index & 1) text_format(&text, "%s'%s'", text.length ? " or " : "variable ", name);
    text_add(&text, " is used before it is assigned");
    RaiseSite site = {node->location, NULL, "UnboundLocalError", text_get_string(&text)};
    build_node(&in->b, OP_CHECK, SCALAR_VOID, NODES(join_operand_shadows(in, node, operand_count)))->site =
        arena_copy(in->b.arena, &site, sizeof site);
}

/* The number of leading operands that must be assigned when `node` runs. */
static int count_checked_operands(const Instrumenter *in, const Node *node) {
    Effects effects = get_node_effects(node);
    switch (node->op) {
    case OP_BRANCH: return get_entry_function(in->b.module)->effects & CONVERGENT ? 0 : 1;
    case OP_CHECK: return node_is_constant(node->args[0]) ? node->arg_count : 1;
    case OP_BOUNDS: return 2;
    case OP_CALL: return can_pass_shadows(in->analysis, node->callee) ? 0 : node->arg_count;
    case OP_RETURN: return can_pass_shadows(in->analysis, in->function) ? 0 : node->arg_count;
    case OP_STORE: return get_taint(in->taints, node->args[0]).may_be_shared ? 1 : 2;
    default: return effects == PURE || effects & CONVERGENT ? 0 : node->arg_count;
    }
}

static Node *add_result_shadow(Instrumenter *in, const Node *result) {
    const FunctionTaints *callee = &in->analysis->functions[result->args[0]->callee->id];
    Node *shadow = build_node(&in->b, OP_RESULT, SCALAR_BOOL, NODES(result->args[0]));
    shadow->index = callee->result_count;
    for (int i = 0; i < result->index; i++) shadow->index += callee->results[i].variables != 0;
    return shadow;
}

static Node *add_shadow(Instrumenter *in, const Node *node) {
    Builder *b = &in->b;
    if (node->op == OP_UNASSIGNED) return build_bool(b, true);
    if (node->op == OP_PHI) return build_node(b, OP_PHI, SCALAR_BOOL, node->arg_count, NULL);
    if (node->op == OP_RESULT && node->args[0]->op == OP_CALL) return add_result_shadow(in, node);
    if (node->op != OP_SELECT) return join_operand_shadows(in, node, node->arg_count);
    Node *selected = build_select(b, node->args[0], get_shadow(in, node->args[1]), get_shadow(in, node->args[2]));
    return build_binary(b, OP_OR, get_shadow(in, node->args[0]), selected);
}

static void instrument_node(Instrumenter *in, Node *node) {
    in->b = create_builder_before(in->analysis->p, in->function, node);
    check_operands(in, node, count_checked_operands(in, node));
    if (in->taints->nodes[node->id].variables) in->shadows[node->id] = add_shadow(in, node);
    if (node->op == OP_RETURN) append_shadows(in, node, in->taints->results, in->taints->result_count);
    if (node->op == OP_CALL) {
        const FunctionTaints *callee = &in->analysis->functions[node->callee->id];
        append_shadows(in, node, callee->nodes, callee->parameter_count);
    }
    if (node->op == OP_UNASSIGNED) node_replace(node, build_constant(&in->b, node->type, 0));
}

static void extend_signature(Instrumenter *in, Arena *arena) {
    Function *function = in->function;
    for (int i = 0; i < in->taints->parameter_count; i++) {
        if (!in->taints->nodes[i].variables) continue;
        in->shadows[i] = node_new(arena, OP_PARAMETER, SCALAR_BOOL, 0, NULL);
        in->shadows[i]->index = function->parameters.count;
        PUSH(arena, function->parameters, in->shadows[i]);
    }
    for (int i = 0; i < in->taints->result_count; i++)
        if (in->taints->results[i].variables) PUSH(arena, function->results, SCALAR_BOOL);
}

static void instrument_function(TaintAnalysis *analysis, Function *function) {
    Arena *arena = analysis->p->arena;
    Instrumenter in = {analysis, function, &analysis->functions[function->id],
                       NEW_ARRAY(arena, Node *, function->node_count)};
    extend_signature(&in, arena);
    LIST(const Node *) phis = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            instrument_node(&in, node);
            if (node->op == OP_PHI && in.shadows[node->id]) PUSH(arena, phis, node);
        }
    EACH (phi, phis)
        for (int i = 0; i < phi->arg_count; i++) in.shadows[phi->id]->args[i] = get_shadow(&in, phi->args[i]);
}

static bool has_unassigned_value(const Module *module) {
    EACH (function, module->functions)
        EACH (block, function->blocks)
            EACH_NODE (node, block)
                if (node->op == OP_UNASSIGNED) return true;
    return false;
}

void check_unassigned_uses(PassContext *p) {
    if (!has_unassigned_value(p->module)) return;
    TaintAnalysis analysis = {p};
    propagate_taints(&analysis);
    EACH (function, p->module->functions)
        if (!function->external) instrument_function(&analysis, function);
    order_functions(p); /* A function with a new check has a new effect, so its calls are no longer dead. */
    EACH (function, p->module->functions)
        if (!function->external) clean_up_function(p, function);
}
