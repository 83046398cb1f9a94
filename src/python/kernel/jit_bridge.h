/* Calling src/jit from Python, and the callbacks through which it calls Python. Hold the GIL. */
#pragma once

#include "jit/compiled_kernel.h"
#include "python/support/python_api.h"

/* Inside CALL_JIT, if Python raises, they leave the exception set and return KL_CALLBACK_FAILED. Outside it they use no
 * Python, and need register_raised_classes to have been called for the program's generic specialisation. */
extern const JitCallbacks python_jit_callbacks;
int register_raised_classes(const Specialisation *specialisation);

/* As WITHOUT_GIL, for a call that may compile, and so may call python_jit_callbacks. */
#define CALL_JIT(call) (begin_jit_call(), finish_jit_call(call))
void begin_jit_call(void);
int finish_jit_call(kl_status status);

/* A callback calls the first to take the GIL, and returns the result of the second. */
void enter_jit_callback(void);
kl_status leave_jit_callback(void);

/* compiled_kernel_free, with the GIL released. It preserves a pending exception. */
void free_kernel_without_gil(CompiledKernel *kernel);
