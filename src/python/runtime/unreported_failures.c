#include "python/runtime/unreported_failures.h"

#include "python/runtime/status.h"
#include "python/support/errors.h"
#include "runtime/core/device.h"

enum { EXIT_TIMEOUT_SECONDS = 10 }; /* A non-terminating kernel must not keep the process alive. */

static atomic_bool crash_was_reported;

void mark_crash_reported(void) { crash_was_reported = true; }

/* Python's exit handlers cannot set the status. glibc runs the remaining handlers after a nested call to exit. */
static void exit_with_failure(int status, void *Py_UNUSED(context)) {
    if (status == EXIT_SUCCESS) exit(EXIT_FAILURE);
}

static void report_exception_at_exit(void) {
    PyObject *exception = take_exception();
    PySys_WriteStderr("kernlet: a kernel failed, and the program exited without waiting for it:\n");
    PyErr_Display((PyObject *)Py_TYPE(exception), exception, NULL);
    Py_DECREF(exception);
    on_exit(exit_with_failure, NULL);
}

static void report_device_failures(kl_device *device) {
    PyThreadState *thread_state = PyEval_SaveThread();
    bool is_done = wait_for_raising_kernels(device, 1000 * MILLISECONDS * EXIT_TIMEOUT_SECONDS);
    kl_status status = take_unreported_failure(device);
    PyEval_RestoreThread(thread_state);
    PyErr_Clear(); /* A KeyboardInterrupt only ends the wait. */
    if (!is_done) PySys_WriteStderr("kernlet: exiting while kernels are still running on %s\n", device->label);
    if (fault_is_crash(status) && crash_was_reported)
        kl_status_free(status);
    else if (check_status(status) < 0)
        report_exception_at_exit();
}

void report_unreported_failures(kl_device_kind kind) {
    /* The devices are already enumerated, so this does not enter the driver and can keep the GIL. */
    int count;
    kl_status_free(kl_device_count(kind, &count));
    for (int ordinal = 0; ordinal < count; ordinal++) {
        kl_device *device;
        kl_status_free(kl_device_get(kind, ordinal, &device));
        report_device_failures(device);
    }
}
