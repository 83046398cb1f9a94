/* Inner functions.
 *
 * A closure is a struct of its static function, its defaults and, once bound, the values of its free variables. Python
 * reads a cell when the closure runs, so a function binds every closure that it calls, passes on or returns to the
 * current values of its own cells. That includes closures nested in other values, which may have been bound before.
 *
 * A captured value is wrapped in a "$closed" struct once its cell can no longer change for this activation: when the
 * function that defines the cell returns, or calls itself. A closed value is never bound again. */
#include "compiler/frontend/lowering/closures.h"

#include "compiler/frontend/builtins/python/iteration.h"
#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/instance.h"
#include "compiler/frontend/lowering/nodes.h"
#include "compiler/frontend/lowering/objects.h"
#include "compiler/frontend/values/constants.h"
#include "compiler/frontend/values/convert.h"
#include "compiler/frontend/values/errors.h"

#include <string.h>

typedef struct Closure { /* A function defined inside `owner`. */
    const InnerFunction *inner;
    const UntypedFunction *owner;
    const SharedCell *const *cells; /* For each free variable, its cell in the function that defines it. */
} Closure;

enum { SELF, DEFAULTS, CAPTURED };

static const ConstantInfo *get_closure_info(Value closure) { return get_constant_info(get_member(closure, SELF)); }

static bool is_bound(Value closure) { return closure.type->member_count > CAPTURED; }

static bool is_closed(Value captured) { return type_is_struct(captured.type, "$closed"); }

static Value get_own_closure(FunctionLowering *f) { return f->parameters[f->instance->parameter_count - 1]; }

static Value get_own_captured(FunctionLowering *f, int free_index) {
    return get_member(get_member(get_own_closure(f), CAPTURED), free_index);
}

/* A cell is identified by its entry in the function that defines it. */
static const SharedCell *get_cell_identity(const FunctionLowering *f, int cell_index) {
    const SharedCell *cell = &f->untyped->shared_cells.items[cell_index];
    const ConstantInfo *inner = f->instance->callee.inner;
    return inner && cell->free_index >= 0 ? inner->closure->cells[cell->free_index] : cell;
}

Value make_closure(FunctionLowering *f, const Node *node) {
    Builder *b = &f->context.builder;
    Object *function = f->instance->callee.function;
    /* CPython 3.12 copies a short last block to each path that reaches it, so several nodes may be one definition. */
    const uintptr_t key[] = {(uintptr_t)node->inner->code, (uintptr_t)f->untyped, (uintptr_t)function,
                             (uintptr_t)node->arg_count};
    ConstantInfo *info = map_get(&f->parent->statics, key, sizeof key);
    if (!info) {
        const SharedCell **cells = NEW_ARRAY(b->arena, const SharedCell *, node->inner->free_count);
        for (int i = 0; i < node->inner->free_count; i++) cells[i] = get_cell_identity(f, node->inner->cells[i]);
        Closure closure = {node->inner, f->untyped, cells};
        info = NEW(b->arena, ConstantInfo);
        *info = (ConstantInfo){CONSTANT_CLOSURE, .name = get_untyped_function(f->parent, node->inner->code)->code->name,
                               .function = function, .closure = arena_copy(b->arena, &closure, sizeof closure)};
        map_put(b->arena, &f->parent->statics, key, sizeof key, info);
    }
    Value *defaults = NEW_ARRAY(b->arena, Value, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) defaults[i] = use_operand(f, node->args[i]);
    /* A closure with no free variables is already bound. */
    Value members[] = {make_static_value(b, info), make_tuple(b, node->arg_count, defaults), make_tuple(b, 0, NULL)};
    return make_struct(b, "$closure", node->inner->free_count ? CAPTURED : CAPTURED + 1, members);
}

Value get_closure_default(Value closure, const char *parameter) {
    Value defaults = get_member(closure, DEFAULTS);
    for (int i = 0; i < defaults.type->member_count; i++)
        if (!strcmp(get_closure_info(closure)->closure->inner->default_names[i], parameter))
            return get_member(defaults, i);
    return NO_VALUE;
}

/* ---- Binding ---- */

typedef struct ClosureBinder {
    FunctionLowering *f;
    Node *const *cells; /* The untyped node of each shared cell; NULL to keep the captured values. */
    bool closes;        /* Close the cells that the function defines. */
} ClosureBinder;

