/* A base is a LOCAL or a phi of addresses. A web is a set of bases that phis connect, and is promoted as a whole. */
#include "compiler/transforms/temporary_promotion.h"

#include "compiler/analysis/address_flow.h"
#include "compiler/ir/cfg.h"
#include "compiler/ir/patterns.h"
#include "compiler/transforms/cleanup.h"

/* One element of a base, in one block. It has no padding, since it is a key. */
typedef struct ElementInBlock {
    Node *base;
    uint64_t offset;
    Block *block;
} ElementInBlock;

typedef struct ElementPhi {
    Node *phi;
    ElementInBlock element;
} ElementPhi;

typedef struct Promoter {
    PassContext *p;
    AddressFlow flow;
    const Node **web_origins;      /* By the id of a base: the LOCAL whose web has it, or NULL. */
    bool *is_promoted;             /* By the id of a base. A new phi has the id after the last. */
    Map entry_values, exit_values; /* From an ElementInBlock. An exit value is that of the block's last store. */
    LIST(ElementPhi) incomplete_phis;
} Promoter;

/* ---- Legality ---- */

typedef struct Web {
    const Node *origin;
    NodeList bases, addresses, accesses;
    ScalarType type; /* Of every access. */
    bool is_promotable;
    NodeList external_operands;
    Node *invariant_operand; /* The only external operand, if it dominates every phi. It needs no phi of its own. */
} Web;

static ElementInBlock get_accessed_element(const Node *access) {
    ElementInBlock element = {access->args[0], 0, access->block};
    for (; element.base->op == OP_OFFSET; element.base = element.base->args[0])
        element.offset += element.base->args[1]->bits * element.base->args[2]->bits;
    return element;
}

/* Whether `address` is in an argument, or in shared or constant memory. */
static bool is_external(Node *address) { return !node_is_constant(address) && !get_base_address(address)->block; }

/* A null address stands for an unassigned variable. */
static void add_base(Promoter *promoter, Web *web, Node *base) {
    if (node_is_constant(base)) return;
    if (is_external(base)) {
        PUSH(promoter->p->arena, web->external_operands, base);
    } else if (base->op != OP_LOCAL && base->op != OP_PHI) {
        web->is_promotable = false;
    } else if (!promoter->web_origins[base->id]) {
        promoter->web_origins[base->id] = web->origin;
        PUSH(promoter->p->arena, web->bases, base);
        PUSH(promoter->p->arena, web->addresses, base);
    } else if (promoter->web_origins[base->id] != web->origin) {
        web->is_promotable = false; /* An offset from this web is an operand of an earlier web's phi. */
    }
}

/* Returns whether `use` allows promotion. */
static bool add_use(Promoter *promoter, Web *web, const AddressUse *use) {
    Node *user = use->user;
    if (user->op == OP_PHI) {
        add_base(promoter, web, user);
        return true;
    }
    if (user->op == OP_OFFSET) {
        PUSH(promoter->p->arena, web->addresses, user);
        return node_is_constant(user->args[1]) && node_is_constant(user->args[2]);
    }
    if (use->operand_index || (user->op != OP_LOAD && user->op != OP_STORE)) return false;
    ScalarType type = user->op == OP_LOAD ? user->type : user->args[1]->type;
    PUSH(promoter->p->arena, web->accesses, user);
    if (web->type == SCALAR_VOID) web->type = type;
    return type == web->type && type != SCALAR_PTR &&
           get_accessed_element(user).offset % (uint64_t)get_scalar_size(type) == 0;
}

static Node *find_invariant_operand(const Web *web) {
    Node *first = web->external_operands.count ? web->external_operands.items[0] : NULL;
    EACH (operand, web->external_operands)
        if (operand != first) return NULL;
    EACH (base, web->bases)
        if (first && first->block && base->op == OP_PHI && !node_dominates(first, base)) return NULL;
    return first;
}

