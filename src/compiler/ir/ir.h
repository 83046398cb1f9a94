/* The intermediate representation (IR): functions of basic blocks of nodes, in SSA form.
 *
 * The bytecode reader produces untyped PY_ nodes. The front end lowers those to nodes over scalar types, which are
 * all that the passes and the printer see: an array is then an address, its extents and its strides. Everything is
 * allocated in an arena. text.h describes the text form. */
#pragma once

#include "base/map.h"
#include "compiler/ir/intrinsics.h"
#include "compiler/ir/scalar_type.h"

typedef struct Object Object; /* A Python object, opaque to the compiler. */
typedef struct Node Node;
typedef struct Block Block;
typedef struct Function Function;

typedef struct SourceLocation { /* In the user's source. */
    const char *file, *function;
    int line, column, end_column; /* Columns count UTF-8 bytes from 0. They are -1 if unknown. */
    int unroll_count;             /* On the branch of a loop's header: the user's hint, or 0 if there is none. */
} SourceLocation;

enum { UNROLL_FULLY = -1 };

/* The operands and the result have the same type, unless stated otherwise. No operation has undefined behaviour.
 * The columns are the id, the name and the effects. */
#define OPS(X) \
    /* These belong to no block, and are interned in their module, so that equal ones are the same node. */ \
    X(CONSTANT, "constant", PURE) /* `bits` */ \
    X(STATIC, "static", PURE)     /* `constant_info` */ \
    X(DATA, "data", PURE)         /* The address of the constant bytes `data`. */ \
    X(SHARED, "shared", PURE)     /* The address of the block's shared memory `data`. */ \
    X(SPECIAL, "special", PURE)   /* `index` is a SpecialRegister. */ \
    X(CAPTURE, "capture", PURE)   /* The address of the program's captured array `index`, known at launch. */ \
\
    X(PARAMETER, "parameter", PURE)   /* `index`. Belongs to no block. */ \
    X(PHI, "phi", PURE)               /* An operand for each predecessor. Phis come first in their block. */ \
    X(LOCAL, "local", PURE)           /* The address of `data->size` new bytes: see local_storage.h. */ \
    X(UNASSIGNED, "unassigned", PURE) /* The value of variable `text` before any assignment: see unassigned.h. */ \
    X(ADD, "add", PURE)               /* Integers wrap. */ \
    X(SUB, "sub", PURE) \
    X(MUL, "mul", PURE) \
    X(FMA, "fma", PURE) \
    X(NEG, "neg", PURE) \
    X(ABS, "abs", PURE) \
    X(DIV, "div", PURE)             /* Integers truncate; x / 0 is 0, and the minimum / -1 wraps. */ \
    X(REM, "rem", PURE)             /* Integers only. By zero gives 0. */ \
    X(FLOOR_DIV, "floor_div", PURE) /* Python's //, for integers only, with DIV's edge cases. */ \
    X(FLOOR_MOD, "floor_mod", PURE) /* Python's %, likewise. */ \
    X(STEP, "step", PURE)           /* An integer sum that saturates: advances a loop's counter. */ \
    X(MIN, "min", PURE)             /* Integers only. */ \
    X(MAX, "max", PURE) \
    X(AND, "and", PURE) /* Integers and bools. */ \
    X(OR, "or", PURE) \
    X(XOR, "xor", PURE) \
    X(NOT, "not", PURE) \
    X(SHL, "shl", PURE) /* The count is read as unsigned; from the width up, every bit is shifted out. */ \
    X(SHR, "shr", PURE) \
    X(EQ, "eq", PURE) /* These four give a bool. */ \
    X(NE, "ne", PURE) \
    X(LT, "lt", PURE) \
    X(LE, "le", PURE) \
    X(SELECT, "select", PURE)   /* (bool, if true, if false) */ \
    X(CONVERT, "convert", PURE) /* Integers wrap; floats to integers truncate and saturate; to bool is "not zero". */ \
    X(BITCAST, "bitcast", PURE) /* To a type of the same size. */ \
    X(WRAP, "wrap", PURE) /* (index, extent): adds the extent to a negative index. It may not, if below -extent. */ \
    X(OFFSET, "offset", PURE)       /* (address, index, stride in bytes): address + index * stride. */ \
    X(LOAD, "load", READS)          /* (address) */ \
    X(STORE, "store", WRITES)       /* (address, value) */ \
    X(MAY_ALIAS, "may_alias", PURE) /* (target, source): false if provably in disjoint arrays. */ \
    X(CHECK, "check", OBSERVABLE)   /* (bool, values...): if true, raises at `site` and ends the thread. */ \
    X(BOUNDS, "bounds", OBSERVABLE) /* (index, extent, values...): likewise unless 0 <= index < extent. */ \
    /* A BOUNDS that has a result is deferrable: it may instead give 0, and raise before the next side effect. */ \
    /* Otherwise its result is the index, which is also its first value, unwrapped. Only addresses use it. */ \
    X(INTRINSIC, "intrinsic", PURE) /* `intrinsic`, which states its effects. */ \
    X(CALL, "call", PURE)           /* `callee`, which states its effects. Its results are RESULT nodes. */ \
    X(RESULT, "result", PURE)       /* (call or intrinsic): its result `index`. Follows it in its block. */ \
