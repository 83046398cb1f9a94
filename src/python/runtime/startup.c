#include "python/runtime/startup.h"

#include "python/runtime/driver_log.h"
#include "python/runtime/gil.h"
#include "python/runtime/status.h"
#include "python/runtime/unreported_failures.h"
#include "python/support/calls.h"
#include "python/support/conversions.h"
#include "python/support/errors.h"
#include "python/support/settings.h"
#include "runtime/core/device_selection.h"
#include "system/settings.h"

#include <stdatomic.h>

static atomic_bool is_started, per_thread_default;
static _Atomic kl_device_kind runtime_kind;
static _Atomic(kl_device *) default_device;

int choose_device_kind(kl_device_kind *out_kind, const char **out_fallback_reason) {
    *out_fallback_reason = NULL;
    if (setting_is_on(SETTING_DISABLE_CUDA)) {
        raise_kernlet_error("CudaSupportError",
                            "CUDA is disabled due to setting NUMBA_DISABLE_CUDA=1 in the environment");
        return -1;
    }
    if (setting_is_on(SETTING_ENABLE_CUDASIM) && !get_environment_variable("KERNLET_DEVICE")) {
        *out_kind = KL_CPU;
        return 0;
    }
    static atomic_bool is_chosen; /* Later calls do not enter the driver, so they keep the GIL. */
    int result = is_chosen ? check_status(kl_device_choose(out_kind, out_fallback_reason))
                           : WITHOUT_GIL(kl_device_choose(out_kind, out_fallback_reason));
    if (!is_chosen) is_chosen = true;
    return result;
}

static PyObject *shut_down_runtime(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments)) {
    kl_set_driver_log(NULL);
    report_unreported_failures(runtime_kind);
    return result_to_none(WITHOUT_GIL(kl_shutdown()));
}

static int register_exit_handler(void) {
    static PyMethodDef definition = {"shut_down", shut_down_runtime, METH_NOARGS, NULL};
    PyObject *result = call_python("atexit", "register", "(N)", PyCFunction_New(&definition, NULL));
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int start_deferred_compilations(void) {
    PyObject *result = call_python("kernlet._jit.deferred", "start_compilations", "()");
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static void apply_default_stream_setting(void) {
    bool is_per_thread = setting_is_on(SETTING_CUDA_PER_THREAD_DEFAULT_STREAM);
    if (is_per_thread == atomic_load_explicit(&per_thread_default, memory_order_relaxed)) return;
    per_thread_default = is_per_thread;
    kl_set_per_thread_default(is_per_thread);
}

int start_runtime(kl_device_kind *out_kind) {
    *out_kind = runtime_kind;
    if (is_started) return 0;
    apply_default_stream_setting();
    const char *fallback_reason;
    if (apply_driver_log() < 0 || choose_device_kind(out_kind, &fallback_reason) < 0) return -1;
    if (fallback_reason && !setting_is_on(SETTING_FALL_BACK_TO_CPU)) {
        raise_kernlet_error("CudaSupportError", "%s\nSet KERNLET_DEVICE=cpu to run kernels on the CPU.",
                            fallback_reason);
        return -1;
    }
    runtime_kind = *out_kind;
    if (atomic_exchange(&is_started, true)) return 0;
    if (fallback_reason)
        PySys_FormatStderr("kernlet: running on the CPU (KERNLET_DEVICE=cpu silences this): %s\n", fallback_reason);
    return register_exit_handler() < 0 ? -1 : start_deferred_compilations();
}

void set_default_device(kl_device *device) { default_device = device; }

static kl_status find_device(kl_device_kind kind, kl_device **out_device) {
    if (kl_device_selected()) return kl_device_current(out_device);
    *out_device = default_device;
    if (!*out_device && kind == KL_CUDA) return kl_device_current(out_device);
    if (!*out_device) TRY(kl_device_get(KL_CPU, 0, out_device));
    return kl_device_select(*out_device);
}

kl_device *get_current_device(void) {
    apply_default_stream_setting();
    kl_device *device = device_try_get_current();
    if (device) return device;
    kl_device_kind kind;
    return start_runtime(&kind) < 0 || WITHOUT_GIL(find_device(kind, &device)) < 0 ? NULL : device;
}
