#include "compiler/codegen/function.h"

#include "compiler/codegen/raise.h"

#include "compiler/codegen/expression.h"
#include "compiler/ir/cfg.h"

#include <string.h>

enum { MAX_EXPRESSION_DEPTH = 8 };

static CVariable *get_variable(const BodyPrinter *body, const Node *node) { return &body->variables[node->id]; }
static bool is_in_block(const Node *node) { return !node_is_interned(node) && node->op != OP_PARAMETER; }

/* ---- Variables ---- */

static void count_uses(BodyPrinter *body) {
    Loop **loops = body->structure.loops;
    EACH (block, body->c_function->function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; i < node->arg_count; i++) {
                const Node *operand = node->args[i];
                if (!is_in_block(operand)) continue;
                CVariable *variable = get_variable(body, operand);
                variable->use_count++;
                variable->user = node->op == OP_PHI ? block->predecessors.items[i]->last : node;
                const Loop *scope = loops[operand->block->id];
                variable->is_hoisted |= scope && !loop_contains(loops, scope, variable->user->block);
            }
}

static bool has_effects(const Node *node) { return node->op == OP_CALL || get_node_effects(node) & ~READS; }

static bool can_inline_expression(const BodyPrinter *body, const Node *node, int epoch) {
    const CVariable *variable = get_variable(body, node);
    if (variable->use_count != 1 || variable->user->block != node->block || node->name || has_effects(node))
        return false;
    if (node->op == OP_PHI || node->op == OP_LOCAL || node->op == OP_RESULT) return false;
    const SourceLocation *location = node->location, *user_location = variable->user->location;
    if (body->printer->target->lineinfo && location && user_location && location->line != user_location->line)
        return false;
    const CVariable *user = get_variable(body, variable->user);
    return user->depth < MAX_EXPRESSION_DEPTH && (!(get_node_effects(node) & READS) || user->epoch == epoch);
}

static void choose_variables(BodyPrinter *body, NameScope *scope) {
    int temporary_count = 0;
    EACH (block, body->c_function->function->blocks) {
        int epoch = 0;
        for (const Node *node = block->last; node; node = node->previous) {
            CVariable *variable = get_variable(body, node);
            if (node->type != SCALAR_VOID && can_inline_expression(body, node, epoch)) {
                variable->depth = get_variable(body, variable->user)->depth + 1;
                variable->epoch = get_variable(body, variable->user)->epoch;
            } else {
                variable->epoch = epoch += has_effects(node);
            }
        }
        EACH_NODE (node, block) {
            CVariable *variable = get_variable(body, node);
            if (node->type == SCALAR_VOID || variable->depth || (!variable->use_count && has_effects(node))) continue;
            const char *name = node->op == OP_LOCAL && node->data->name ? node->data->name : node->name;
            variable->name =
                name ? name_scope_create_name(scope, name) : arena_format(scope->arena, "t%d", ++temporary_count);
            /* In C++, a goto may not jump over an initialisation. */
            variable->is_hoisted |= body->structure.has_gotos || node->op == OP_PHI || node->op == OP_RESULT;
        }
    }
}

/* ---- Lines ---- */

PRINTF(2, 3) static void print_line(BodyPrinter *body, const char *format, ...) {
    CPrinter *printer = body->printer;
    const SourceLocation *location = body->location;
    if (printer->target->lineinfo && location && location->line > 0)
        text_format(&printer->out, "#line %d %s\n", location->line, format_c_path(printer->arena, location->file));
    for (int i = 0; i < body->indent; i++) text_add(&printer->out, "    ");
    va_list values;
    va_start(values, format);
    text_add(&printer->out, arena_vformat(printer->arena, format, values));
    va_end(values);
    text_add(&printer->out, "\n");
}

static void set_location(BodyPrinter *body, const Node *node) {
    if (node->location) body->location = node->location;
}

static const char *format_c_type(const BodyPrinter *body, const Node *node) {
    const char *suffix = get_scalar_name(node->type);
    return node->flags & NODE_VECTOR ? arena_format(body->printer->arena, "kl_vector_%s", suffix) : suffix;
}

