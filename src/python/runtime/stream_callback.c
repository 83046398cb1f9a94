#include "python/runtime/stream_callback.h"

#include "python/runtime/gil.h"
#include "python/runtime/status.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/calls.h"
#include "python/support/errors.h"
#include "runtime/core/stream.h"

enum { CUDA_LAUNCH_FAILED = 719 }; /* The CUresult passed to a callback for a non-driver failure. */

static long status_to_cuda_result(kl_status status) {
    if (!status) return 0;
    return kl_status_code(status) == KL_DRIVER_ERROR ? (long)kl_status_detail(status) : CUDA_LAUNCH_FAILED;
}

/* `context` is the tuple (stream, callback, arg). */
static void run_callback(void *context, kl_status status) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject **items = PySequence_Fast_ITEMS((PyObject *)context);
    PyObject *result = PyObject_CallFunction(items[1], "OlO", items[0], status_to_cuda_result(status), items[2]);
    if (!result) {
        PyObject *exception = take_exception();
        if (PyErr_WarnFormat(PyExc_UserWarning, 1, "Exception in stream callback: %S", exception) < 0)
            PyErr_WriteUnraisable(items[1]);
        Py_DECREF(exception);
    }
    Py_XDECREF(result);
    kl_status_free(status);
    Py_DECREF((PyObject *)context);
    PyGILState_Release(state);
}

PyObject *stream_add_callback(StreamObject *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"add_callback", 1, {"callback", "arg"}};
    PyObject *values[2];
    if (match_arguments(&parameters, args, nargs, kwnames, values) < 0) return NULL;
    if (!PyCallable_Check(values[0])) return PyErr_Format(PyExc_TypeError, "%R is not callable", values[0]);
    PyObject *context = PyTuple_Pack(3, self, values[0], values[1] ? values[1] : Py_None);
    if (!context) return NULL;
    if (WITHOUT_GIL(kl_stream_add_callback(self->stream, run_callback, context)) == 0) Py_RETURN_NONE;
    Py_DECREF(context);
    return NULL;
}

/* Consumes the kernel exception that stream_notify left pending on `stream`, and returns it. Returns `peeked_exception`
 * if a synchronisation has already consumed it. */
static PyObject *take_stream_exception(StreamObject *stream, PyObject *peeked_exception) {
    kl_stream *resolved = stream_try_resolve(stream->stream);
    kl_status status = resolved ? fault_take(kl_stream_device(resolved), NULL, &resolved->faults) : NULL;
    return check_status(status) < 0 ? take_exception() : Py_NewRef(peeked_exception);
}

/* Runs in the event loop's thread. `context` is the tuple (stream, loop, future), and `outcome` is the stream or an
 * exception. If the future was cancelled, or this never runs, a kernel exception stays pending for the next
 * synchronisation. */
static PyObject *complete_future(PyObject *context, PyObject *outcome) {
    PyObject **items = PySequence_Fast_ITEMS(context);
    PyObject *is_done = PyObject_CallMethod(items[2], "done", NULL);
    if (is_done != Py_False) return is_done;
    Py_DECREF(is_done);
    if (!PyExceptionInstance_Check(outcome)) return PyObject_CallMethod(items[2], "set_result", "O", outcome);
    return PyObject_CallMethod(items[2], "set_exception", "N",
                               take_stream_exception((StreamObject *)items[0], outcome));
}

/* Steals `outcome`. The future stays pending, and can be cancelled, until the loop next runs. */
static PyObject *schedule_future_completion(PyObject *context, const char *method, PyObject *outcome) {
    static PyMethodDef definition = {"complete_future", complete_future, METH_O, NULL};
    return PyObject_CallMethod(PyTuple_GET_ITEM(context, 1), method, "NN", PyCFunction_New(&definition, context),
                               outcome);
}

static void notify_event_loop(void *context, kl_status status) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject **items = PySequence_Fast_ITEMS((PyObject *)context);
    PyObject *outcome = check_status(status) < 0 ? take_exception() : Py_NewRef(items[0]);
    PyObject *result = schedule_future_completion(context, "call_soon_threadsafe", outcome);
    if (!result && PyErr_ExceptionMatches(PyExc_RuntimeError)) PyErr_Clear(); /* The event loop is closed. */
    if (PyErr_Occurred()) PyErr_WriteUnraisable(items[2]);
    Py_XDECREF(result);
    Py_DECREF((PyObject *)context);
    PyGILState_Release(state);
}

static int complete_future_when_done(StreamObject *self, PyObject *loop, PyObject *future) {
    PyObject *context = PyTuple_Pack(3, self, loop, future), *result = NULL;
    if (!context) return -1;
    bool is_done = false;
    if (WITHOUT_GIL(kl_stream_query(self->stream, &is_done)) < 0)
        result = PyObject_CallMethod(future, "set_exception", "N", take_exception());
    else if (is_done)
        result = schedule_future_completion(context, "call_soon", Py_NewRef(self));
    else if (WITHOUT_GIL(stream_notify(self->stream, notify_event_loop, context, true)) == 0)
        return 0;
    Py_DECREF(context);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

PyObject *stream_async_done(StreamObject *self, PyObject *Py_UNUSED(unused)) {
    PyObject *loop = call_python("asyncio", "get_running_loop", "()");
    PyObject *future = loop ? PyObject_CallMethod(loop, "create_future", NULL) : NULL;
    if (future && complete_future_when_done(self, loop, future) < 0) Py_CLEAR(future);
    Py_XDECREF(loop);
    return future;
}
