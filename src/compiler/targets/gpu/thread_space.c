#include "compiler/targets/gpu/thread_space.h"

#include "compiler/ir/cfg.h"
#include "compiler/ir/clone.h"
#include "compiler/ir/patterns.h"
#include "compiler/targets/gpu/thread_indices.h"
#include "compiler/transforms/cleanup.h"
#include "compiler/transforms/gvn.h"
#include "compiler/transforms/narrow.h"

#include <string.h>

static Function *copy_function_body(PassContext *p, const Function *function) {
    Function *copy = clone_function_header(p->arena, function);
    clone_blocks(p->arena, copy, function->blocks.items, function->blocks.count,
                 NEW_ARRAY(p->arena, Block *, function->blocks.count),
                 NEW_ARRAY(p->arena, Node *, function->node_count));
    return copy;
}

ThreadSpace copy_thread_space(PassContext *p, const ThreadSpace *space) {
    ThreadSpace copy = *space;
    copy.function = copy_function_body(p, space->function);
    clean_up_function(p, copy.function);
    return copy;
}

Int128 count_logical_threads(const ThreadSpace *space) {
    Int128 count = 1;
    for (int axis = 0; axis < AXIS_COUNT; axis++) count *= get_axis_extent(space, axis);
    return count;
}

Interval *get_parameter_ranges(PassContext *p, const ThreadSpace *space) {
    int argument_count = space->function->parameters.count - AXIS_COUNT;
    Interval *ranges = NEW_ARRAY(p->arena, Interval, argument_count + AXIS_COUNT);
    memcpy(ranges, get_argument_ranges(p), (size_t)argument_count * sizeof *ranges);
    memcpy(ranges + argument_count, space->box, sizeof space->box);
    return ranges;
}

AffineAnalysis analyse_thread_space(PassContext *p, const ThreadSpace *space) {
    return analyse_affine_forms(analyse_ranges(p, space->function, get_parameter_ranges(p, space)));
}

void simplify_thread_space(PassContext *p, const ThreadSpace *space) {
    narrow_function(p, space->function, get_parameter_ranges(p, space));
}

void replace_later_uses(Node *first_user, const Function *function, const Node *old, Node *replacement) {
    EACH (block, function->blocks)
        for (Node *node = block_index ? block->first : first_user; node; node = node->next)
            for (Node **operand = node->args; operand < node->args + node->arg_count; operand++)
                if (*operand == old) *operand = replacement;
}

/* ---- Creating ---- */

static Node **get_thread_indices(const Node *check) { return check->args + check->arg_count - SPECIAL_BLOCK_SIZE; }

/* Replaces each sum that is `blockIdx * blockDim + threadIdx` plus a constant. */
static void replace_global_indices(PassContext *p, const ThreadSpace *space, const LaunchGeometry *geometry) {
    AffineAnalysis analysis = analyse_thread_space(p, space);
    EACH (block, space->function->blocks)
        EACH_NODE (node, block) {
            AffineForm form = get_affine_form(&analysis, node);
            if (form.count != 2 || !scalar_is_integer(node->type) || form.terms[0].atom->op != OP_SPECIAL) continue;
            int axis = form.terms[0].atom->index;
            int64_t scale = form.terms[0].coefficient;
            if (axis >= SPECIAL_BLOCK_INDEX || !is_special(form.terms[1].atom, SPECIAL_BLOCK_INDEX + axis) ||
                form.terms[1].coefficient != (Int128)scale * geometry->block[axis])
                continue;
            Builder b = create_builder_before(p, space->function, node);
            Node *scaled = build_binary(&b, OP_MUL, build_convert(&b, node->type, space->axes[axis]),
                                        build_constant(&b, node->type, (uint64_t)scale));
            node_replace(node,
                         build_binary(&b, OP_ADD, scaled, build_constant(&b, node->type, (uint64_t)form.constant)));
        }
    function_resolve(space->function);
}

ThreadSpace create_thread_space(PassContext *p, const LaunchGeometry *geometry) {
    const Function *entry = get_entry_function(p->module);
    ThreadSpace space = {copy_function_body(p, entry)};
    Function *function = space.function;
    memset(&function->parameters, 0, sizeof function->parameters);
    EACH (parameter, entry->parameters) PUSH(p->arena, function->parameters, parameter);
    for (int axis = 0; axis < AXIS_COUNT; axis++) {
        space.axes[axis] = node_new(p->arena, OP_PARAMETER, SCALAR_I32, 0, NULL);
        space.axes[axis]->index = function->parameters.count;
        PUSH(p->arena, function->parameters, space.axes[axis]);
        if (axis < 3) space.box[axis].high = (Int128)geometry->grid[axis] * geometry->block[axis] - 1;
    }
    clean_up_function(p, function);
    replace_global_indices(p, &space, geometry);
    attach_thread_indices(p, function);
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            for (int i = 0; is_check(node) && i < SPECIAL_BLOCK_SIZE; i++)
                get_thread_indices(node)[i] = space.axes[i % 3];
    Builder b = create_builder_before(p, function, function->blocks.items[0]->first);
    for (int axis = 0; axis < 3; axis++) {
        Node *size = build_i32(&b, geometry->block[axis]);
        Node *values[] = {build_binary(&b, OP_REM, space.axes[axis], size),
                          build_binary(&b, OP_DIV, space.axes[axis], size), size, build_i32(&b, geometry->grid[axis])};
        for (int i = 0; i < COUNT_OF(values); i++)
            replace_later_uses(b.before, function, get_special_register(&b, 3 * i + axis), values[i]);
    }
    simplify_function(p, function);
    simplify_thread_space(p, &space);
    return space;
}

