/* The uses of each address in a clean function, and where an address is live. */
#pragma once

#include "compiler/ir/ir.h"

typedef struct AddressUse {
    Node *user;
    int operand_index;
    struct AddressUse *next;
} AddressUse;

typedef LIST(Node *) NodeList;

typedef struct AddressFlow {
    Arena *arena;
    const Function *function;
    AddressUse **uses;         /* By node id, for addresses and calls. */
    const Node **node_visitor; /* By node id: the last LOCAL whose derived addresses included it. */
    int *block_visitor;        /* By block id: the last liveness query that visited it. */
    int query_count;
} AddressFlow;

NodeList list_locals(Arena *arena, const Function *function);
AddressFlow build_address_flow(Arena *arena, const Function *function);
/* Every node that may point into `local`, with the calls and returns that take one. A call may return its argument. */
NodeList list_derived_nodes(AddressFlow *flow, Node *local);

bool node_dominates(const Node *a, const Node *b);
/* Whether some path from `point` reaches a use of `value` without passing its definition, which dominates `point`. */
bool is_live_at(AddressFlow *flow, const Node *value, const Node *point);
