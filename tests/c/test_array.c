/* Layouts, views and DLPack. */
#include "runtime/interop/dlpack.h"
#include "support.h"

static char storage[1 << 16];

static kl_array make_dense_array(int ndim, const int64_t *shape, kl_order order) {
    kl_array array;
    CHECK_OK(kl_array_init(4, ndim, shape, order, &array));
    array.data = storage;
    return array;
}

/* The address of item `n` in `order`, computed from the definition. */
static char *get_item_address(const kl_array *array, int64_t n, kl_order order) {
    char *address = array->data;
    for (int rank = 0; rank < array->ndim; rank++) {
        int axis = order == KL_ORDER_C ? array->ndim - 1 - rank : rank;
        address += n % array->shape[axis] * array->strides[axis];
        n /= array->shape[axis];
    }
    return address;
}

static void test_views(void) {
    kl_array array = make_dense_array(3, (int64_t[]){4, 5, 6}, KL_ORDER_C);
    CHECK(array.strides[0] == 120 && kl_array_is_contiguous(&array, KL_ORDER_C));
    CHECK_OK(kl_array_slice(&array, 2, 5, 3, -2));
    CHECK_OK(kl_array_index(&array, 0, 1));
    CHECK_OK(kl_array_transpose(&array, NULL));
    CHECK(array.ndim == 2 && array.shape[0] == 3 && array.shape[1] == 5 && array.data == storage + 140);
    CHECK(array.strides[0] == -8 && array.strides[1] == 24 && !kl_array_is_contiguous(&array, KL_ORDER_FORTRAN));
    int64_t low, high;
    CHECK_OK(kl_array_extent(&array, &low, &high));
    CHECK(low == -16 && high == 100);
    CHECK_OK(kl_array_broadcast(&array, 3, (int64_t[]){7, 3, 5}));
    CHECK(array.strides[0] == 0 && array.strides[1] == -8 && kl_array_count(&array) == 105);
}

static void test_invalid_arguments_are_rejected(void) {
    kl_array array = make_dense_array(2, (int64_t[]){4, 5}, KL_ORDER_C), other;
    int64_t low, high;
    CHECK_FAILS(kl_array_slice(&array, 0, 2, 3, 1), KL_INVALID_ARGUMENT, "index 4 is out of bounds for axis 0");
    CHECK_FAILS(kl_array_slice(&array, 0, 2, 3, INT64_MAX), KL_INVALID_ARGUMENT, "a slice cannot");
    CHECK_FAILS(kl_array_index(&array, 2, 0), KL_INVALID_ARGUMENT, "axis 2");
    CHECK_FAILS(kl_array_transpose(&array, (int[]){1, 1}), KL_INVALID_ARGUMENT, "repeated");
    CHECK_FAILS(kl_array_reshape(&array, 1, (int64_t[]){21}, KL_ORDER_C), KL_INVALID_ARGUMENT, "size 20");
    CHECK_FAILS(kl_array_broadcast(&array, 2, (int64_t[]){4, 6}), KL_INVALID_ARGUMENT, "from size 5 to 6");
    CHECK_FAILS(kl_array_init(8, 2, (int64_t[]){1LL << 31, 1LL << 31}, KL_ORDER_C, &other), KL_INVALID_ARGUMENT,
                "too big");
    CHECK_FAILS(kl_array_init(8, 1, (int64_t[]){-1}, KL_ORDER_C, &other), KL_INVALID_ARGUMENT, "negative");
    CHECK_FAILS(kl_array_init(8, 33, array.shape, KL_ORDER_C, &other), KL_INVALID_ARGUMENT, "at most 32");
    array.strides[0] = INT64_MAX / 2;
    CHECK_FAILS(kl_array_extent(&array, &low, &high), KL_INVALID_ARGUMENT, "too big");
}

static bool has_same_items(const kl_array *a, const kl_array *b, kl_order order) {
    for (int64_t n = 0; n < kl_array_count(a); n++)
        if (get_item_address(a, n, order) != get_item_address(b, n, order)) return false;
    return true;
}