static Web collect_web(Promoter *promoter, Node *local) {
    Web web = {local, .is_promotable = true};
    add_base(promoter, &web, local);
    EACH (address, web.addresses) {
        for (int i = 0; address->op == OP_PHI && i < address->arg_count; i++)
            add_base(promoter, &web, address->args[i]);
        for (const AddressUse *use = promoter->flow.uses[address->id]; use; use = use->next)
            if (!add_use(promoter, &web, use)) web.is_promotable = false;
    }
    web.invariant_operand = find_invariant_operand(&web);
    return web;
}

/* Of two live bases, one is defined after the other. If that one is a LOCAL, it is new storage. */
static bool may_be_seen_elsewhere(Promoter *promoter, const Web *web, const Node *store) {
    const Node *base = get_base_address(store->args[0]);
    EACH (address, web->addresses) {
        const Node *other = get_base_address(address);
        if (other == base || !node_dominates(address, store)) continue;
        const Node *later = node_dominates(base, other) ? other : base;
        if (later->op == OP_PHI && is_live_at(&promoter->flow, address, store)) return true;
    }
    return false;
}

/* Whether the stores that directly follow `local` fill it, as they do an accumulator. */
static bool is_initialised_at_once(const Node *local) {
    size_t stored_bytes = 0;
    for (const Node *node = local; node && node->op != OP_LOAD; node = node->next)
        if (node->op == OP_STORE && get_base_address(node->args[0]) == local)
            stored_bytes += (size_t)get_scalar_size(node->args[1]->type);
    return stored_bytes == local->data->size;
}

static bool can_promote_web(Promoter *promoter, const Web *web) {
    if (!web->is_promotable) return false;
    /* The race checker reports a read of uninitialised memory, so that must stay a load. */
    EACH (base, web->bases)
        if (promoter->p->target->check_races && base->op == OP_LOCAL && !is_initialised_at_once(base)) return false;
    EACH (access, web->accesses)
        if (access->op == OP_STORE && web->bases.count > 1 && may_be_seen_elsewhere(promoter, web, access))
            return false;
    return true;
}

/* ---- External operands ---- */

typedef struct ExternalPhis { /* The `scratch` of a phi in a web that has an external operand. */
    Node *is_external, *address;
} ExternalPhis;

static Node *insert_phi(Promoter *promoter, Block *block, ScalarType type, const Node *original) {
    Node *phi = node_new(promoter->p->arena, OP_PHI, type, block->predecessors.count, NULL);
    phi->location = original->location;
    phi->name = original->name;
    phi->id = promoter->flow.function->node_count;
    node_insert(block, block->first, phi);
    return phi;
}

/* Adds a copy of `access` for the case that its base is external. A load then takes its value from that. */
static void add_external_access(Promoter *promoter, Function *function, Node *access) {
    ElementInBlock element = get_accessed_element(access);
    const ExternalPhis *phis = element.base->scratch;
    Builder b = create_builder_before(promoter->p, function, access);
    Node *internal = node_copy(b.arena, access), *external = node_copy(b.arena, access);
    node_insert(b.block, access, internal);
    Block *tail = split_block_after(b.arena, function, access);
    node_remove(access);
    b.before = NULL;
    IfBlocks if_blocks = build_if(&b, phis->is_external);
    external->args[0] = build_offset_by(&b, phis->address, element.offset);
    node_insert(b.block, NULL, external);
    build_end_if(&b, &if_blocks);
    if (access->op == OP_LOAD) node_replace(access, build_if_result(&b, external, internal));
    build_jump(&b, tail);
}

/* Moves the external operands of the web's phis to phis of their own, and leaves null addresses. */
static void separate_external_operands(Promoter *promoter, Function *function, const Web *web) {
    Builder b = {promoter->p->arena, promoter->p->module};
    Node *null = build_constant(&b, SCALAR_PTR, 0);
    EACH (base, web->bases) {
        if (base->op != OP_PHI) continue;
        ExternalPhis phis = {insert_phi(promoter, base->block, SCALAR_BOOL, base),
                             insert_phi(promoter, base->block, SCALAR_PTR, base)};
        base->scratch = arena_copy(b.arena, &phis, sizeof phis);
    }
    EACH (base, web->bases)
        for (int i = 0; base->op == OP_PHI && i < base->arg_count; i++) {
            Node *operand = base->args[i];
            ExternalPhis source = {build_bool(&b, is_external(operand)), is_external(operand) ? operand : null};
            if (operand->op == OP_PHI) source = *(const ExternalPhis *)operand->scratch;
            const ExternalPhis *phis = base->scratch;
            phis->is_external->args[i] = source.is_external;
            phis->address->args[i] = web->invariant_operand ? web->invariant_operand : source.address;
            if (is_external(operand)) base->args[i] = null;
        }
    EACH (access, web->accesses)
        if (get_base_address(access->args[0])->op == OP_PHI) add_external_access(promoter, function, access);
}