\
    /* Terminators: each block ends with one. */ \
    X(JUMP, "jump", OBSERVABLE) \
    X(BRANCH, "branch", OBSERVABLE) /* (bool): to the first successor if true. The successors differ. */ \
    X(RETURN, "return", OBSERVABLE) /* (results...) */ \
    X(UNREACHABLE, "unreachable", OBSERVABLE) \
\
    /* Untyped. bytecode/source.h describes them. */ \
    X(PY_UNDEFINED, "py_undefined", PURE) \
    X(PY_CONSTANT, "py_constant", PURE) \
    X(PY_GLOBAL, "py_global", PURE) \
    X(PY_FREE, "py_free", PURE) \
    X(PY_IMPORT, "py_import", PURE) \
    X(PY_ATTRIBUTE, "py_attribute", OBSERVABLE) \
    X(PY_OPERATOR, "py_operator", OBSERVABLE) \
    X(PY_TUPLE, "py_tuple", PURE) \
    X(PY_JOIN, "py_join", OBSERVABLE) \
    X(PY_UNPACK, "py_unpack", OBSERVABLE) \
    X(PY_ITEM, "py_item", PURE) \
    X(PY_CALL, "py_call", OBSERVABLE) \
    X(PY_CELL, "py_cell", PURE) \
    X(PY_FUNCTION, "py_function", PURE) \
    X(PY_ITERATE, "py_iterate", OBSERVABLE) \
    X(PY_MORE, "py_more", PURE) \
    X(PY_CURRENT, "py_current", PURE) \
    X(PY_ADVANCE, "py_advance", PURE) \
    X(PY_RAISE, "py_raise", OBSERVABLE) \
    X(PY_REJECT, "py_reject", OBSERVABLE)

#define AS_OP(id, ...) OP_##id,
typedef enum Op { OPS(AS_OP) OP_COUNT } Op;

/* Each is an i32, except the addresses. */
typedef enum SpecialRegister {
    SPECIAL_THREAD_INDEX, /* These four are each followed by their y and z. */
    SPECIAL_BLOCK_INDEX = 3,
    SPECIAL_BLOCK_SIZE = 6,
    SPECIAL_GRID_SIZE = 9,
    SPECIAL_LANE = 12,
    SPECIAL_DYNAMIC_SHARED, /* Its address. */
    SPECIAL_DYNAMIC_SHARED_SIZE,
    /* The CPU's passes add these. */
    SPECIAL_THREAD_RANK, /* In its block, with x fastest. */
    SPECIAL_LOOP_END,    /* The thread index at which the innermost loop over threads ends. */
    SPECIAL_WORK,        /* The address of the kl_cpu_work. */
    SPECIAL_FRAME,       /* The address of the block's kl_cpu_frame. */
} SpecialRegister;

typedef enum NodeFlags {
    NODE_FAST = 1 << 0,           /* Compiled with fastmath. */
    NODE_WELL_DEFINED = 1 << 1,   /* Proved to have no edge case: no signed overflow, zero divisor or long shift. */
    NODE_UNALIGNED = 1 << 2,      /* A load or store whose address may not be a multiple of its size. */
    NODE_INT30_RANGE = 1 << 3,    /* A load whose value, if initialised, is in INT30_RANGE (analysis/ranges.h). */
    NODE_VECTOR = 1 << 4,         /* On the CPU: a vector, with a lane for each thread of a SIMD group. */
    NODE_THREAD_INDICES = 1 << 5, /* A check whose last six operands are the threadIdx and blockIdx to report. */
    NODE_ARRAY = 1 << 6,          /* A LOCAL, loop counter or comparison of an array operation: see temporaries.h. */
} NodeFlags;

typedef struct Data {
    const char *name; /* The user's variable, or NULL. */
    size_t size, alignment;
    const void *bytes;       /* For OP_DATA. */
    const struct Type *type; /* For an OP_SHARED that the user declared: the array's type, */
    Node *const *layout;     /* and the constants that are its extents and strides. */
    int lane_stride;         /* For an interleaved OP_LOCAL: the bytes between two lanes' copies. */
} Data;

typedef struct RaiseSite { /* A source location that can raise an exception. */
    const SourceLocation *location;
    Object *exception;          /* The class, or NULL for the builtin one that `exception_name` names. */
    const char *exception_name; /* Never NULL. */
    const char *text;           /* Values replace "{}" (an i64), "{u}" (a u64) and "{f}" (an f64); "{{" is a brace. */
    bool optional;              /* A bounds check by default, which may raise earlier or later than it stands. */
} RaiseSite;

