/* CPython's bytecode as the ObjectResolver supplies it, and the small instruction set that every version decodes to. */
#pragma once

#include "compiler/program/object_resolver.h"

enum { OPCODE_COUNT = 256 };

typedef struct Interpreter { /* The running CPython. The extension initialises one of these, once. */
    int minor_version;
    struct {
        const char *name;
        const struct OpcodeHandler *handler; /* NULL if the opcode is unsupported. */
    } opcodes[OPCODE_COUNT];
    /* Constants that opcodes refer to by index. Here and below, NULL is None. */
    Object *small_integers[256], *common_constants[256], *assertion_error;
} Interpreter;

/* `name` must outlive `interpreter`. */
void interpreter_add_opcode(Interpreter *interpreter, int opcode, const char *name);

typedef struct Bytecode {
    const Interpreter *interpreter;
    const uint8_t *units; /* co_code, in code units of two bytes. */
    int unit_count;
    const SourceLocation **locations; /* One for each code unit. */
    const uint8_t *exception_table;
    int exception_table_size;
    LIST(Object *) constants;
    LIST(Object *) inner_codes; /* The code objects among `constants`. */
    LIST(const char *) names;
    LIST(const char *) variables; /* Parameters, other locals, cell variables, and then free variables. */
    int free_count;
    bool is_generator_expression;
} Bytecode;

/* Instructions for a stack machine. The top of the stack is on the right. */
typedef enum InstructionKind {
    DO_POP,
    DO_COPY,               /* Pushes a copy of the entry at depth `operand`, where the top is 1. */
    DO_SWAP,               /* Exchanges the top with the entry at depth `operand`. */
    DO_NULL,               /* Pushes CPython's NULL, which is not a value. */
    DO_CONSTANT,           /* `object` */
    DO_GLOBAL,             /* `text` */
    DO_LOAD,               /* Variable `operand`, whether local, cell or free. */
    DO_STORE,              /* Likewise. */
    DO_DELETE,             /* Likewise. */
    DO_IMPORT,             /* level, names -> the module `text` */
    DO_ATTRIBUTE,          /* `operand` operands -> result, as PY_ATTRIBUTE */
    DO_OPERATOR,           /* `operand` operands -> result, as PY_OPERATOR */
    DO_TUPLE,              /* `operand` items -> tuple */
    DO_LIST,               /* `operand` items -> list */
    DO_APPEND,             /* list, item -> list */
    DO_EXTEND,             /* list, items -> list */
    DO_LIST_TO_TUPLE,      /* list -> tuple */
    DO_DICT,               /* `operand` pairs of key and value -> dict */
    DO_KEYED_DICT,         /* `operand` values, tuple of keys -> dict */
    DO_DICT_ADD,           /* dict, key, value -> dict */
    DO_UNPACK,             /* x -> its `operand` items, the first on top */
    DO_UNPACK_STAR,        /* Likewise: `operand` is the count before the star, plus 256 times the count after it. */
    DO_CALL,               /* callee and NULL in either order, or callee and self; `operand` arguments -> result */
    DO_CALL_KEYWORDS,      /* Likewise, with a tuple of the keywords on top. */
    DO_CALL_STARRED,       /* callee and NULL, tuple, dict or NULL -> result */
    DO_FUNCTION,           /* code -> function */
    DO_FUNCTION_ATTRIBUTE, /* attribute, function -> function. `operand` is a FunctionAttribute. */
    DO_ITERATE,            /* x -> state */
    DO_HAS_NEXT,           /* state -> state, whether an item remains */
    DO_NEXT,               /* state -> the next state, the item */
    DO_ACCUMULATE,         /* item -> whether the reduction of a generator expression is decided */
    /* The rest are terminators. The `operand` of a jump is the index of an instruction. */
    DO_JUMP,
    DO_JUMP_IF_TRUE, /* These two pop the condition. */
    DO_JUMP_IF_FALSE,
    DO_RETURN,
    DO_RAISE,
    DO_REJECT, /* `text` */
} InstructionKind;

typedef enum FunctionAttribute {
    FUNCTION_DEFAULTS = 1,
    FUNCTION_KEYWORD_DEFAULTS = 2,
    FUNCTION_ANNOTATIONS = 4,
    FUNCTION_CLOSURE = 8,
} FunctionAttribute;

typedef struct Instruction {
    InstructionKind kind;
    int operand;
    union {
        const char *text;
        Object *object;
    };
    const SourceLocation *location;
    bool is_jump_target;
} Instruction;

typedef LIST(Instruction) InstructionList;

static inline bool is_jump_instruction(InstructionKind kind) { return kind >= DO_JUMP && kind <= DO_JUMP_IF_FALSE; }

/* The last instruction of the result is a terminator. */
InstructionList bytecode_decode(Arena *arena, const Bytecode *bytecode);
