/* Selects the parts of the prelude that a kernel needs.
 *
 * The prelude is the headers under compiler/codegen/prelude/, and abi/kernel_abi.h. Its unit is the definition: the
 * lines between two blank lines. A definition provides the names that begin with kl_ or KL_ and that are outside its
 * brackets and initialisers, follow its #define, or are its enumerators. Those in cuda/ or cpu/ take precedence over
 * those in common/.
 *
 * A name that ends in _T is a template. If nothing defines kl_wrap_i32, then kl_wrap_T is instantiated, with i32 for T
 * and for the suffix, and the unsigned integer of that size for U. These functions are thread-safe. */
#pragma once

#include "base/text.h"

/* Whether `name` itself is defined. A template does not count. */
bool prelude_defines(Arena *arena, bool is_cpu, const char *name);
/* Appends to `out` the definitions that `code` needs, each after its own dependencies. */
void prelude_select(Text *out, bool is_cpu, const char *code);