typedef struct ActiveCell { /* A stack of the cells being bound, which detects cycles. */
    int index;
    const ConstantInfo *closure; /* The function that the cell holds, if it holds an unbound closure. */
    const struct ActiveCell *outer;
} ActiveCell;

static Value bind_value(const ClosureBinder *binder, Value value, const ActiveCell *active);

static bool contains_closure(const Type *type) {
    if (type->kind == TYPE_OPTIONAL) return contains_closure(type->element);
    for (int i = 0; type->kind != TYPE_RECORD && i < type->member_count; i++)
        if (contains_closure(type->members[i].type)) return true;
    return type_is_struct(type, "$closure");
}

static Value bind_current_value(const ClosureBinder *binder, int cell_index, const ActiveCell *active) {
    Value value = get_node_value(binder->f, binder->cells[cell_index]);
    bool is_unbound = type_is_struct(value.type, "$closure") && !is_bound(value);
    ActiveCell cell = {cell_index, is_unbound ? get_closure_info(value) : NULL, active};
    for (; active; active = active->outer)
        if (active->index == cell_index || (is_unbound && active->closure == cell.closure))
            return is_unbound ? value
                              : make_struct(&binder->f->context.builder, "function that captures itself", 0, NULL);
    return bind_value(binder, value, &cell);
}

/* `captured` is the value from the previous binding, or NO_VALUE if there was none. */
static Value bind_captured(const ClosureBinder *binder, const SharedCell *identity, Value captured,
                           const ActiveCell *active) {
    FunctionLowering *f = binder->f;
    int cell_index = f->untyped->shared_cells.count - 1;
    while (cell_index >= 0 && get_cell_identity(f, cell_index) != identity) cell_index--;
    if (cell_index < 0 || (captured.type && is_closed(captured))) return bind_value(binder, captured, active);

    const SharedCell *cell = &f->untyped->shared_cells.items[cell_index];
    bool is_defined_here = identity == cell, can_change = is_defined_here || cell->is_assigned;
    bool is_current = captured.type && !(binder->cells && can_change);
    Value value = is_current ? bind_value(binder, captured, active) : bind_current_value(binder, cell_index, active);
    bool closes = is_defined_here ? binder->closes : !captured.type && is_closed(get_own_captured(f, cell->free_index));
    return closes ? make_struct(&f->context.builder, "$closed", 1, &value) : value;
}

static Value bind_closure(const ClosureBinder *binder, Value value, const ActiveCell *active) {
    Builder *b = &binder->f->context.builder;
    const Closure *closure = get_closure_info(value)->closure;
    if (!is_bound(value) && (closure->owner != binder->f->untyped || !binder->cells)) return value;
    ActiveCell outermost = {-1, get_closure_info(value), active};
    Value *captured = NEW_ARRAY(b->arena, Value, closure->inner->free_count);
    for (int i = 0; i < closure->inner->free_count; i++) {
        Value previous = is_bound(value) ? get_member(get_member(value, CAPTURED), i) : NO_VALUE;
        captured[i] = bind_captured(binder, closure->cells[i], previous, is_bound(value) ? active : &outermost);
    }
    return make_struct(b, "$closure",
                       VALUES(get_member(value, SELF), bind_value(binder, get_member(value, DEFAULTS), active),
                              make_tuple(b, closure->inner->free_count, captured)));
}

static Value bind_value(const ClosureBinder *binder, Value value, const ActiveCell *active) {
    Builder *b = &binder->f->context.builder;
    if (!contains_closure(value.type)) return value;
    if (type_is_struct(value.type, "$closure")) return bind_closure(binder, value, active);
    if (value.type->kind == TYPE_OPTIONAL) {
        Value element = bind_value(binder, (Value){value.type->element, value.components + 1}, active);
        Value bound = convert_value(b, element, get_optional_type(b->arena, element.type));
        bound.components[0] = value.components[0];
        return bound;
    }
    Value *members = list_members(b, value);
    for (int i = 0; i < value.type->member_count; i++) members[i] = bind_value(binder, members[i], active);
    return make_instance(b, value.type, members);
}

Value bind_cells(FunctionLowering *f, Value value, Node *const *cells) {
    return f->untyped->shared_cells.count ? bind_value(&(ClosureBinder){f, cells}, value, NULL) : value;
}

