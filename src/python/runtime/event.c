#include "python/runtime/event.h"

#include "python/runtime/gil.h"
#include "python/runtime/handle.h"
#include "python/runtime/startup.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"

typedef struct EventObject {
    PyObject ob_base;
    kl_event *event;
    PyObject *weak_references;
} EventObject;

static PyTypeObject event_type;

static void event_dealloc(EventObject *self) {
    if (self->weak_references) PyObject_ClearWeakRefs((PyObject *)self);
    kl_event_release(self->event);
    PyObject_Free(self);
}

static kl_stream *parse_stream_argument(const char *function_name, FASTCALL_PARAMETERS) {
    const ParameterSpec parameters = {function_name, 0, {"stream"}};
    PyObject *stream_object;
    return match_arguments(&parameters, args, nargs, kwnames, &stream_object) < 0 ? NULL
                                                                                  : resolve_stream(stream_object);
}

static PyObject *event_record(EventObject *self, FASTCALL_PARAMETERS) {
    kl_stream *stream = parse_stream_argument("record", args, nargs, kwnames);
    int result = stream ? WITHOUT_GIL(kl_event_record(self->event, stream)) : -1;
    kl_stream_release(stream);
    return result_to_none(result);
}

static PyObject *event_wait(EventObject *self, FASTCALL_PARAMETERS) {
    kl_stream *stream = parse_stream_argument("wait", args, nargs, kwnames);
    int result = stream ? WITHOUT_GIL(kl_stream_wait_event(stream, self->event)) : -1;
    kl_stream_release(stream);
    return result_to_none(result);
}

static PyObject *event_synchronize(EventObject *self, PyObject *Py_UNUSED(unused)) {
    return result_to_none(WITHOUT_GIL(kl_event_synchronize(self->event)));
}

static PyObject *event_query(EventObject *self, PyObject *Py_UNUSED(unused)) {
    bool is_done;
    return WITHOUT_GIL(kl_event_query(self->event, &is_done)) < 0 ? NULL : PyBool_FromLong(is_done);
}

static PyObject *event_elapsed_time(EventObject *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"elapsed_time", 1, {"evtend"}};
    PyObject *end;
    float milliseconds;
    if (match_arguments(&parameters, args, nargs, kwnames, &end) < 0) return NULL;
    if (!Py_IS_TYPE(end, &event_type)) return PyErr_Format(PyExc_TypeError, "%R is not an Event", end);
    if (WITHOUT_GIL(kl_event_elapsed(self->event, ((EventObject *)end)->event, &milliseconds)) < 0) return NULL;
    return PyFloat_FromDouble(milliseconds);
}

static PyObject *event_get_handle(EventObject *self, void *Py_UNUSED(closure)) {
    return create_handle(kl_event_handle(self->event));
}

static PyMethodDef event_methods[] = {
    {"record", FASTCALL(event_record),
     "record($self, /, stream=0)\n--\n\nRecords the event after the work already queued on a stream."},
    {"wait", FASTCALL(event_wait), "wait($self, /, stream=0)\n--\n\nMakes later work on a stream wait for the event."},
    {"synchronize", (PyCFunction)event_synchronize, METH_NOARGS, "synchronize($self, /)\n--\n\nWaits for the event."},
    {"query", (PyCFunction)event_query, METH_NOARGS,
     "query($self, /)\n--\n\nWhether the work before it has completed."},
    {"elapsed_time", FASTCALL(event_elapsed_time),
     "elapsed_time($self, /, evtend)\n--\n\nMilliseconds from this event to another. Both must have completed."},
    {NULL},
};

static PyGetSetDef event_getset[] = {{"handle", (getter)event_get_handle, NULL, "The CUevent."}, {NULL}};

static PyTypeObject event_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet.cuda.cudadrv.driver.Event",
    .tp_doc = "A point in a stream's work. cuda.event() creates one.",
    .tp_basicsize = sizeof(EventObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_weaklistoffset = offsetof(EventObject, weak_references),
    .tp_dealloc = (destructor)event_dealloc,
    .tp_methods = event_methods,
    .tp_getset = event_getset,
};

static PyObject *create_event(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"event", 0, {"timing"}};
    PyObject *value;
    if (match_arguments(&parameters, args, nargs, kwnames, &value) < 0) return NULL;
    int timing = flag_from_object(value, true);
    kl_device *device = timing < 0 ? NULL : get_current_device();
    EventObject *self = device ? (EventObject *)PyType_GenericAlloc(&event_type, 0) : NULL;
    if (self && WITHOUT_GIL(kl_event_create(device, timing, &self->event)) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

static PyMethodDef functions[] = {
    {"event", FASTCALL(create_event),
     "event($module, /, timing=True)\n--\n\nA new event on the current device. One without timing is cheaper."},
    {NULL},
};

int add_events(PyObject *module) {
    return PyModule_AddType(module, &event_type) < 0 ? -1 : PyModule_AddFunctions(module, functions);
}