void restore_thread_indices(PassContext *p, Function *function, const LaunchGeometry *geometry) {
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            Builder b = create_builder_before(p, function, node);
            for (int i = 0; is_check(node) && i < SPECIAL_BLOCK_SIZE; i++)
                get_thread_indices(node)[i] =
                    build_binary(&b, i < SPECIAL_BLOCK_INDEX ? OP_REM : OP_DIV, get_thread_indices(node)[i],
                                 build_i32(&b, geometry->block[i % 3]));
        }
    simplify_function(p, function);
}

/* ---- Splitting ---- */

/* The constant by which `node` divides the whole of `axis`, or 0. */
static int64_t get_axis_divisor(const AffineAnalysis *analysis, const Node *node, const Node *axis) {
    if (node->arg_count != 2 || !scalar_is_integer(node->type) || !node_is_constant(node->args[1])) return 0;
    if (!is_division(node) && node->op != OP_SHR && node->op != OP_AND) return 0;
    AffineForm form = get_affine_form(analysis, node->args[0]);
    Int128 value = get_integer_value(node->args[1]);
    if (form.constant || form.count != 1 || get_affine_coefficient(&form, axis) != 1 || value < 1 || value > INT32_MAX)
        return 0;
    if (node->op == OP_SHR) return value < 31 ? INT64_C(1) << value : 0;
    if (node->op == OP_AND) return value & (value + 1) ? 0 : (int64_t)value + 1;
    return (int64_t)value;
}

static bool is_quotient(const Node *node) {
    return node->op == OP_DIV || node->op == OP_FLOOR_DIV || node->op == OP_SHR;
}

static int64_t find_divisor(const AffineAnalysis *analysis, const ThreadSpace *space, int axis) {
    EACH (block, space->function->blocks)
        EACH_NODE (node, block) {
            int64_t divisor = get_axis_divisor(analysis, node, space->axes[axis]);
            if (divisor > 1 && divisor < get_axis_extent(space, axis)) return divisor;
        }
    return 0;
}

/* `axis` keeps the remainder. */
static void split_axis(PassContext *p, ThreadSpace *space, const AffineAnalysis *analysis, int axis, int quotient_axis,
                       int64_t divisor) {
    Function *function = space->function;
    Node *remainder = space->axes[axis], *quotient = space->axes[quotient_axis];
    LIST(Node *) divisions = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block)
            if (get_axis_divisor(analysis, node, remainder) == divisor) PUSH(p->arena, divisions, node);
    Builder b = create_builder_before(p, function, function->blocks.items[0]->first);
    Node *whole = build_binary(&b, OP_ADD, build_binary(&b, OP_MUL, quotient, build_i32(&b, divisor)), remainder);
    replace_later_uses(b.before, function, remainder, whole);
    replace_later_uses(b.before, function, quotient, build_i32(&b, 0));
    int64_t extent = get_axis_extent(space, axis);
    Block *body = split_block_after(p->arena, function, whole), *exit = block_new(p->arena, function);
    b.before = NULL;
    build_branch(&b, build_binary(&b, OP_LT, whole, build_i32(&b, extent)), body, exit);
    b.block = exit;
    build_node(&b, OP_RETURN, SCALAR_VOID, 0, NULL);
    EACH (division, divisions) {
        Builder before = create_builder_before(p, function, division);
        node_replace(division, build_convert(&before, division->type, is_quotient(division) ? quotient : remainder));
    }
    space->box[axis].high = divisor - 1;
    space->box[quotient_axis].high = (extent - 1) / divisor;
    simplify_function(p, function);
    simplify_thread_space(p, space);
}

void split_divided_axes(PassContext *p, ThreadSpace *space) {
    for (int unused = 0; unused < AXIS_COUNT; unused++) {
        if (get_axis_extent(space, unused) > 1) continue;
        AffineAnalysis analysis = analyse_thread_space(p, space);
        int axis = 0;
        while (axis < AXIS_COUNT && !find_divisor(&analysis, space, axis)) axis++;
        if (axis == AXIS_COUNT) return;
        split_axis(p, space, &analysis, axis, unused, find_divisor(&analysis, space, axis));
    }
}
