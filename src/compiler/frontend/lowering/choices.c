#include "compiler/frontend/lowering/choices.h"

#include "compiler/frontend/lowering/calls.h"
#include "compiler/frontend/lowering/merge.h"
#include "compiler/frontend/values/errors.h"

Value call_choice(Builder *b, Value choice, CallArguments arguments) {
    FunctionLowering *f = get_function_lowering(b);
    Node *index = get_member(choice, 0).components[0];
    Value callables = get_member(choice, 1);
    int count = callables.type->member_count;
    PendingEdge *edges = NEW_ARRAY(b->arena, PendingEdge, count);
    for (int i = 0; i < count; i++) {
        Block *next_test = NULL;
        if (i < count - 1) {
            Block *arm = block_new(b->arena, b->function);
            next_test = block_new(b->arena, b->function);
            build_branch(b, build_binary(b, OP_EQ, index, build_int(b, i)), arm, next_test);
            b->block = arm;
        }
        Value result = dispatch_call(b, get_member(callables, i), arguments);
        if (f->untyped->shared_cells.count && f->cell_updates[f->node->id])
            throw_unsupported(b, "a function that is chosen at run time cannot assign a nonlocal variable\n"
                                 "Return the value instead.");
        edges[i] = (PendingEdge){b->block, arena_copy(b->arena, &result, sizeof result), b->location};
        b->block = next_test;
    }
    return merge_results(b, count, edges, "the result of the chosen function");
}
