/* Libraries register their names once, whether or not a profile is running. So these are kept for good. */
#include "listener.h"

#define BUCKETS (1 << 16)
#define MOST_BYTES (32 << 20)

/* Of a category in its domain, or of a thread. */
typedef struct Name {
    const Text *owner, *text;
    uint32_t number;
    struct Name *next;
} Name;

const Text TOO_MANY = {{"(too many names)", 16, 0}, NULL};
static const Text THREADS; /* Its address owns the threads' names. */

/* The lock covers all that follows. */
Lock texts_lock;
static Text *texts[BUCKETS];
static Name *names[BUCKETS];
static _Alignas(16) char arena[MOST_BYTES]; /* Only its used pages take memory. */
static size_t used_bytes;

/* A long text is cut between two characters. */
View view_of(const char *bytes, size_t length)
{
    if (length > LONGEST_TEXT)
        for (length = LONGEST_TEXT; length > LONGEST_TEXT - 3 && (bytes[length] & 0xC0) == 0x80;) length--;
    uint64_t hash = length, word;
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word) {
        memcpy(&word, bytes + at, sizeof word);
        hash = (hash ^ word) * SCATTER;
        hash ^= hash >> 32;
    }
    for (word = 0; at < length; at++) word = word << 8 | (unsigned char)bytes[at];
    hash = (hash ^ word) * SCATTER;
    hash = (hash ^ hash >> 32) * SCATTER;
    return (View){bytes, (uint32_t)length, (uint32_t)(hash >> 32)};
}

/* As UTF-8, whatever the locale. What is no character stays invalid, for Python to say so. */
const char *narrowed(const wchar_t *wide, char buffer[LONGEST_TEXT + 8])
{
    static const unsigned char FIRST_BYTES[] = {0, 0xC0, 0xE0, 0xF0};
    char *at = buffer;
    for (; wide && *wide && at <= buffer + LONGEST_TEXT; wide++) {
        uint32_t point = (uint32_t)*wide > 0x10FFFF ? 0x110000 : (uint32_t)*wide;
        int more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        *at++ = (char)(FIRST_BYTES[more] | point >> 6 * more);
        while (more--) *at++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    }
    *at = 0;
    return buffer;
}

static void *allocate(size_t size)
{
    size += -size % 16;
    if (used_bytes + size > MOST_BYTES) return NULL;
    used_bytes += size;
    return arena + used_bytes - size;
}

const Text *text_of(const char *bytes)
{
    View view = bytes ? view_of(bytes, strnlen(bytes, LONGEST_TEXT + 1)) : view_of("", 0);
    lock(&texts_lock);
    Text **bucket = &texts[view.hash % BUCKETS], *text = *bucket;
    while (text && !views_are_equal(text->view, view)) text = text->next;
    if (!text && (text = allocate(sizeof *text + view.length + 1))) {
        view.bytes = memcpy(text + 1, view.bytes, view.length);
        *text = (Text){view, *bucket};
        *bucket = text;
    }
    unlock(&texts_lock);
    return text ? text : &TOO_MANY;
}

static Name **place_of(const Text *owner, uint32_t number)
{
    Name **place = &names[((uintptr_t)owner / 16 + number) % BUCKETS];
    while (*place && ((*place)->owner != owner || (*place)->number != number)) place = &(*place)->next;
    return place;
}

static void set_name(const Text *owner, uint32_t number, const char *bytes, bool replaces)
{
    const Text *text = text_of(bytes);
    lock(&texts_lock);
    Name **place = place_of(owner, number);
    if (*place && replaces) (*place)->text = text;
    else if (!*place && (*place = allocate(sizeof(Name)))) **place = (Name){owner, text, number, NULL};
    unlock(&texts_lock);
}

static const char *get_name(const Text *owner, uint32_t number)
{
    lock(&texts_lock);
    const Name *name = *place_of(owner, number);
    const char *bytes = name ? name->text->view.bytes : NULL;
    unlock(&texts_lock);
    return bytes;
}

void name_category(const Text *domain, uint32_t category, const char *name) { set_name(domain, category, name, true); }

void name_thread(uint32_t thread, const char *name, bool replaces) { set_name(&THREADS, thread, name, replaces); }

EXPORTED const char *listener_category_name(const Text *domain, uint32_t category)
{
    return get_name(domain, category);
}

EXPORTED const char *listener_thread_name(uint32_t thread) { return get_name(&THREADS, thread); }