static void print_declarations(BodyPrinter *body) {
    Text hoisted_names[SCALAR_TYPE_COUNT];
    for (ScalarType type = 0; type < SCALAR_TYPE_COUNT; type++) hoisted_names[type] = (Text){body->printer->arena};
    EACH (block, body->c_function->function->blocks)
        EACH_NODE (node, block) {
            const CVariable *variable = get_variable(body, node);
            if (node->op == OP_LOCAL)
                print_line(body, "char %s[%zu] __attribute__((aligned(%zu)));", variable->name,
                           node->data->size ? node->data->size : 1, node->data->alignment);
            else if (variable->name && variable->is_hoisted && node->flags & NODE_VECTOR)
                print_line(body, "%s %s;", format_c_type(body, node), variable->name);
            else if (variable->name && variable->is_hoisted)
                append_list_item(&hoisted_names[node->type], "%s", variable->name);
        }
    for (ScalarType type = 0; type < SCALAR_TYPE_COUNT; type++)
        if (hoisted_names[type].length)
            print_line(body, "%s %s;", get_scalar_name(type), text_get_string(&hoisted_names[type]));
}

/* ---- Nodes ---- */

static const char *get_exit_statement(const BodyPrinter *body) {
    return body->c_function->returns_exit_flag ? "return true;" : "return;";
}

/* If `condition` holds, raises at the site of `node`, if it has one, and ends the thread. */
static void print_raise(BodyPrinter *body, const Node *node, const char *condition) {
    if (!node->site)
        print_line(body, "if (%s) %s", condition, get_exit_statement(body));
    else if (body->printer->target->cpu)
        print_line(body, "if (%s) { %s %s }", condition, format_cpu_raise(body, node), get_exit_statement(body));
    else
        print_line(body, "if (%s) { %s }", condition, format_gpu_raise(body, node));
}

static void print_call(BodyPrinter *body, const Node *node) {
    Arena *arena = body->printer->arena;
    const char **arguments = NEW_ARRAY(arena, const char *, node->arg_count);
    const char **results = NEW_ARRAY(arena, const char *, node->callee->results.count);
    for (int i = 0; i < node->arg_count; i++) arguments[i] = format_value(body, node->args[i]);
    const Node *result = node;
    for (int remaining_uses = get_variable(body, node)->use_count; remaining_uses;) {
        result = result->next;
        if (result->op != OP_RESULT || result->args[0] != node) continue;
        results[result->index] = get_variable(body, result)->name;
        remaining_uses--;
    }
    Text unused = {arena};
    EACH (type, node->callee->results) {
        if (results[type_index]) continue;
        results[type_index] = arena_format(arena, "unused%d", type_index);
        text_format(&unused, "%s %s; ", get_scalar_name(type), results[type_index]);
    }
    const CFunction *callee = get_c_function(node->callee);
    const char *call = format_call(body->printer, callee, arguments, results);
    const char *statement = callee->returns_exit_flag
                                ? arena_format(arena, "if (%s) %s", call, get_exit_statement(body))
                                : arena_format(arena, "%s;", call);
    print_line(body, unused.length ? "{ %s%s }" : "%s%s", text_get_string(&unused), statement);
}

static bool is_statement(const BodyPrinter *body, const Node *node) {
    return node->op != OP_PHI && node->op != OP_LOCAL && node->op != OP_RESULT && node != node->block->last &&
           !get_variable(body, node)->depth;
}

static void print_node(BodyPrinter *body, const Node *node) {
    const CVariable *variable = get_variable(body, node);
    set_location(body, node);
    if (node->op == OP_CALL) {
        print_call(body, node);
    } else if (node->op == OP_CHECK) {
        print_raise(body, node, format_value(body, node->args[0]));
    } else if (node->op == OP_BOUNDS) {
        const char *is_out_of_bounds =
            arena_format(body->printer->arena, "kl_is_out_of_bounds(%s, %s, %s)", get_scalar_name(node->args[0]->type),
                         format_value(body, node->args[0]), format_value(body, node->args[1]));
        print_raise(body, node, is_out_of_bounds);
    } else if (!variable->name) {
        print_line(body, "%s;", format_operation(body, node));
    } else if (variable->is_hoisted) {
        print_line(body, "%s = %s;", variable->name, format_operation(body, node));
    } else {
        print_line(body, "%s %s = %s;", format_c_type(body, node), variable->name, format_operation(body, node));
    }
}

