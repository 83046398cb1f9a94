/* Compiles only if xla_abi.h agrees with the header in jaxlib. */
#include "python/frameworks/xla_abi.h"

#include <xla/ffi/api/c_api.h>

#define CHECK_VALUE(actual, expected) _Static_assert((long)(actual) == (long)(expected), #actual)
#define CHECK_MEMBER(Type, member, XlaType, xla_member) \
    CHECK_VALUE(offsetof(Type, member), offsetof(XlaType, xla_member)); \
    CHECK_VALUE(sizeof((Type *)0)->member, sizeof((XlaType *)0)->xla_member)

_Static_assert(XLA_API_MAJOR == XLA_FFI_API_MAJOR && XLA_API_MINOR <= XLA_FFI_API_MINOR, "XLA_API_MINOR");
CHECK_VALUE(XLA_EXTENSION_METADATA, XLA_FFI_Extension_Metadata);
CHECK_VALUE(XLA_ATTRIBUTE_SCALAR, XLA_FFI_AttrType_SCALAR);
CHECK_VALUE(XLA_TYPE_INT64, XLA_FFI_DataType_S64);
CHECK_VALUE(XLA_ERROR_UNKNOWN, XLA_FFI_Error_Code_UNKNOWN);
CHECK_VALUE(XLA_ERROR_INVALID_ARGUMENT, XLA_FFI_Error_Code_INVALID_ARGUMENT);
CHECK_VALUE(XLA_ERROR_RESOURCE_EXHAUSTED, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);

/* The handler fills these in, so they must be complete. */
CHECK_VALUE(sizeof(XlaVersion), sizeof(XLA_FFI_Api_Version));
CHECK_VALUE(sizeof(XlaErrorRequest), sizeof(XLA_FFI_Error_Create_Args));
CHECK_VALUE(sizeof(XlaStreamRequest), sizeof(XLA_FFI_Stream_Get_Args));
CHECK_VALUE(sizeof(XlaOrdinalRequest), sizeof(XLA_FFI_DeviceOrdinal_Get_Args));

CHECK_MEMBER(XlaVersion, major, XLA_FFI_Api_Version, major_version);
CHECK_MEMBER(XlaVersion, minor, XLA_FFI_Api_Version, minor_version);
CHECK_MEMBER(XlaMetadata, version, XLA_FFI_Metadata, api_version);
CHECK_MEMBER(XlaMetadata, traits, XLA_FFI_Metadata, traits);
CHECK_MEMBER(XlaExtension, type, XLA_FFI_Metadata_Extension, extension_base.type);
CHECK_MEMBER(XlaExtension, metadata, XLA_FFI_Metadata_Extension, metadata);
CHECK_MEMBER(XlaErrorRequest, message, XLA_FFI_Error_Create_Args, message);
CHECK_MEMBER(XlaErrorRequest, code, XLA_FFI_Error_Create_Args, errc);
CHECK_MEMBER(XlaStreamRequest, context, XLA_FFI_Stream_Get_Args, ctx);
CHECK_MEMBER(XlaStreamRequest, out_stream, XLA_FFI_Stream_Get_Args, stream);
CHECK_MEMBER(XlaOrdinalRequest, context, XLA_FFI_DeviceOrdinal_Get_Args, ctx);
CHECK_MEMBER(XlaOrdinalRequest, out_ordinal, XLA_FFI_DeviceOrdinal_Get_Args, device_ordinal);
CHECK_MEMBER(XlaApi, create_error, XLA_FFI_Api, XLA_FFI_Error_Create);
CHECK_MEMBER(XlaApi, get_stream, XLA_FFI_Api, XLA_FFI_Stream_Get);
CHECK_MEMBER(XlaApi, get_device_ordinal, XLA_FFI_Api, XLA_FFI_DeviceOrdinal_Get);
CHECK_MEMBER(XlaBuffer, data, XLA_FFI_Buffer, data);
CHECK_MEMBER(XlaBuffer, ndim, XLA_FFI_Buffer, rank);
CHECK_MEMBER(XlaBuffer, shape, XLA_FFI_Buffer, dims);
CHECK_MEMBER(XlaScalar, type, XLA_FFI_Scalar, dtype);
CHECK_MEMBER(XlaScalar, value, XLA_FFI_Scalar, value);
CHECK_MEMBER(XlaCallFrame, header.extension, XLA_FFI_CallFrame, extension_start);
CHECK_MEMBER(XlaCallFrame, api, XLA_FFI_CallFrame, api);
CHECK_MEMBER(XlaCallFrame, context, XLA_FFI_CallFrame, ctx);
CHECK_MEMBER(XlaCallFrame, operands.count, XLA_FFI_CallFrame, args.size);
CHECK_MEMBER(XlaCallFrame, operands.items, XLA_FFI_CallFrame, args.args);
CHECK_MEMBER(XlaCallFrame, results.count, XLA_FFI_CallFrame, rets.size);
CHECK_MEMBER(XlaCallFrame, results.items, XLA_FFI_CallFrame, rets.rets);
CHECK_MEMBER(XlaCallFrame, attributes.count, XLA_FFI_CallFrame, attrs.size);
CHECK_MEMBER(XlaCallFrame, attributes.kinds, XLA_FFI_CallFrame, attrs.types);
CHECK_MEMBER(XlaCallFrame, attributes.items, XLA_FFI_CallFrame, attrs.attrs);
