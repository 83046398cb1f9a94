#include "python/kernel/jit_bridge.h"
#include "python/runtime/gil.h"

#include "python/kernel/toolchain.h"
#include "python/resolver/object_casts.h"
#include "python/runtime/status.h"

/* Saved by CALL_JIT. Callbacks do not use PyGILState_Ensure, which crashes if a daemon thread's compilation ends after
 * the interpreter is finalised. It is NULL outside CALL_JIT, as on XLA's threads, where callbacks use no Python. */
static _Thread_local PyThreadState *caller_thread_state;

void enter_jit_callback(void) {
    PyEval_RestoreThread(caller_thread_state);
    PyErr_Clear(); /* The autotuner discards the status of a failed callback, so a stale exception may be set. */
}

kl_status leave_jit_callback(void) {
    bool has_raised = PyErr_Occurred();
    caller_thread_state = PyEval_SaveThread();
    return has_raised ? status_new(KL_CALLBACK_FAILED, "a callback of the JIT raised a Python exception") : NULL;
}

static kl_status report_warnings_callback(const char *warnings) {
    if (!caller_thread_state) {
        fprintf(stderr, "kernlet: NVRTC log messages: %s\n", warnings);
        return NULL;
    }
    enter_jit_callback();
    PyErr_WarnFormat(PyExc_UserWarning, 1, "NVRTC log messages: %s", warnings);
    return leave_jit_callback();
}

int register_raised_classes(const Specialisation *specialisation) {
    EACH (site, specialisation->sites)
        if (site->exception && register_exception_class(as_python_object(site->exception)) < 0) return -1;
    return 0;
}

static kl_status get_raise_tags_callback(const Specialisation *specialisation, int64_t *out_tags) {
    EACH (site, specialisation->sites)
        out_tags[site_index] = get_exception_tag(as_python_object(site->exception), site->exception_name);
    if (!caller_thread_state) return NULL;
    enter_jit_callback();
    register_raised_classes(specialisation);
    return leave_jit_callback();
}

const JitCallbacks python_jit_callbacks = {report_warnings_callback, get_raise_tags_callback};

void begin_jit_call(void) { caller_thread_state = PyEval_SaveThread(); }

int finish_jit_call(kl_status status) {
    PyThreadState *thread_state = caller_thread_state;
    caller_thread_state = NULL;
    reacquire_gil(thread_state, NULL);
    kl_code code = kl_status_code(status);
    if (code != KL_CALLBACK_FAILED && code != KL_INTERRUPTED) PyErr_Clear(); /* See enter_jit_callback. */
    if (code != KL_INVALID_STATE || kl_status_detail(status) != FAILED_HEADER_CHANGED)
        return check_toolchain_status(status);
    PyErr_Format(PyExc_RuntimeError, "%s", kl_status_message(status));
    kl_status_free(status);
    return -1;
}

void free_kernel_without_gil(CompiledKernel *kernel) {
    PyThreadState *thread_state = PyEval_SaveThread();
    compiled_kernel_free(kernel);
    PyEval_RestoreThread(thread_state);
}
