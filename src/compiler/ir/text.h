/* The text form of the typed IR, for dumps and for tests of passes.
 *
 *     shared @tile size 1024 align 4            ; or `data @name align 1 "bytes"`
 *     function scale(%a: ptr, %n: i64) -> (f32) inline_never {
 *     b0:
 *         %i = convert.i64 $thread_x
 *         bounds %i, %n, %i raises IndexError "index {} is out of bounds" optional line 7
 *         %0 = offset.ptr %a, %i, 4:i64
 *         %1 = load.f32 %0
 *         %2 = intrinsic.f32 sqrt %1 fast
 *         branch true:bool, b1, b2
 *     b1:
 *         %x = phi.f32 b0 %2, b2 1.5:f32
 *
 * A value is `%name`, with a suffix such as `.1` if several have that name, or a number if it has none. A constant has
 * its type, and a float that has no short decimal form is written as its bits in hexadecimal. A comment begins with
 * `;`. The text omits Python objects, file names and columns. */
#pragma once

#include "compiler/ir/ir.h"

/* These change nothing in the IR, and accept functions that are not clean. */
const char *print_ir(Arena *arena, const Module *module);
const char *print_ir_function(Arena *arena, const Function *function);

/* The last function is the entry. The result is clean if the blocks are in reverse postorder. Throws
 * KL_INVALID_ARGUMENT, with the line, for text that it cannot read; and for an external function. */
Module *parse_ir(Arena *arena, const char *text);

/* Shared by the printer and the parser. Each list ends with NULL. */
extern const char *const special_register_names[]; /* By SpecialRegister. */
extern const char *const node_flag_names[];        /* By bit of NodeFlags. */
extern const char *const inlining_names[];         /* By Inlining. */