static void print_exit(BodyPrinter *body, const Node *node) {
    set_location(body, node);
    if (node->op == OP_UNREACHABLE) {
        print_line(body, "__builtin_unreachable();");
    } else if (returns_directly(body->c_function)) {
        print_line(body, "return %s;", format_value(body, node->args[0]));
    } else {
        for (int i = 0; i < node->arg_count; i++)
            print_line(body, "*result%d = %s;", i, format_value(body, node->args[i]));
        print_line(body, body->c_function->returns_exit_flag ? "return false;" : "return;");
    }
}

/* ---- Edges ---- */

static bool reads_overwritten(const BodyPrinter *body, const Node *node) {
    if (!is_in_block(node)) return false;
    const CVariable *variable = get_variable(body, node);
    for (int i = 0; !variable->name && i < node->arg_count; i++)
        if (reads_overwritten(body, node->args[i])) return true;
    return variable->is_overwritten;
}

/* Phis are assigned in parallel, so a value that reads an earlier phi of `target` is first saved in a temporary. */
static void print_edge(BodyPrinter *body, const Block *from, const Block *target) {
    Arena *arena = body->printer->arena;
    int predecessor_index = get_predecessor_index(target, from);
    set_location(body, from->last);
    LIST(const char *) assignments = {0};
    int saved_count = 0;
    for (const Node *phi = target->first; phi->op == OP_PHI; phi = phi->next) {
        if (phi->args[predecessor_index] == phi) continue;
        const char *value = format_value(body, phi->args[predecessor_index]);
        if (reads_overwritten(body, phi->args[predecessor_index])) {
            if (!saved_count) print_line(body, "{"), body->indent++;
            print_line(body, "%s next%d = %s;", format_c_type(body, phi), saved_count, value);
            value = arena_format(arena, "next%d", saved_count++);
        }
        PUSH(arena, assignments, arena_format(arena, "%s = %s;", get_variable(body, phi)->name, value));
        get_variable(body, phi)->is_overwritten = true;
    }
    for (const Node *phi = target->first; phi->op == OP_PHI; phi = phi->next)
        get_variable(body, phi)->is_overwritten = false;
    EACH (assignment, assignments) print_line(body, "%s", assignment);
    if (saved_count) body->indent--, print_line(body, "}");
}

/* ---- Statements ---- */

static void print_statements(BodyPrinter *body, const CStatementList *statements, int first_index);

static void print_nested(BodyPrinter *body, const CStatementList *statements, int first_index) {
    body->indent++;
    print_statements(body, statements, first_index);
    body->indent--;
}

static const char *format_if_condition(BodyPrinter *body, const CStatement *if_statement, bool is_negated) {
    set_location(body, if_statement->block->last);
    return format_condition(body, if_statement->block->last->args[0], if_statement->is_negated != is_negated);
}

static void print_if(BodyPrinter *body, const CStatement *if_statement) {
    print_line(body, "if (%s) {", format_if_condition(body, if_statement, false));
    print_nested(body, &if_statement->body, 0);
    if (if_statement->otherwise.count) {
        print_line(body, "} else {");
        print_nested(body, &if_statement->otherwise, 0);
    }
    print_line(body, "}");
}

/* The `if` that begins `loop`, if it only breaks and so can be the condition of a `while`; otherwise NULL. */
static const CStatement *find_while_condition(const BodyPrinter *body, const CStatement *loop) {
    EACH_NODE (node, loop->block)
        if (is_statement(body, node)) return NULL;
    const CStatement *if_statement = loop->body.count > 1 ? loop->body.items[1] : NULL;
    bool only_breaks = if_statement && if_statement->kind == STATEMENT_IF && !if_statement->otherwise.count &&
                       if_statement->body.count == 1 && if_statement->body.items[0]->kind == STATEMENT_BREAK;
    return only_breaks ? if_statement : NULL;
}