/* A view exists exactly when the strides taken from the first step along each new axis address every item. */
static void test_reshape_against_the_definition(void) {
    uint64_t seed = 1;
    int view_count = 0, iteration_count = 5000;
    for (int iteration = 0; iteration < iteration_count; iteration++) {
        kl_order order = (kl_order)get_random_below(&seed, 2);
        kl_array array = make_dense_array(3, (int64_t[]){4, 6, 4}, (kl_order)get_random_below(&seed, 2));
        for (int axis = 0; axis < 3; axis++) {
            int64_t size = array.shape[axis], choice = (int64_t)get_random_below(&seed, 6);
            if (choice == 0) CHECK_OK(kl_array_slice(&array, axis, 0, size / 2, 2));
            if (choice == 1) CHECK_OK(kl_array_slice(&array, axis, size - 1, size, -1));
            if (choice == 2) CHECK_OK(kl_array_slice(&array, axis, 1, 1 + (int64_t)get_random_below(&seed, 3), 1));
        }
        kl_array candidate = array;
        candidate.ndim = 1 + (int)get_random_below(&seed, 4);
        for (int64_t rank = 0, step = 1, remaining_count = kl_array_count(&array); rank < candidate.ndim; rank++) {
            int64_t size = rank == candidate.ndim - 1 ? remaining_count
                                                      : 1 + (int64_t)get_random_below(&seed, (uint64_t)remaining_count);
            while (remaining_count % size) size--;
            int axis = (int)(order == KL_ORDER_C ? candidate.ndim - 1 - rank : rank);
            candidate.shape[axis] = size;
            candidate.strides[axis] = get_item_address(&array, step, order) - (char *)array.data;
            step *= size;
            remaining_count /= size;
        }
        kl_array view = array;
        if (has_same_items(&array, &candidate, order)) {
            CHECK_OK(kl_array_reshape(&view, candidate.ndim, candidate.shape, order));
            CHECK(has_same_items(&array, &view, order));
            view_count++;
        } else {
            CHECK_FAILS(kl_array_reshape(&view, candidate.ndim, candidate.shape, order), KL_UNSUPPORTED,
                        "without a copy");
        }
    }
    CHECK(view_count > iteration_count / 10 && view_count < iteration_count * 9 / 10);
}

static void test_dlpack_round_trip(void) {
    kl_array array, imported;
    CHECK_OK(kl_array_create(default_stream, KL_MEMORY_DEVICE, 4, 2, (int64_t[]){3, 8}, &array));
    CHECK_OK(kl_array_slice(&array, 1, 7, 4, -2));
    DLManagedTensorVersioned *tensor;
    kl_item_type type = {kDLFloat, 32, 1};
    CHECK_FAILS(kl_array_to_dlpack(&array, (kl_item_type){kDLFloat, 64, 1}, false, NULL, &tensor), KL_INVALID_ARGUMENT,
                "4 bytes");
    CHECK_OK(kl_array_to_dlpack(&array, type, true, NULL, &tensor));
    kl_memory_release(array.memory);
    CHECK(tensor->dl_tensor.strides[0] == 8 && tensor->dl_tensor.strides[1] == -2);
    CHECK(tensor->dl_tensor.device.device_type == (is_on_gpu() ? kDLCUDA : kDLCPU));

    bool read_only;
    tensor->version.major++;
    CHECK_FAILS(kl_array_from_dlpack(tensor, &imported, &type, &read_only), KL_UNSUPPORTED, "DLPack 2");
    tensor->version.major--;
    CHECK_OK(kl_array_from_dlpack(tensor, &imported, &type, &read_only));
    CHECK(read_only && type.bits == 32 && imported.data == array.data && imported.strides[1] == -8);
    CHECK(kl_pool_describe(device).used_size > 0);
    kl_memory_release(imported.memory);
    CHECK(kl_pool_describe(device).used_size == 0);
}

int main(void) {
    RUN(test_views);
    RUN(test_invalid_arguments_are_rejected);
    RUN(test_reshape_against_the_definition);
    open_device();
    RUN(test_dlpack_round_trip);
}
