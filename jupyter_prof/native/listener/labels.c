/* Calls with the same name, domain, category and colour share a label. Finding one takes no lock. */
#define _GNU_SOURCE
#include "listener.h"

#include <math.h>
#include <stdlib.h>

/* The first two labels, for a range and for a mark, stand for all those for which there is no room. */
void labels_reset(void)
{
    for (uint32_t is_mark = 0; is_mark < 2; is_mark++)
        store->labels[store->label_count++] = (Label){.name = TOO_MANY.view, .is_mark = is_mark};
}

static inline bool has_traits(const Label *label, const Text *domain, uint32_t category, uint32_t color, bool is_mark)
{
    return label->domain == domain && label->category == category && label->color == color && label->is_mark == is_mark;
}

/* The slot that has the label, or else the empty one where it belongs. `found` is what the slot held. */
static _Atomic uint32_t *slot_of(const Label *wanted, uint32_t *found)
{
    uint64_t rest = ((uintptr_t)wanted->domain + wanted->category) * 31 + wanted->color + wanted->is_mark;
    for (uint32_t at = wanted->name.hash + (uint32_t)(rest * SCATTER >> 32);; at++) {
        _Atomic uint32_t *slot = &store->slots[at % LABEL_SLOTS];
        if (!(*found = atomic_load_explicit(slot, memory_order_acquire))) return slot;
        const Label *label = &store->labels[*found - 1];
        if (has_traits(label, wanted->domain, wanted->category, wanted->color, wanted->is_mark) &&
            views_are_equal(label->name, wanted->name))
            return slot;
    }
}

static uint32_t index_of(Label *wanted)
{
    uint32_t found;
    slot_of(wanted, &found);
    if (found) return found - 1;
    lock(&store_lock);
    _Atomic uint32_t *slot = slot_of(wanted, &found);
    if (!found && store->label_count < MOST_LABELS && store->text_bytes + wanted->name.length < LABEL_TEXT_BYTES) {
        wanted->name.bytes = memcpy(store->texts + store->text_bytes, wanted->name.bytes, wanted->name.length);
        store->text_bytes += wanted->name.length + 1;
        store->labels[store->label_count++] = *wanted;
        atomic_store_explicit(slot, found = (uint32_t)store->label_count, memory_order_release);
    }
    unlock(&store_lock);
    if (!found) count_oddity(TOO_MANY_NAMES);
    return found ? found - 1 : wanted->is_mark;
}

static double payload_of(const Attributes *attributes)
{
    switch (attributes->payload_type) {
    case PAYLOAD_NONE:
        return NAN;
    case PAYLOAD_UINT64:
        return (double)attributes->payload.uint64;
    case PAYLOAD_INT64:
        return (double)attributes->payload.int64;
    case PAYLOAD_DOUBLE:
        return attributes->payload.float64;
    case PAYLOAD_UINT32:
        return attributes->payload.uint32;
    case PAYLOAD_INT32:
        return attributes->payload.int32;
    case PAYLOAD_FLOAT:
        return attributes->payload.float32;
    }
    count_oddity(STRUCTURED);
    return NAN;
}

/* PyTorch's emit_nvtx gives every call a name of its own:
 *     aten::mm, seq = 7, op_id = 31, sizes = [[8, 4], [4, 2]], input_op_ids = [(29,0), (0,-1)]
 * The operator and its sizes are kept as the name, and the sequence number becomes the payload. */
static View without_serials(const char *text, size_t length, char *buffer, double *payload)
{
    const char *comma = memchr(text, ',', length), *id = comma ? strstr(comma, ", op_id = ") : NULL;
    if (!id || id >= text + length) return view_of(text, length);
    const char *sequence = memmem(comma, (size_t)(id - comma), ", seq = ", 8), *sizes = strstr(id, ", sizes = ");
    if (sequence && isnan(*payload)) *payload = (double)strtoll(sequence + 8, NULL, 10);
    size_t kept = (size_t)((sequence ? sequence : id) - text);
    memcpy(buffer, text, kept);
    if (sizes && sizes < text + length) {
        const char *inputs = strstr(sizes, ", input_op_ids = ");
        size_t more = (size_t)((inputs && inputs < text + length ? inputs : text + length) - sizes);
        memcpy(buffer + kept, sizes, more);
        kept += more;
    }
    return view_of(buffer, kept);
}

static View name_of(const Attributes *attributes, char *buffer, double *payload)
{
    const void *message = attributes->message;
    switch (message ? attributes->message_type : MESSAGE_NONE) {
    case MESSAGE_REGISTERED:
        if (message == &TOO_MANY) count_oddity(TOO_MANY_NAMES);
        return ((const Text *)message)->view;
    case MESSAGE_NARROW:
        return without_serials(message, strnlen(message, LONGEST_TEXT + 1), buffer, payload);
    case MESSAGE_WIDE:
        return view_of(buffer, strlen(narrowed(message, buffer)));
    }
    return view_of("", 0);
}

/* Most names are literals, so the label last seen at a name's address is tried first. Its text is still compared,
 * since the address may be that of a buffer. */
void describe(Row *row, const Text *domain, const Attributes *attributes, bool is_mark)
{
    static const Attributes NONE;
    if (!attributes) attributes = &NONE;
    uint32_t color = attributes->color_type == COLOR_ARGB ? attributes->color | HAS_COLOR : 0;
    row->payload = payload_of(attributes);
    _Atomic uint32_t *hint = &store->hints[((uintptr_t)attributes->message * SCATTER >> 32) % HINTS];
    row->label = atomic_load_explicit(hint, memory_order_acquire);
    const Label *hinted = &store->labels[row->label];
    if (attributes->message_type == MESSAGE_NARROW && attributes->message &&
        has_traits(hinted, domain, attributes->category, color, is_mark) &&
        !strcmp(hinted->name.bytes, attributes->message))
        return;
    char buffer[LONGEST_TEXT + 8];
    Label wanted = {name_of(attributes, buffer, &row->payload), domain, attributes->category, color,
                    .is_mark = is_mark};
    row->label = index_of(&wanted);
    if (attributes->message_type == MESSAGE_NARROW) atomic_store_explicit(hint, row->label, memory_order_release);
}