/* ---- SSA construction ---- */

/* The value of `element` at the start of its block, or where its base is defined if that is in the block. */
static Node *get_entry_value(Promoter *promoter, ElementInBlock element, ScalarType type) {
    for (;;) {
        Block *block = element.block;
        bool defines_base = element.base->block == block;
        if (node_is_constant(element.base) || (defines_base && element.base->op == OP_LOCAL))
            return module_intern(promoter->p->module, OP_CONSTANT, type, 0);
        if (defines_base || block->predecessors.count != 1) break;
        element.block = block->predecessors.items[0];
        Node *stored = map_get(&promoter->exit_values, &element, sizeof element);
        if (stored) return stored;
    }
    Node *phi = map_get(&promoter->entry_values, &element, sizeof element);
    if (phi) return phi;
    phi = insert_phi(promoter, element.block, type, element.base);
    map_put(promoter->p->arena, &promoter->entry_values, &element, sizeof element, phi);
    PUSH(promoter->p->arena, promoter->incomplete_phis, ((ElementPhi){phi, element}));
    return phi;
}

static void complete_phi(Promoter *promoter, ElementPhi incomplete) {
    const Block *block = incomplete.element.block;
    EACH (predecessor, block->predecessors) {
        ElementInBlock element = incomplete.element;
        if (element.base->block == block) element.base = element.base->args[predecessor_index];
        element.block = predecessor;
        Node *stored = map_get(&promoter->exit_values, &element, sizeof element);
        incomplete.phi->args[predecessor_index] =
            stored ? stored : get_entry_value(promoter, element, incomplete.phi->type);
    }
}

static void rewrite_accesses(Promoter *promoter, Function *function) {
    NodeList entry_loads = {0};
    EACH (block, function->blocks)
        EACH_NODE (node, block) {
            if (node->op != OP_LOAD && node->op != OP_STORE) continue;
            ElementInBlock element = get_accessed_element(node);
            if (node_is_interned(element.base) || !promoter->is_promoted[element.base->id]) continue;
            Node *stored = map_get(&promoter->exit_values, &element, sizeof element);
            if (node->op == OP_STORE) {
                map_put(promoter->p->arena, &promoter->exit_values, &element, sizeof element, node->args[1]);
                node_remove(node);
            } else if (stored) {
                node_replace(node, stored);
            } else {
                PUSH(promoter->p->arena, entry_loads, node);
            }
        }
    EACH (load, entry_loads) node_replace(load, get_entry_value(promoter, get_accessed_element(load), load->type));
    EACH (incomplete, promoter->incomplete_phis) complete_phi(promoter, incomplete);
}

void promote_temporaries(PassContext *p, Function *function) {
    NodeList locals = list_locals(p->arena, function);
    if (!locals.count) return;
    Promoter promoter = {p, build_address_flow(p->arena, function),
                         NEW_ARRAY(p->arena, const Node *, function->node_count),
                         NEW_ARRAY(p->arena, bool, function->node_count + 1)};
    LIST(Web) webs = {0};
    EACH (local, locals) {
        if (!(local->flags & NODE_ARRAY) || promoter.web_origins[local->id]) continue;
        Web web = collect_web(&promoter, local);
        if (can_promote_web(&promoter, &web)) PUSH(p->arena, webs, web);
    }
    if (!webs.count) return;
    EACH (web, webs) {
        EACH (base, web.bases) promoter.is_promoted[base->id] = true;
        if (web.external_operands.count) separate_external_operands(&promoter, function, &web);
    }
    rewrite_accesses(&promoter, function);
    clean_up_function(p, function);
}