Value close_outer_cells(FunctionLowering *f, Value parameter) {
    if (!f->untyped->shared_cells.count) return parameter;
    Value closed = bind_value(&(ClosureBinder){f, .closes = true}, parameter, NULL);
    f->has_outer_cells |= closed.type != parameter.type;
    return closed;
}

Value load_free_variable(FunctionLowering *f, int index) {
    if (f->instance->callee.inner) {
        Value captured = get_own_captured(f, index);
        if (is_closed(captured)) captured = get_member(captured, 0);
        /* Each call of this function would consume it again. */
        if (type_contains(captured.type, is_generator))
            throw_unsupported(&f->context.builder,
                              "an inner function cannot capture a generator expression\nPass it as an argument.");
        return close_outer_cells(f, captured);
    }
    Object *object =
        f->parent->resolver->get_cell(f->parent->resolver, f->parent->arena, f->instance->callee.function, index);
    return object ? lower_object(&f->context.builder, object) : (Value){type_undefined};
}

/* ---- Calls and returns ---- */

static bool assigns_cells(const UntypedFunction *untyped) {
    EACH (cell, untyped->shared_cells)
        if (cell.is_assigned) return true;
    return false;
}

Value bind_result(FunctionLowering *f, Value result, Node *const *cells) {
    if (assigns_cells(f->untyped)) {
        if (!f->instance->callee.inner)
            throw_unsupported(&f->context.builder,
                              "%s() assigns a nonlocal variable that lives in Python\nKeep the value in an array.",
                              f->untyped->code->name);
        LIST(Value) results = {0};
        PUSH(f->parent->arena, results, result);
        EACH (cell, f->untyped->shared_cells)
            if (cell.is_assigned) PUSH(f->parent->arena, results, get_node_value(f, cells[cell_index]));
        result = make_tuple(&f->context.builder, results.count, results.items);
    }
    if (f->has_outer_cells && contains_closure(result.type))
        throw_unsupported(&f->context.builder, "%s() passes an inner function to itself, so it cannot also return one",
                          f->untyped->code->name);
    return bind_value(&(ClosureBinder){f, cells, .closes = true}, result, NULL);
}

/* Passes the cells that a call assigned to the PY_CELL nodes that follow it, and returns the call's own result. */
static Value take_assigned_cells(FunctionLowering *f, const CallTarget *callee, Value results) {
    const Closure *closure = callee->inner->closure;
    if (f->node->op != OP_PY_CALL || closure->owner != f->untyped || is_bound(f->values[f->node->args[0]->id]))
        throw_unsupported(&f->context.builder,
                          "%s() assigns a nonlocal variable, so only the function that defines it can call it",
                          callee->inner->name);
    Value *updates = f->cell_updates[f->node->id] = NEW_ARRAY(f->parent->arena, Value, f->untyped->shared_cells.count);
    int next = 1;
    EACH (cell, callee->untyped->shared_cells)
        if (cell.is_assigned) updates[closure->inner->cells[cell.free_index]] = get_member(results, next++);
    return get_member(results, 0);
}

Value call_closure(Builder *b, Value closure, CallArguments arguments) {
    FunctionLowering *f = get_function_lowering(b);
    const ConstantInfo *info = get_closure_info(closure);
    if (!is_bound(closure) && info == f->instance->callee.inner) closure = get_own_closure(f);
    if (!is_bound(closure))
        throw_unsupported(b, "inner functions cannot be mutually recursive\nMake %s() a device function.", info->name);
    CallTarget callee = {info->function, get_untyped_function(f->parent, info->closure->inner->code), info,
                         *get_options(b)};
    int count = arguments.count;
    Value *bound;
    if (!callee.untyped->is_generator_expression) {
        bound = bind_parameters(b, &callee, closure, arguments, &count);
    } else if (count == 1) { /* The user's code creates the generator. A reduction then calls it as a fold. */
        return make_struct(b, "$generator expression", VALUES(closure, start_loop(b, arguments.values[0])));
    } else {
        callee.inlining = INLINE_ALWAYS;
        bound = NEW_ARRAY(b->arena, Value, count + 1);
        memcpy(bound, arguments.values, (size_t)count * sizeof *bound);
    }
    bound[count] = closure;
    Value result = call_function(b, &callee, count + 1, bound);
    return assigns_cells(callee.untyped) ? take_assigned_cells(f, &callee, result) : result;
}
