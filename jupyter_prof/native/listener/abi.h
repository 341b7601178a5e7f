/* What a tool needs of NVTX's binary interface. tests/nvtx/abi.c holds each item to NVIDIA's headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { COLOR_ARGB = 1 };
enum { MESSAGE_NONE, MESSAGE_NARROW, MESSAGE_WIDE, MESSAGE_REGISTERED };
enum { PAYLOAD_NONE, PAYLOAD_UINT64, PAYLOAD_INT64, PAYLOAD_DOUBLE, PAYLOAD_UINT32, PAYLOAD_INT32, PAYLOAD_FLOAT };

typedef struct {
    uint16_t version, size;
    uint32_t category;
    int32_t color_type;
    uint32_t color;
    int32_t payload_type, reserved;
    union {
        uint64_t uint64;
        int64_t int64;
        double float64;
        uint32_t uint32;
        int32_t int32;
        float float32;
    } payload;
    int32_t message_type;
    const void *message;
} Attributes;

enum { EXPORT_CALLBACKS = 1 };
enum { MODULE_CORE = 1, MODULE_DOMAINS = 5 };

/* The slots of MODULE_CORE. */
enum {
    MARK_EX = 1,
    MARK_A,
    MARK_W,
    START_EX,
    START_A,
    START_W,
    END,
    PUSH_EX,
    PUSH_A,
    PUSH_W,
    POP,
    NAME_CATEGORY_A,
    NAME_CATEGORY_W,
    NAME_THREAD_A,
    NAME_THREAD_W,
};

/* The slots of MODULE_DOMAINS. */
enum {
    DOMAIN_MARK = 1,
    DOMAIN_START,
    DOMAIN_END,
    DOMAIN_PUSH,
    DOMAIN_POP,
    DOMAIN_NAME_CATEGORY_A = 8,
    DOMAIN_NAME_CATEGORY_W,
    DOMAIN_REGISTER_A,
    DOMAIN_REGISTER_W,
    DOMAIN_CREATE_A,
    DOMAIN_CREATE_W,
};

typedef void (*Slot)(void);

typedef struct {
    size_t size;
    int (*get_slots)(int module, Slot ***slots, unsigned *count);
} Callbacks;

/* NVTX is all headers, so each library that uses it has its own state. This is how that begins. */
enum { STATE_STARTED = 2 };
typedef struct {
    unsigned state;
    Callbacks callbacks;
    struct {
        size_t size;
        uint32_t version, reserved;
        Slot set_version;
    } about;
    Slot mark_ex;
} Instance;

/* The extension for structured payloads, and its slots. */
enum { PAYLOAD_EXTENSION = 2, PAYLOAD_EXTENSION_LAYOUT = 0x0104 };
enum { PAYLOAD_MARK = 2, PAYLOAD_PUSH, PAYLOAD_POP, PAYLOAD_START, PAYLOAD_END };

typedef struct {
    size_t id, count;
    Slot *slots;
} Segment;

typedef struct {
    uint16_t version, size, id, layout;
    size_t segment_count;
    Segment *segments;
} Extension;
