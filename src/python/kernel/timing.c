#include "python/kernel/timing.h"

#include "jit/trials.h"
#include "python/runtime/gil.h"
#include "python/runtime/stream.h"
#include "system/threads.h"

#include <math.h>

enum { MIN_SAMPLES = 3, MAX_SAMPLES = 1000 };

typedef struct TimingSession {
    PyObject *function;
    kl_stream *stream;
    kl_array flush_buffer;
    TimingEvents events[MAX_SAMPLES];
} TimingSession;

static kl_status create_flush_buffer(TimingSession *session) {
    enum { L2_CACHE_SIZE_ATTRIBUTE = 38, CACHE_MULTIPLE = 4, MIN_BUFFER_SIZE = 16 << 20 };
    int cache_size;
    TRY(kl_device_attribute(kl_stream_device(session->stream), L2_CACHE_SIZE_ATTRIBUTE, &cache_size));
    int64_t word_count = Py_MAX((int64_t)CACHE_MULTIPLE * cache_size, MIN_BUFFER_SIZE) / (int64_t)sizeof(uint32_t);
    return kl_array_create(session->stream, KL_MEMORY_DEVICE, sizeof(uint32_t), 1, &word_count, &session->flush_buffer);
}

/* The fill also keeps the device busy while the host queues the launch, so the events do not time the host. */
static kl_status begin_sample(TimingSession *session, TimingEvents events) {
    for (int i = 0; i < 2; i++)
        if (!events[i]) TRY(kl_event_create(kl_stream_device(session->stream), true, &events[i]));
    TRY(kl_fill(session->stream, &session->flush_buffer, &(uint32_t){0}));
    return kl_event_record(events[0], session->stream);
}

static int call_function(const TimingSession *session) {
    PyObject *result = PyObject_CallNoArgs(session->function);
    Py_XDECREF(result);
    return result ? PyErr_CheckSignals() : -1;
}

static double get_milliseconds_since(int64_t start_time) {
    return (double)(get_monotonic_time() - start_time) / MILLISECONDS;
}

/* The first call may compile, so it does not count towards `timeout`. The tuners need the device to become idle. */
static int warm_up(const TimingSession *session, double timeout) {
    int64_t start_time = 0;
    take_tuning_activity();
    for (int call_count = 1;; call_count++) {
        if (call_function(session) < 0 || WITHOUT_GIL(kl_stream_synchronize(session->stream)) < 0) return -1;
        if (call_count == 1) start_time = get_monotonic_time();
        if (!take_tuning_activity() || get_milliseconds_since(start_time) >= timeout) return 0;
    }
}

static int take_samples(TimingSession *session, int count) {
    for (int i = 0; i < count; i++)
        if (WITHOUT_GIL(begin_sample(session, session->events[i])) < 0 || call_function(session) < 0 ||
            WITHOUT_GIL(kl_event_record(session->events[i][1], session->stream)) < 0)
            return -1;
    return WITHOUT_GIL(kl_stream_synchronize(session->stream));
}

static int compare_floats(const void *a, const void *b) {
    return (*(const float *)a > *(const float *)b) - (*(const float *)a < *(const float *)b);
}

static kl_status compute_median(TimingSession *session, int count, float *out_milliseconds) {
    float samples[MAX_SAMPLES];
    for (int i = 0; i < count; i++) TRY(kl_event_elapsed(session->events[i][0], session->events[i][1], &samples[i]));
    qsort(samples, (size_t)count, sizeof *samples, compare_floats);
    *out_milliseconds = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    return NULL;
}

static PyObject *run_session(TimingSession *session, double duration, double tuning_timeout) {
    if (warm_up(session, tuning_timeout) < 0 || WITHOUT_GIL(create_flush_buffer(session)) < 0) return NULL;
    int64_t start_time = get_monotonic_time();
    if (take_samples(session, 1) < 0) return NULL;
    int count = (int)fmin(fmax(duration / get_milliseconds_since(start_time), MIN_SAMPLES), MAX_SAMPLES);
    float milliseconds = 0;
    if (take_samples(session, count) < 0 || WITHOUT_GIL(compute_median(session, count, &milliseconds)) < 0) return NULL;
    return PyFloat_FromDouble(milliseconds);
}

static PyObject *time_launch(PyObject *Py_UNUSED(module), PyObject *args, PyObject *keywords) {
    static char *names[] = {"function", "stream", "duration", "tuning_timeout", NULL};
    TimingSession session = {0};
    PyObject *stream = NULL;
    double duration = 100, tuning_timeout = 10000;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O|O$dd:time_launch", names, &session.function, &stream, &duration,
                                     &tuning_timeout))
        return NULL;
    if (!PyCallable_Check(session.function))
        return PyErr_Format(PyExc_TypeError, "function must be callable, such as `lambda: kernel[1, 32](x)`, got %R",
                            session.function);
    if (!(duration >= 0 && tuning_timeout >= 0))
        return PyErr_Format(PyExc_ValueError, "duration and tuning_timeout must be at least 0 milliseconds");
    if (kl_graph_is_recording()) return PyErr_Format(PyExc_RuntimeError, "time_launch() cannot be recorded in a graph");
    if (!(session.stream = resolve_stream(stream))) return NULL;
    PyObject *result = run_session(&session, duration, tuning_timeout);
    release_timing_events(session.events, MAX_SAMPLES);
    kl_memory_release(session.flush_buffer.memory);
    kl_stream_release(session.stream);
    return result;
}

PyMethodDef timing_functions[] = {
    {"time_launch", (PyCFunction)(void (*)(void))time_launch, METH_VARARGS | METH_KEYWORDS,
     "time_launch(function, stream=0, *, duration=100, tuning_timeout=10000)\n--\n\n"
     "The median time in milliseconds that the device takes for the work that `function()` queues on `stream`. It "
     "calls `function` until tuning has finished or `tuning_timeout` ms have passed, and then for about `duration` ms, "
     "each time with a flushed L2 cache."},
    {NULL},
};