/* Unrolling such a loop only costs compile time. */
static bool has_matrix_instruction(const BodyPrinter *body, const Block *header) {
    Loop *const *loops = body->structure.loops;
    EACH (block, body->c_function->function->blocks)
        EACH_NODE (node, block)
            if (is_intrinsic(node, INTRINSIC_MATRIX_INSTRUCTION) && loop_contains(loops, loops[header->id], block))
                return true;
    return false;
}

static void print_loop(BodyPrinter *body, const CStatement *loop) {
    const SourceLocation *location = loop->block->last->location;
    int unroll_count = location && !body->printer->target->cpu ? location->unroll_count : 0;
    if (unroll_count == UNROLL_FULLY) print_line(body, "_Pragma(\"unroll\")");
    if (unroll_count > 0) print_line(body, "_Pragma(\"unroll %d\")", unroll_count);
    const CPrinter *printer = body->printer;
    if (!unroll_count && printer->program->uses_tiles && !printer->target->cpu &&
        has_matrix_instruction(body, loop->block))
        print_line(body, "#pragma unroll 1");
    const CStatement *test = find_while_condition(body, loop);
    if (test)
        print_line(body, "while (%s) {", format_if_condition(body, test, true));
    else
        print_line(body, "for (;;) {");
    print_nested(body, &loop->body, test ? 2 : 0);
    print_line(body, "}");
}

static void print_statement(BodyPrinter *body, const CStatement *statement) {
    const Block *block = statement->block;
    switch (statement->kind) {
    case STATEMENT_LABEL:
        if (body->structure.has_label[block->id]) print_line(body, "label%d:;", block->id);
        break;
    case STATEMENT_CODE:
        EACH_NODE (node, block)
            if (is_statement(body, node)) print_node(body, node);
        break;
    case STATEMENT_EDGE: print_edge(body, block, statement->target); break;
    case STATEMENT_IF: print_if(body, statement); break;
    case STATEMENT_LOOP: print_loop(body, statement); break;
    case STATEMENT_BREAK: print_line(body, "break;"); break;
    case STATEMENT_CONTINUE: print_line(body, "continue;"); break;
    case STATEMENT_GOTO: print_line(body, "goto label%d;", statement->target->id); break;
    case STATEMENT_EXIT: print_exit(body, block->last); break;
    }
}

static void print_statements(BodyPrinter *body, const CStatementList *statements, int first_index) {
    for (int i = first_index; i < statements->count; i++) print_statement(body, statements->items[i]);
}

/* ---- Functions ---- */

const char **create_parameter_names(NameScope *scope, const CFunction *c_function) {
    const char **list = NEW_ARRAY(scope->arena, const char *, c_function->function->parameters.count);
    EACH (parameter, c_function->function->parameters)
        if (c_function->uses_parameter[parameter_index])
            list[parameter_index] = name_scope_create_name(scope, parameter->name ? parameter->name : "argument");
    return list;
}

static bool is_noalias(const CPrinter *printer, const CFunction *c_function, int component) {
    return !c_function->is_called && printer->access_info.noalias[component];
}

