// The part of XLA's foreign function interface that our handler uses, so that building needs no JAX.
// It is version 0.3 of xla/ffi/api/c_api.h, in which a struct grows only at its end. A test compares the two.
#pragma once
#include <cstddef>
#include <cstdint>

enum { XLA_MAJOR = 0, XLA_OLDEST_MINOR = 1, XLA_MINOR = 3 };
enum { XLA_METADATA_EXTENSION = 1, XLA_STRING_ATTRIBUTE = 4, XLA_MAY_BE_CAPTURED = 1 };
enum { XLA_FAILED_PRECONDITION = 9, XLA_INTERNAL = 13 };

struct XlaError;

struct XlaExtension {
    size_t struct_size;
    int type;
    XlaExtension* next;
};

// How every other struct begins.
struct XlaHeader {
    size_t struct_size;
    XlaExtension* extension;
};

struct XlaVersion {
    XlaHeader header;
    int major, minor;
};

struct XlaMetadata {
    size_t struct_size;
    XlaVersion version;
    uint32_t traits;
};

struct XlaMetadataExtension {
    XlaExtension base;
    XlaMetadata* metadata;
};

struct XlaBuffer {
    XlaHeader header;
    int dtype;
    void* data;
    int64_t rank;
    int64_t* dims;
};

// A call's operands, or its results.
struct XlaBuffers {
    XlaHeader header;
    int64_t size;
    int* types;
    XlaBuffer** buffers;
};

struct XlaBytes {
    const char* data;
    size_t size;
};

struct XlaAttributes {
    XlaHeader header;
    int64_t size;
    int* types;
    XlaBytes** names;
    void** values;
};

struct XlaErrorRequest {
    XlaHeader header;
    const char* message;
    int code;
};

struct XlaStreamRequest {
    XlaHeader header;
    void* context;
    void* stream;
};

struct XlaDeviceRequest {
    XlaHeader header;
    void* context;
    int32_t ordinal;
};

struct XlaApi {
    XlaHeader header;
    XlaVersion version;
    const void* internal;
    XlaError* (*create_error)(XlaErrorRequest*);
    void* before_stream[3];
    XlaError* (*get_stream)(XlaStreamRequest*);
    void* before_device[12];
    XlaError* (*get_device)(XlaDeviceRequest*);
};

struct XlaCallFrame {
    XlaHeader header;
    const XlaApi* api;
    void* context;
    int stage;
    XlaBuffers operands, results;
    XlaAttributes attributes;
};