struct Node {
    Op op;
    ScalarType type;
    NodeFlags flags;
    int arg_count;
    Node **args;
    union {
        uint64_t bits; /* Integers are extended by their sign or by zeros; floats have their own format. */
        int index;
        const char *text;
        const struct ConstantInfo *constant_info;
        const Data *data;
        const RaiseSite *site;
        const Intrinsic *intrinsic;
        Function *callee;
        Object *object;
        const struct CallShape *call;
        const struct Unpacking *unpacking;
        const struct InnerFunction *inner;
    };
    const SourceLocation *location; /* NULL in a node of no block. */
    const char *name;               /* The user's variable that first held it, or NULL. */
    Block *block;
    Node *previous, *next;
    Node *replacement; /* Set by node_replace. */
    int id;            /* Set by function_number; -1 in an interned node. */
    void *scratch;     /* For use by the running pass. */
};

struct Block {
    Node *first, *last;
    LIST(Block *) predecessors;
    Block *successors[2]; /* NULL where there are fewer. */
    /* Set by cfg_order and cfg_dominators. */
    int id;
    Block *immediate_dominator, *first_child, *next_sibling; /* Children are in order of id. */
    int dfs_in, dfs_out; /* The range of its subtree in a preorder walk of the dominator tree. */
    void *scratch;
};

typedef enum Inlining { INLINE_AUTO, INLINE_ALWAYS, INLINE_NEVER } Inlining;

struct Function {
    const char *name; /* The user's: any text, and not unique. */
    const SourceLocation *location;
    LIST(Node *) parameters;
    LIST(ScalarType) results;
    LIST(Block *) blocks; /* The first is the entry, and has no predecessor. */
    Effects effects;      /* Including those of its callees. Set by order_functions. */
    Inlining inlining;
    const struct ExternalFunction *external; /* If so, it has no blocks. */
    int id;                                  /* Its index in its module. */
    int node_count;                          /* Set by function_number. */
    void *scratch;
};

typedef struct Module {
    Arena *arena;
    LIST(Function *) functions; /* Callees precede callers, except in cycles. The last is the entry. */
    Map interned;
} Module;

/* Visits a block's nodes. The body may remove the node that it is given, or insert before it. */
#define EACH_NODE(node, block) \
    for (Node *node = (block)->first, *node##_next; node && (node##_next = node->next, true); node = node##_next)

/* ---- Nodes and blocks (ir.c) ---- */

const char *get_op_name(Op op);
Effects get_node_effects(const Node *node);
/* In no block. Copies `args`, unless that is NULL. */
Node *node_new(Arena *arena, Op op, ScalarType type, int count, Node *const *args);
/* In no block, with the same operands. */
Node *node_copy(Arena *arena, const Node *node);
/* Puts a node before `before`, or at the end of the block if that is NULL. */
void node_insert(Block *block, Node *before, Node *node);
void node_remove(Node *node);
/* Removes a node. Its users see `replacement` through node_resolve, and directly after function_resolve. */
void node_replace(Node *node, Node *replacement);
Node *node_resolve(Node *node);
void function_resolve(Function *function);
/* Gives the parameters, and then the nodes of each block, ids from 0. */
void function_number(Function *function);

static inline bool node_is_constant(const Node *node) { return node->op == OP_CONSTANT; }
static inline bool is_intrinsic(const Node *node, IntrinsicId id) {
    return node->op == OP_INTRINSIC && node->intrinsic->id == id;
}
static inline bool has_trait(const Node *node, IntrinsicTraits trait) {
    return node->op == OP_INTRINSIC && node->intrinsic->traits & trait;
}
static inline bool node_is_interned(const Node *node) { return node->op <= OP_CAPTURE; }
/* The value of an f32 or f64 constant. */
double get_real_value(const Node *node);

/* A site that raises the builtin exception `exception_name`. */
const RaiseSite *create_raise_site(Arena *arena, const SourceLocation *location, const char *exception_name,
                                   const char *text);
static inline const RaiseSite *create_recursion_site(Arena *arena, const SourceLocation *location) {
    return create_raise_site(arena, location, "RecursionError", "maximum recursion depth exceeded");
}

Block *block_new(Arena *arena, Function *function);
/* Removes `predecessor`, and its operand from each phi. The last predecessor takes its index. */
void block_drop_predecessor(Block *block, Block *predecessor);

static inline Function *get_entry_function(const Module *module) {
    return module->functions.items[module->functions.count - 1];
}
/* `bits` is the value of the node's union. */
Node *module_intern(Module *module, Op op, ScalarType type, uint64_t bits);
/* A copy of the functions that `entry` reaches. The original must be numbered, and is not changed. The copy shares
 * its source locations, raise sites and data. */
Module *module_copy(Arena *arena, const Module *module, const Function *entry);

/* ---- Control flow (cfg.c) ---- */

/* Removes unreachable blocks, and sorts and numbers the rest in reverse postorder, with a branch's first successor
 * first. */
void cfg_order(Arena *arena, Function *function);
/* Needs cfg_order. */
void cfg_dominators(Arena *arena, Function *function);
static inline bool block_dominates(const Block *a, const Block *b) {
    return a->dfs_in <= b->dfs_in && b->dfs_in < a->dfs_out;
}
