#include "runtime/core/device_selection.h"

#include "runtime/core/device.h"

static _Thread_local struct {
    kl_device *device;       /* Stale if another library has since made another device's context current. */
    bool is_explicit;        /* kl_device_select set `device`. */
    void *displaced_context; /* If `is_explicit`, the context that was current before a run of such calls. */
} selection;

/* As in the CUDA runtime, a thread with no context is on device 0. */
static bool is_context_of_device(const void *context, const kl_device *device) {
    return context ? device->state == DEVICE_OPEN && context == device->hal.context : device->info.ordinal == 0;
}

kl_device *kl_device_selected(void) { return selection.device; }

kl_device *device_try_get_current(void) {
    kl_device *device = selection.device;
    if (!device || !device->is_one_of_several_gpus) return device;
    return is_context_of_device(device->backend->get_current_context(), device) ? device : NULL;
}

kl_status kl_device_current(kl_device **out_device) {
    if ((*out_device = device_try_get_current())) return NULL;
    kl_device_kind kind = KL_CUDA;
    if (!selection.device) TRY(kl_device_choose(&kind, NULL));
    kl_device *first;
    TRY(kl_device_get(kind, 0, &first));
    TRY(kl_device_get(kind, first->backend->get_current_ordinal(), out_device));
    selection.device = *out_device;
    selection.is_explicit = false;
    return NULL;
}

/* Device 0's context is not replaced by none: it means the same device, and another library may now rely on it. */
static kl_status restore_context(const Backend *backend, void *context) {
    if (context == backend->get_current_context() || (!context && backend->get_current_ordinal() == 0)) return NULL;
    return backend->set_current_context(context);
}

static bool is_explicit_selection_current(void) {
    return selection.is_explicit && selection.device->backend->get_current_context() == selection.device->hal.context;
}

static kl_status clear_selection(void) {
    kl_status status = is_explicit_selection_current()
                           ? restore_context(selection.device->backend, selection.displaced_context)
                           : NULL;
    selection.device = NULL;
    selection.is_explicit = false;
    return status;
}

kl_status kl_device_select(kl_device *device) {
    if (!device) return clear_selection();
    TRY(device_enter(device));
    if (!is_explicit_selection_current()) selection.displaced_context = device->backend->get_current_context();
    TRY(device->backend->set_current_context(device->hal.context));
    selection.device = device;
    selection.is_explicit = true;
    return NULL;
}

SavedSelection device_save_selection(const kl_device *next_device) {
    const Backend *backend = next_device->backend;
    return (SavedSelection){backend, selection.device, backend->get_current_context(), selection.displaced_context,
                            selection.is_explicit};
}

kl_status device_restore_selection(const SavedSelection *saved) {
    selection.device = saved->device;
    selection.is_explicit = saved->is_explicit;
    selection.displaced_context = saved->displaced_context;
    return restore_context(saved->backend, saved->context);
}
