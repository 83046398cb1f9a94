#include "python/runtime/graph.h"

#include "python/runtime/consumer_stream.h"
#include "python/runtime/gil.h"
#include "python/runtime/startup.h"
#include "python/runtime/stream.h"
#include "python/support/arguments.h"
#include "python/support/conversions.h"

typedef enum GraphState { GRAPH_NEW, GRAPH_RECORDING, GRAPH_FINISHED } GraphState;

typedef struct GraphObject {
    PyObject ob_base;
    GraphState state;
    unsigned long recording_thread;
    kl_device *device;
    kl_graph *graph; /* NULL unless the recording succeeded. */
    DeferredProducers producers;
} GraphObject;

static void graph_dealloc(GraphObject *self) {
    kl_graph_release(self->graph);
    Py_XDECREF(self->producers.written_arrays);
    PyObject_Free(self);
}

static PyObject *graph_enter(GraphObject *self, PyObject *Py_UNUSED(unused)) {
    if (self->state != GRAPH_NEW) return PyErr_Format(PyExc_RuntimeError, "a graph is recorded only once");
    self->device = get_current_device();
    if (!self->device || WITHOUT_GIL(kl_graph_begin(self->device)) < 0) return NULL;
    self->state = GRAPH_RECORDING;
    self->recording_thread = PyThread_get_thread_ident();
    defer_producers(&self->producers);
    Py_INCREF(self); /* The thread points to `self->producers` until graph_exit. */
    return Py_NewRef(self);
}

static PyObject *graph_exit(GraphObject *self, PyObject *args) {
    PyObject *class, *exception, *traceback;
    if (!PyArg_ParseTuple(args, "OOO", &class, &exception, &traceback)) return NULL;
    if (self->state != GRAPH_RECORDING || self->recording_thread != PyThread_get_thread_ident())
        return PyErr_Format(PyExc_RuntimeError, "this thread is not recording this graph");
    self->state = GRAPH_FINISHED;
    defer_producers(NULL);
    Py_DECREF(self); /* The caller has another reference. */
    return result_to_none(WITHOUT_GIL(kl_graph_end(class == Py_None ? &self->graph : NULL)));
}

static PyObject *graph_launch(GraphObject *self, FASTCALL_PARAMETERS) {
    static const ParameterSpec parameters = {"launch", 0, {"stream"}};
    PyObject *value;
    if (match_arguments(&parameters, args, nargs, kwnames, &value) < 0) return NULL;
    if (!self->graph)
        return PyErr_Format(PyExc_RuntimeError,
                            "a graph can be launched only after its `with` block has exited without an exception");
    ConsumerStream consumer;
    int result = consumer_open(&consumer, value, self->device);
    if (result == 0) result = consumer_add_deferred_producers(&consumer, &self->producers);
    if (result == 0) result = WITHOUT_GIL(kl_graph_launch(consumer.stream, self->graph));
    return result_to_none(consumer_close(&consumer, result));
}

static PyMethodDef graph_methods[] = {
    {"__enter__", (PyCFunction)graph_enter, METH_NOARGS, "Begins to record what this thread queues."},
    {"__exit__", (PyCFunction)graph_exit, METH_VARARGS, "Ends the recording, which an exception discards."},
    {"launch", FASTCALL(graph_launch), "launch($self, /, stream=0)\n--\n\nQueues all of the recorded work, in order."},
    {NULL},
};

static PyTypeObject graph_type = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "kernlet.cuda.graph",
    .tp_doc = "graph()\n--\n\n"
              "Records the launches, ufunc calls and device copies of a `with` block, without running them.\n\n"
              "launch() replays them with the same arrays and scalars. The graph keeps those arrays alive.",
    .tp_basicsize = sizeof(GraphObject),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_dealloc = (destructor)graph_dealloc,
    .tp_methods = graph_methods,
};

int add_graphs(PyObject *module) {
    graph_type.tp_new = PyBaseObject_Type.tp_new;
    return PyModule_AddType(module, &graph_type);
}
