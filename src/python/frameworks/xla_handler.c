#include "python/runtime/status.h"

#include "python/frameworks/xla_handler.h"

/* ---- The registry ---- */

typedef struct RegisteredPlan {
    _Atomic(struct RegisteredPlan *) next;
    int64_t key;
    const OperatorPlan *plan;
} RegisteredPlan;

enum { PLAN_BUCKET_COUNT = 256 };

static _Atomic(RegisteredPlan *) plan_buckets[PLAN_BUCKET_COUNT]; /* Each list grows only at its end. */

/* Returns the link that points to the entry for `key`, or else the last link of its bucket. */
static _Atomic(RegisteredPlan *) *find_plan_link(int64_t key) {
    _Atomic(RegisteredPlan *) *link = &plan_buckets[(uint64_t)key % PLAN_BUCKET_COUNT];
    for (RegisteredPlan *entry; (entry = *link) && entry->key != key;) link = &entry->next;
    return link;
}

kl_status register_xla_plan(const OperatorPlan *plan, int64_t *key) {
    RegisteredPlan *entry = malloc(sizeof *entry);
    if (!entry) return status_no_memory();
    *entry = (RegisteredPlan){.key = *key, .plan = plan};
    while (!atomic_compare_exchange_strong(find_plan_link(entry->key), &(RegisteredPlan *){NULL}, entry)) entry->key++;
    *key = entry->key;
    return NULL;
}

/* Returns NULL if the attributes are not the key of a registered plan. */
static const OperatorPlan *find_plan(const XlaAttributeList *attributes) {
    if (attributes->count != 1 || attributes->kinds[0] != XLA_ATTRIBUTE_SCALAR) return NULL;
    const XlaScalar *attribute = attributes->items[0];
    if (attribute->type != XLA_TYPE_INT64) return NULL;
    int64_t key = *(const int64_t *)attribute->value;
    const RegisteredPlan *entry = *find_plan_link(key);
    return entry && entry->key == key ? entry->plan : NULL;
}

/* ---- Batches ---- */

typedef struct BatchShape {
    int64_t ndim;
    const int64_t *extents;
} BatchShape;

static int64_t multiply_extents(const int64_t *extents, int64_t count) {
    int64_t product = 1;
    for (int64_t axis = 0; axis < count; axis++) product *= extents[axis];
    return product;
}

static bool buffer_matches(const XlaBuffer *buffer, const PlannedArray *array, BatchShape batch) {
    if (batch.ndim < 0 || buffer->ndim != batch.ndim + array->ndim) return false;
    for (int64_t axis = 0; axis < batch.ndim; axis++)
        if (buffer->shape[axis] != 1 && buffer->shape[axis] != batch.extents[axis]) return false;
    return multiply_extents(buffer->shape + batch.ndim, array->ndim) == array->element_count;
}

/* Returns false if the buffers of `frame` are not a batch of those that `plan` expects. */
static bool try_get_batch_shape(const XlaCallFrame *frame, const OperatorPlan *plan, BatchShape *out_batch) {
    if (frame->operands.count != plan->operand_count || frame->results.count != plan->result_count) return false;
    const XlaBuffer *const *operand = frame->operands.items, *const *result = frame->results.items;
    *out_batch = (BatchShape){0};
    EACH (array, plan->arrays) {
        if (!role_has_result(array.role)) continue;
        *out_batch = (BatchShape){(*result)->ndim - array.ndim, (*result)->shape};
        break;
    }
    EACH (array, plan->arrays) {
        if (role_has_operand(array.role) && !buffer_matches(*operand++, &array, *out_batch)) return false;
        if (role_has_result(array.role) && !buffer_matches(*result++, &array, *out_batch)) return false;
    }
    return true;
}

/* `batch_index` counts the items of `batch` in C order. */
static void *get_item_address(const XlaBuffer *buffer, const PlannedArray *array, BatchShape batch,
                              int64_t batch_index) {
    size_t offset = 0, stride = array->size;
    for (int64_t axis = batch.ndim - 1; axis >= 0; batch_index /= batch.extents[axis--]) {
        if (buffer->shape[axis] > 1) offset += stride * (size_t)(batch_index % batch.extents[axis]);
        stride *= (size_t)buffer->shape[axis];
    }
    return offset ? (char *)buffer->data + offset : buffer->data;
}

