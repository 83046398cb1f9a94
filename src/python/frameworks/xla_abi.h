/* The part of the binary interface of XLA's foreign function interface that the handler uses.
 *
 * A struct may end before XLA's does. tests/frameworks/xla_abi_check.c compares each member with jaxlib's header. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { XLA_API_MAJOR = 0, XLA_API_MINOR = 3 };
enum { XLA_EXTENSION_METADATA = 1, XLA_ATTRIBUTE_SCALAR = 3, XLA_TYPE_INT64 = 5 };
enum { XLA_ERROR_UNKNOWN = 2, XLA_ERROR_INVALID_ARGUMENT = 3, XLA_ERROR_RESOURCE_EXHAUSTED = 8 };

typedef struct XlaError XlaError;

typedef struct XlaHeader { /* Begins most structs. */
    size_t struct_size;
    struct XlaExtension *extension;
} XlaHeader;

typedef struct XlaVersion {
    XlaHeader header;
    int major, minor;
} XlaVersion;

typedef struct XlaMetadata {
    size_t struct_size;
    XlaVersion version;
    uint32_t traits;
} XlaMetadata;

typedef struct XlaExtension {
    size_t struct_size;
    int type;
    struct XlaExtension *next;
    XlaMetadata *metadata; /* Exists only if `type` is XLA_EXTENSION_METADATA. */
} XlaExtension;

typedef struct XlaErrorRequest {
    XlaHeader header;
    const char *message;
    int code;
} XlaErrorRequest;

typedef struct XlaStreamRequest {
    XlaHeader header;
    void *context;
    void *out_stream;
} XlaStreamRequest;

typedef struct XlaOrdinalRequest {
    XlaHeader header;
    void *context;
    int32_t out_ordinal;
} XlaOrdinalRequest;

typedef struct XlaApi {
    XlaHeader header;
    XlaVersion version;
    const void *internal_api;
    XlaError *(*create_error)(XlaErrorRequest *request);
    void (*unused_before_stream[3])(void);
    XlaError *(*get_stream)(XlaStreamRequest *request);
    void (*unused_before_ordinal[12])(void);
    XlaError *(*get_device_ordinal)(XlaOrdinalRequest *request);
} XlaApi;

typedef struct XlaBuffer {
    XlaHeader header;
    int type;
    void *data;
    int64_t ndim;
    const int64_t *shape;
} XlaBuffer;

typedef struct XlaBufferList {
    XlaHeader header;
    int64_t count;
    const int *kinds;
    const XlaBuffer *const *items;
} XlaBufferList;

typedef struct XlaScalar {
    int type;
    const void *value;
} XlaScalar;

typedef struct XlaAttributeList {
    XlaHeader header;
    int64_t count;
    const int *kinds;
    const void *names;
    const void *const *items;
} XlaAttributeList;

typedef struct XlaCallFrame {
    XlaHeader header;
    const XlaApi *api;
    void *context;
    int stage;
    XlaBufferList operands, results;
    XlaAttributeList attributes;
} XlaCallFrame;
