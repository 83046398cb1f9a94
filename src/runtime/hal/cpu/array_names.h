/* Maps an address to the name and index of an array element, for the reports of the race checker. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct ArrayName *ArrayNames; /* A list. NULL is the empty one. */

/* The arguments are those of `declare_array` in kl_cpu_work. `name` must outlive the list. False if out of memory. */
bool add_array_name(ArrayNames *names, const char *name, const char *address, long long item_size, int ndim,
                    va_list layout);
void free_array_names(ArrayNames names);
/* Writes a name such as "tile[3, 4]" for the access of `size` bytes at `address`. */
void format_element_name(ArrayNames names, const char *address, int size, char *out_text, size_t capacity);
