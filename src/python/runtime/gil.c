#include "python/runtime/gil.h"

#include "python/runtime/status.h"

#include <stdatomic.h>

/* A thread without the GIL must not block on it just to release a reference, because the GIL's holder may be waiting
 * for that thread. The reference is pushed on `deferred_references` instead. That list is drained by the next call to
 * reacquire_gil, or else by a pending call on the main thread. */
typedef struct DeferredReference {
    struct DeferredReference *next;
    PyObject *object;
} DeferredReference;

static _Atomic(DeferredReference *) deferred_references;

static int release_deferred_references(void *Py_UNUSED(context)) {
    for (DeferredReference *item = atomic_exchange(&deferred_references, NULL), *next; item; item = next) {
        next = item->next;
        Py_DECREF(item->object);
        free(item);
    }
    return 0;
}

static bool holds_gil(void) {
#if PY_VERSION_HEX >= 0x030d0000
    return PyThreadState_GetUnchecked() != NULL;
#else
    PyThreadState *thread_state = PyGILState_GetThisThreadState();
    return thread_state && thread_state == _PyThreadState_UncheckedGet();
#endif
}

void release_python_reference(void *object) {
    if (holds_gil()) {
        Py_DECREF((PyObject *)object);
        return;
    }
    DeferredReference *item = Py_IsInitialized() ? malloc(sizeof *item) : NULL;
    if (!item) return; /* Leaking the reference is safe. */
    item->object = object;
    DeferredReference *head = atomic_load(&deferred_references);
    do item->next = head;
    while (!atomic_compare_exchange_weak(&deferred_references, &head, item));
    if (!head) Py_AddPendingCall(release_deferred_references, NULL);
}

int reacquire_gil(PyThreadState *thread_state, kl_status status) {
    PyEval_RestoreThread(thread_state);
    if (atomic_load_explicit(&deferred_references, memory_order_relaxed)) release_deferred_references(NULL);
    return check_status(status);
}

bool check_python_signals(void) {
    if (!PyGILState_GetThisThreadState()) return false;
    PyGILState_STATE state = PyGILState_Ensure();
    bool result = PyErr_CheckSignals() < 0;
    PyGILState_Release(state);
    return result;
}
