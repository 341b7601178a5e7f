/* The two entry points of an NVTX tool, and the forms in which libraries make their calls. */
#define _GNU_SOURCE
#include "listener.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define NARROW(text) (&(Attributes){.message_type = MESSAGE_NARROW, .message = text})
#define WIDE(text) (&(Attributes){.message_type = MESSAGE_WIDE, .message = text})
#define NARROWED(text) narrowed(text, (char[LONGEST_TEXT + 8]){0})

void mark_ex(const Attributes *attributes) { mark(NULL, attributes); }
static void mark_a(const char *text) { mark(NULL, NARROW(text)); }
static void mark_w(const wchar_t *text) { mark(NULL, WIDE(text)); }
static uint64_t start_ex(const Attributes *attributes) { return start(NULL, attributes); }
static uint64_t start_a(const char *text) { return start(NULL, NARROW(text)); }
static uint64_t start_w(const wchar_t *text) { return start(NULL, WIDE(text)); }
static int push_ex(const Attributes *attributes) { return push(NULL, attributes); }
static int push_a(const char *text) { return push(NULL, NARROW(text)); }
static int push_w(const wchar_t *text) { return push(NULL, WIDE(text)); }
static int pop_plain(void) { return pop(NULL); }
static void name_category_a(uint32_t category, const char *name) { name_category(NULL, category, name); }
static void name_category_w(uint32_t category, const wchar_t *name) { name_category(NULL, category, NARROWED(name)); }

/* Some libraries pass pthread_self() for the id. */
static void name_thread_a(uint32_t id, const char *name)
{
    name_thread(id == (uint32_t)(uintptr_t)pthread_self() ? (uint32_t)syscall(SYS_gettid) : id, name, true);
}

static void name_thread_w(uint32_t id, const wchar_t *name) { name_thread_a(id, NARROWED(name)); }

static void domain_end(const Text *domain, uint64_t id)
{
    (void)domain;
    end(id);
}

static void domain_name_category_w(const Text *domain, uint32_t category, const wchar_t *name)
{
    name_category(domain, category, NARROWED(name));
}

static const Text *register_a(const Text *domain, const char *text)
{
    (void)domain;
    return text_of(text);
}

static const Text *register_w(const Text *domain, const wchar_t *text) { return register_a(domain, NARROWED(text)); }
static const Text *create_w(const wchar_t *name) { return text_of(NARROWED(name)); }

/* Structured payloads are not read. These calls are still followed, since they pair with the plain ones. Their further
 * arguments are ignored, which the calling conventions allow. */
static const Attributes STRUCTURED_ONLY = {.payload_type = -1};
static void mark_structured(const Text *domain) { mark(domain, &STRUCTURED_ONLY); }
static int push_structured(const Text *domain) { return push(domain, &STRUCTURED_ONLY); }
static uint64_t start_structured(const Text *domain) { return start(domain, &STRUCTURED_ONLY); }

static const Slot CORE[] = {
    [MARK_EX] = (Slot)mark_ex,
    [MARK_A] = (Slot)mark_a,
    [MARK_W] = (Slot)mark_w,
    [START_EX] = (Slot)start_ex,
    [START_A] = (Slot)start_a,
    [START_W] = (Slot)start_w,
    [END] = (Slot)end,
    [PUSH_EX] = (Slot)push_ex,
    [PUSH_A] = (Slot)push_a,
    [PUSH_W] = (Slot)push_w,
    [POP] = (Slot)pop_plain,
    [NAME_CATEGORY_A] = (Slot)name_category_a,
    [NAME_CATEGORY_W] = (Slot)name_category_w,
    [NAME_THREAD_A] = (Slot)name_thread_a,
    [NAME_THREAD_W] = (Slot)name_thread_w,
};

static const Slot DOMAINS[] = {
    [DOMAIN_MARK] = (Slot)mark,
    [DOMAIN_START] = (Slot)start,
    [DOMAIN_END] = (Slot)domain_end,
    [DOMAIN_PUSH] = (Slot)push,
    [DOMAIN_POP] = (Slot)pop,
    [DOMAIN_NAME_CATEGORY_A] = (Slot)name_category,
    [DOMAIN_NAME_CATEGORY_W] = (Slot)domain_name_category_w,
    [DOMAIN_REGISTER_A] = (Slot)register_a,
    [DOMAIN_REGISTER_W] = (Slot)register_w,
    [DOMAIN_CREATE_A] = (Slot)text_of,
    [DOMAIN_CREATE_W] = (Slot)create_w,
};

static const Slot PAYLOADS[] = {
    [PAYLOAD_MARK] = (Slot)mark_structured,   [PAYLOAD_PUSH] = (Slot)push_structured, [PAYLOAD_POP] = (Slot)pop,
    [PAYLOAD_START] = (Slot)start_structured, [PAYLOAD_END] = (Slot)domain_end,
};

/* NVTX itself turns the slots that are left alone into calls that do nothing. */
static bool fill(const Callbacks *callbacks, int module, const Slot *ours, size_t our_count)
{
    Slot **slots = NULL;
    unsigned count = 0;
    if (!callbacks->get_slots(module, &slots, &count) || !slots) return false;
    for (size_t i = 0; i < our_count && i < count; i++)
        if (ours[i] && slots[i]) *slots[i] = ours[i];
    return true;
}

EXPORTED int InitializeInjectionNvtx2(const void *(*get_export)(uint32_t))
{
    const Callbacks *callbacks = get_export(EXPORT_CALLBACKS);
    if (!callbacks || !initialize() || !fill(callbacks, MODULE_CORE, CORE, COUNT(CORE))) return 0;
    fill(callbacks, MODULE_DOMAINS, DOMAINS, COUNT(DOMAINS));
    return 1;
}

EXPORTED int InitializeInjectionNvtxExtension(const Extension *extension)
{
    if (!initialize()) return 0;
    if (extension->id != PAYLOAD_EXTENSION || extension->layout != PAYLOAD_EXTENSION_LAYOUT) return 1;
    for (size_t i = 0; extension->segment_count && i < COUNT(PAYLOADS) && i < extension->segments->count; i++)
        if (PAYLOADS[i]) extension->segments->slots[i] = PAYLOADS[i];
    return 1;
}
