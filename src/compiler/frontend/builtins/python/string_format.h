/* Formatting fixed-width strings for print(). */
#pragma once

#include "compiler/frontend/values/value.h"

/* Returns the address of null-terminated text in local memory: a str in UTF-8, or bytes as Python's repr shows them. */
Node *format_chars(Builder *b, Value chars);
