// Calls a handler as XLA would on a GPU. It is compiled with jaxlib's own header, and checks ours against that.
#include <cstddef>
#include <string>
#include <vector>

#include "xla/ffi/api/c_api.h"
#include "xla_ffi.h"

#define SAME(Ours, ours, Theirs, theirs)                                       \
    static_assert(offsetof(Ours, ours) == offsetof(XLA_FFI_##Theirs, theirs)); \
    static_assert(sizeof(Ours::ours) == sizeof(XLA_FFI_##Theirs::theirs))

static_assert(XLA_MAJOR == XLA_FFI_API_MAJOR);
static_assert(int(XLA_METADATA_EXTENSION) == XLA_FFI_Extension_Metadata);
static_assert(int(XLA_STRING_ATTRIBUTE) == XLA_FFI_AttrType_STRING);
static_assert(int(XLA_MAY_BE_CAPTURED) == XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE);
static_assert(int(XLA_FAILED_PRECONDITION) == XLA_FFI_Error_Code_FAILED_PRECONDITION);
static_assert(int(XLA_INTERNAL) == XLA_FFI_Error_Code_INTERNAL);
SAME(XlaExtension, type, Extension_Base, type);
SAME(XlaVersion, major, Api_Version, major_version);
SAME(XlaVersion, minor, Api_Version, minor_version);
SAME(XlaMetadata, version, Metadata, api_version);
SAME(XlaMetadata, traits, Metadata, traits);
SAME(XlaMetadataExtension, metadata, Metadata_Extension, metadata);
SAME(XlaBuffer, data, Buffer, data);
SAME(XlaBuffer, rank, Buffer, rank);
SAME(XlaBuffer, dims, Buffer, dims);
SAME(XlaBuffers, buffers, Args, args);
SAME(XlaBuffers, buffers, Rets, rets);
SAME(XlaBytes, size, ByteSpan, len);
SAME(XlaAttributes, types, Attrs, types);
SAME(XlaAttributes, values, Attrs, attrs);
SAME(XlaErrorRequest, message, Error_Create_Args, message);
SAME(XlaErrorRequest, code, Error_Create_Args, errc);
SAME(XlaStreamRequest, stream, Stream_Get_Args, stream);
SAME(XlaDeviceRequest, ordinal, DeviceOrdinal_Get_Args, device_ordinal);
SAME(XlaApi, version, Api, api_version);
SAME(XlaApi, create_error, Api, XLA_FFI_Error_Create);
SAME(XlaApi, get_stream, Api, XLA_FFI_Stream_Get);
SAME(XlaApi, get_device, Api, XLA_FFI_DeviceOrdinal_Get);
SAME(XlaCallFrame, api, CallFrame, api);
SAME(XlaCallFrame, context, CallFrame, ctx);
SAME(XlaCallFrame, operands, CallFrame, args);
SAME(XlaCallFrame, results, CallFrame, rets);
SAME(XlaCallFrame, attributes, CallFrame, attrs);

struct XLA_FFI_ExecutionContext {
    void* stream;
    int device;
};

struct XLA_FFI_Error {
    std::string message;
};

// Gives the handler's error, or null. The last buffer is the result.
extern "C" const char* call(XLA_FFI_Handler* handler, int major, void* stream, int device, const char* plan,
                            size_t plan_bytes, void** pointers, int count, int64_t* sizes) {
    static XLA_FFI_Error error;
    XLA_FFI_Api api{XLA_FFI_Api_STRUCT_SIZE, nullptr, {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, major, 3}};
    api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) { return &(error = {args->message}); };
    api.XLA_FFI_Stream_Get = [](XLA_FFI_Stream_Get_Args* args) -> XLA_FFI_Error* {
        return args->stream = args->ctx->stream, nullptr;
    };
    api.XLA_FFI_DeviceOrdinal_Get = [](XLA_FFI_DeviceOrdinal_Get_Args* args) -> XLA_FFI_Error* {
        return args->device_ordinal = args->ctx->device, nullptr;
    };

    std::vector<XLA_FFI_Buffer> buffers(count);
    std::vector<void*> places;
    for (int k = 0; k < count; ++k) {
        buffers[k] = {XLA_FFI_Buffer_STRUCT_SIZE, nullptr, XLA_FFI_DataType_F32, pointers[k], 1, &sizes[k]};
        places.push_back(&buffers[k]);
    }
    std::vector<XLA_FFI_ArgType> operand_types(count, XLA_FFI_ArgType_BUFFER);
    XLA_FFI_RetType result_type = XLA_FFI_RetType_BUFFER;
    XLA_FFI_AttrType attribute_type = XLA_FFI_AttrType_STRING;
    XLA_FFI_ByteSpan name{"plan", 4}, text{plan, plan_bytes}, *names = &name;
    void* attribute = &text;
    XLA_FFI_ExecutionContext context{stream, device};
    XLA_FFI_CallFrame frame{
        XLA_FFI_CallFrame_STRUCT_SIZE,
        nullptr,
        &api,
        &context,
        XLA_FFI_ExecutionStage_EXECUTE,
        {XLA_FFI_Args_STRUCT_SIZE, nullptr, count - 1, operand_types.data(), places.data()},
        {XLA_FFI_Rets_STRUCT_SIZE, nullptr, 1, &result_type, &places.back()},
        {XLA_FFI_Attrs_STRUCT_SIZE, nullptr, 1, &attribute_type, &names, &attribute},
    };
    return handler(&frame) ? error.message.c_str() : nullptr;
}