/* The fault port comes first and the captures last, as the packed parameters of a kernel require. */
static const char *format_parameter_list(CPrinter *printer, const CFunction *c_function, const char *const *names) {
    Text list = {printer->arena};
    EACH (implicit, printer->implicit_parameters)
        if (c_function->uses_implicit[implicit_index] && implicit.capture_index < 0)
            append_list_item(&list, "%s %s", implicit.type, implicit.name);
    EACH (parameter, c_function->function->parameters) {
        if (!c_function->uses_parameter[parameter_index]) continue;
        bool noalias = parameter->type == SCALAR_PTR && is_noalias(printer, c_function, parameter_index);
        append_list_item(&list, "%s%s %s", get_scalar_name(parameter->type), noalias ? " __restrict__" : "",
                         names[parameter_index]);
    }
    EACH (implicit, printer->implicit_parameters) {
        if (!c_function->uses_implicit[implicit_index] || implicit.capture_index < 0) continue;
        bool noalias = is_noalias(printer, c_function, printer->program->component_count + implicit.capture_index);
        append_list_item(&list, "ptr%s %s", noalias ? " __restrict__" : "", implicit.name);
    }
    bool is_gpu_entry = !printer->target->cpu && !c_function->is_called;
    for (int i = 0; is_gpu_entry && i < printer->specialisation->tensor_maps.count; i++)
        append_list_item(&list, "const __grid_constant__ kl_tensor_map kl_map%d", i);
    if (!returns_directly(c_function))
        EACH (type, c_function->function->results)
            append_list_item(&list, "%s *result%d", get_scalar_name(type), type_index);
    return list.length ? text_get_string(&list) : "void";
}

const char *format_call(CPrinter *printer, const CFunction *c_function, const char *const *arguments,
                        const char *const *results) {
    Text list = {printer->arena};
    EACH (implicit, printer->implicit_parameters)
        if (c_function->uses_implicit[implicit_index] && implicit.capture_index < 0)
            append_list_item(&list, "%s", implicit.name);
    for (int i = 0; i < c_function->function->parameters.count; i++)
        if (c_function->uses_parameter[i]) append_list_item(&list, "%s", arguments[i]);
    EACH (implicit, printer->implicit_parameters)
        if (c_function->uses_implicit[implicit_index] && implicit.capture_index >= 0)
            append_list_item(&list, "%s", implicit.name);
    if (returns_directly(c_function))
        return arena_format(printer->arena, "%s = %s(%s)", results[0], c_function->name, text_get_string(&list));
    for (int i = 0; i < c_function->function->results.count; i++) append_list_item(&list, "&%s", results[i]);
    return arena_format(printer->arena, "%s(%s)", c_function->name, text_get_string(&list));
}

static const char *format_default_prefix(CPrinter *printer, const CFunction *c_function) {
    const Function *function = c_function->function;
    const char *qualifier = !c_function->is_called || function->external ? "KL_INLINE"
                            : function->inlining == INLINE_NEVER         ? "KL_OUT_OF_LINE"
                                                                         : "KL_FUNCTION";
    ScalarType result = c_function->returns_exit_flag  ? SCALAR_BOOL
                        : returns_directly(c_function) ? function->results.items[0]
                                                       : SCALAR_VOID;
    return arena_format(printer->arena, "%s %s %s", qualifier, get_scalar_name(result), c_function->name);
}

const char *format_prototype(CPrinter *printer, const CFunction *c_function, const char *const *names) {
    return arena_format(printer->arena, "%s(%s)", format_default_prefix(printer, c_function),
                        format_parameter_list(printer, c_function, names));
}

void print_function(CPrinter *printer, CFunction *c_function, const char *prefix) {
    const Function *function = c_function->function;
    BodyPrinter body = {printer, c_function, structure_control_flow(printer->arena, function),
                        NEW_ARRAY(printer->arena, CVariable, function->node_count)};
    NameScope scope = {printer->arena, &printer->file_scope};
    const char **parameters = create_parameter_names(&scope, c_function);
    for (int i = 0; i < function->parameters.count; i++) body.variables[i].name = parameters[i];
    count_uses(&body);
    choose_variables(&body, &scope);

    text_add(&printer->out, "\n");
    body.location = function->location;
    print_line(&body, "%s(%s) {", prefix ? prefix : format_default_prefix(printer, c_function),
               format_parameter_list(printer, c_function, parameters));
    body.indent++;
    print_declarations(&body);
    GpuRaiseBlock raise_block = printer->target->cpu ? (GpuRaiseBlock){0} : format_gpu_raise_block(&body);
    if (raise_block.code) print_line(&body, "%s {", raise_block.declarations);
    print_statements(&body, &body.structure.body, 0);
    if (raise_block.code) print_line(&body, "} %s %s", raise_block.code, get_exit_statement(&body));
    text_add(&printer->out, "}\n");
}