static kl_status queue_batch(PlanExecution *execution, const XlaCallFrame *frame, BatchShape batch) {
    const OperatorPlan *plan = execution->plan;
    void *operands[plan->operand_count + 1], *results[plan->result_count + 1];
    int64_t batch_size = multiply_extents(batch.extents, batch.ndim);
    for (int64_t batch_index = 0; batch_index < batch_size; batch_index++) {
        int operand_index = 0, result_index = 0;
        EACH (array, plan->arrays) {
            if (role_has_operand(array.role)) {
                operands[operand_index] =
                    get_item_address(frame->operands.items[operand_index], &array, batch, batch_index);
                operand_index++;
            }
            if (role_has_result(array.role)) {
                results[result_index] =
                    get_item_address(frame->results.items[result_index], &array, batch, batch_index);
                result_index++;
            }
        }
        TRY(plan_execution_queue(execution, operands, results));
    }
    return NULL;
}

/* ---- The handlers ---- */

static kl_status execute_call(const XlaCallFrame *frame, kl_device_kind kind, int ordinal, uintptr_t handle) {
    const OperatorPlan *plan = find_plan(&frame->attributes);
    BatchShape batch;
    if (!plan || !try_get_batch_shape(frame, plan, &batch))
        return status_new(KL_INVALID_ARGUMENT, "the computation calls a Kernlet operator that this process has not "
                                               "traced with these shapes and arguments");
    PlanExecution execution;
    kl_status status = plan_execution_begin(&execution, plan, kind, ordinal, handle);
    return plan_execution_finish(&execution, status ? status : queue_batch(&execution, frame, batch));
}

/* Frees `status`. XLA's errors have no class, so the message of a kernel's exception begins with the name of its. */
static XlaError *convert_to_xla_error(const XlaApi *api, kl_status status) {
    if (!status) return NULL;
    kl_code code = kl_status_code(status);
    kl_status named = code == KL_KERNEL_RAISED
                          ? status_new(code, "%s: %s", get_raised_class_name(status), kl_status_message(status))
                          : NULL;
    XlaErrorRequest request = {{sizeof request},
                               kl_status_message(named ? named : status),
                               code == KL_INVALID_ARGUMENT ? XLA_ERROR_INVALID_ARGUMENT
                               : code == KL_OUT_OF_MEMORY  ? XLA_ERROR_RESOURCE_EXHAUSTED
                                                           : XLA_ERROR_UNKNOWN};
    XlaError *error = api->create_error(&request);
    kl_status_free(named);
    kl_status_free(status);
    return error;
}

/* XLA calls a handler once when it is registered, for its metadata. With no traits, XLA keeps the call out of its own
 * CUDA graphs, so the handler may compile, tune and wait. */
static bool try_answer_metadata_query(const XlaCallFrame *frame) {
    const XlaExtension *extension = frame->header.extension;
    if (!extension || extension->type != XLA_EXTENSION_METADATA) return false;
    extension->metadata->version = (XlaVersion){{sizeof(XlaVersion)}, XLA_API_MAJOR, XLA_API_MINOR};
    extension->metadata->traits = 0;
    return true;
}

XlaError *handle_xla_cpu_call(XlaCallFrame *frame) {
    if (try_answer_metadata_query(frame)) return NULL;
    return convert_to_xla_error(frame->api, execute_call(frame, KL_CPU, 0, 0));
}

XlaError *handle_xla_gpu_call(XlaCallFrame *frame) {
    if (try_answer_metadata_query(frame)) return NULL;
    XlaStreamRequest stream = {{sizeof stream}, frame->context};
    XlaOrdinalRequest device = {{sizeof device}, frame->context};
    XlaError *error = frame->api->get_stream(&stream);
    if (!error) error = frame->api->get_device_ordinal(&device);
    if (error) return error;
    return convert_to_xla_error(frame->api,
                                execute_call(frame, KL_CUDA, device.out_ordinal, (uintptr_t)stream.out_stream));
}
