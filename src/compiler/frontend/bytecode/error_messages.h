/* The errors for Python constructs that kernels do not support. The second line of each is a hint. */
#pragma once

#define ERROR_TRY \
    "kernels cannot catch exceptions, so 'try' is not supported\nTest for the condition with 'if' instead."
#define ERROR_RERAISE "a bare 'raise' is not supported in kernels\nName the exception: raise ValueError(\"...\")."
#define ERROR_WITH "'with' is not supported in kernels\nWrite the statements without it."
#define ERROR_GENERATOR \
    "generators and coroutines are not supported in kernels\nReturn a tuple, or write the values into an array."
#define ERROR_COMPREHENSION \
    "comprehensions are not supported in kernels\n" \
    "Reduce a generator expression, as in sum(x for x in a), or write a 'for' loop that fills a cuda.local.array."
#define ERROR_DICT "dicts are not supported in kernels\nUse a named tuple, or an array indexed by the key."
#define ERROR_SET "sets are not supported in kernels\nUse a tuple: x in (a, b)."
#define ERROR_KEYWORDS "'**' arguments are not supported in kernels\nPass each keyword argument by its name."
#define ERROR_FORMAT "strings cannot be formatted in kernels\nPass the values separately: print(\"x =\", x)."
#define ERROR_GLOBAL \
    "kernels cannot assign to a global variable: globals are read once, at compile time\n" \
    "Pass an array, and store into that."
#define ERROR_DELETE "items and attributes cannot be deleted in kernels\nAssign a new value instead."
#define ERROR_CLASS "classes cannot be defined in kernels\nDefine a named tuple outside the function."
#define ERROR_PATTERN \
    "'match' in kernels takes only literals, dotted names, captures and '|'\nUnpack the value, and test its parts " \
    "with 'if'."
#define ERROR_RELATIVE_IMPORT "relative imports are not supported inside kernels\nImport it at the top of the module."
#define ERROR_MALFORMED "this function's bytecode is not of a form that CPython's compiler produces"
