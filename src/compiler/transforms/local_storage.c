#include "compiler/transforms/local_storage.h"

#include "compiler/analysis/address_flow.h"
#include "compiler/analysis/loops.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"

const Node *find_returned_local(PassContext *p, const Function *function) {
    bool returns_address = false;
    EACH (type, function->results) returns_address |= type == SCALAR_PTR;
    if (!returns_address) return NULL;
    NodeList locals = list_locals(p->arena, function);
    AddressFlow flow = build_address_flow(p->arena, function);
    EACH (local, locals) {
        NodeList derived = list_derived_nodes(&flow, local);
        EACH (node, derived)
            if (node->op == OP_RETURN) return local;
    }
    return NULL;
}

/* The base addresses that may point into an earlier execution of `local`, and are live when it runs again. */
static NodeList list_live_bases(AddressFlow *flow, Node *local) {
    NodeList derived = list_derived_nodes(flow, local), bases = {0};
    EACH (node, derived) {
        if (node->type != SCALAR_PTR || !node_dominates(node, local) || !is_live_at(flow, node, local)) continue;
        bool is_listed = false;
        EACH (base, bases) is_listed |= base == get_base_address(node);
        if (!is_listed) PUSH(flow->arena, bases, get_base_address(node));
    }
    return bases;
}

static Node *is_slot_referenced(Builder *b, Node *slot, size_t size, NodeList live_bases) {
    Node *end = build_offset_by(b, slot, size), *is_referenced = build_bool(b, false);
    EACH (base, live_bases) {
        Node *is_inside = build_binary(b, OP_LE, slot, node_resolve(base));
        is_inside = build_binary(b, OP_AND, is_inside, build_binary(b, OP_LT, node_resolve(base), end));
        is_referenced = build_binary(b, OP_OR, is_referenced, is_inside);
    }
    return is_referenced;
}

static void replace_with_free_slot(PassContext *p, Function *function, Node *local, NodeList live_bases) {
    Builder b = create_builder_before(p, function, local);
    Node *selected = node_copy(p->arena, local);
    node_insert(local->block, local, selected);
    for (int i = 0; i < live_bases.count; i++) {
        Node *slot = node_copy(p->arena, local);
        node_insert(local->block, local, slot);
        selected = build_select(&b, is_slot_referenced(&b, slot, local->data->size, live_bases), selected, slot);
    }
    node_replace(local, selected);
}

void allocate_local_slots(PassContext *p, Function *function) {
    const Node *returned = find_returned_local(p, function);
    if (returned)
        arena_throw(p->arena, status_new(KL_UNSUPPORTED,
                                         "%s() returns an array or string whose storage ends with the call\n"
                                         "  File \"%s\", line %d, in %s\nOnly a device function that is not recursive "
                                         "can do that. Pass in an array for the result, or return a tuple.",
                                         function->name, returned->location->file, returned->location->line,
                                         returned->location->function));
    NodeList locals = list_locals(p->arena, function);
    if (!locals.count) return;
    Loop **loops = find_loops(p->arena, function);
    AddressFlow flow = build_address_flow(p->arena, function);
    NodeList *live_bases = NEW_ARRAY(p->arena, NodeList, locals.count);
    EACH (local, locals)
        if (loops[local->block->id]) live_bases[local_index] = list_live_bases(&flow, local);
    bool changed = false;
    EACH (local, locals) {
        if (!live_bases[local_index].count) continue;
        replace_with_free_slot(p, function, local, live_bases[local_index]);
        changed = true;
    }
    if (changed) clean_up_function(p, function);
}
