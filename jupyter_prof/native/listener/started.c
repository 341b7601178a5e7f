/* Ranges between a start and an end. One may be ended by any thread, and belongs to the thread that started it.
 *
 * An id is a serial number above the index of a slot. Ids are never 0, and never repeat. */
#include "listener.h"

#define SLOT_BITS 20
#define NO_SLOT ((1u << SLOT_BITS) - 1)
/* So that a small number that was never an id is not taken for an old one. */
#define FIRST_SERIAL (1u << 20)

Lock started_lock;
static _Atomic uint64_t next_serial = FIRST_SERIAL;

void started_reset(void) { store->first_serial = next_serial; }

static uint32_t free_slot(void)
{
    if (!store->first_free) return store->started_count < MOST_STARTED ? store->started_count++ : NO_SLOT;
    uint32_t slot = store->first_free - 1;
    store->first_free = store->started[slot].next_free;
    return slot;
}

uint64_t start(const Text *domain, const Attributes *attributes)
{
    uint64_t id = atomic_fetch_add_explicit(&next_serial, 1, memory_order_relaxed) << SLOT_BITS;
    Thread *thread = thread_enter();
    if (!thread) return id | NO_SLOT;
    OpenRange range;
    thread_begin(thread, &range, domain, attributes);
    lock(&started_lock);
    uint32_t slot = free_slot();
    if (slot == NO_SLOT) count_oddity(TOO_MANY_OPEN);
    else store->started[slot] = (Started){range, id | slot, 0};
    unlock(&started_lock);
    thread_leave(thread);
    return id | slot;
}

void end(uint64_t id)
{
    Thread *thread = id ? thread_enter() : NULL;
    if (!thread) return;
    Ticks now = clock_now();
    uint64_t slot = id & NO_SLOT, serial = id >> SLOT_BITS;
    lock(&started_lock);
    if (slot < store->started_count && store->started[slot].id == id) {
        thread_finish(thread, &store->started[slot].range, now);
        store->started[slot].id = 0;
        store->started[slot].next_free = store->first_free;
        store->first_free = (uint32_t)slot + 1;
    }
    else if (serial >= FIRST_SERIAL && serial < store->first_serial) count_oddity(BEGAN_EARLIER);
    else if (slot != NO_SLOT || serial < FIRST_SERIAL || serial >= next_serial) count_oddity(UNBALANCED);
    unlock(&started_lock);
    thread_leave(thread);
}

/* After threads_close, so that no thread is inside a call. */
void started_close(void)
{
    for (uint32_t slot = 0; slot < store->started_count; slot++)
        if (store->started[slot].id) store_left_open(&store->started[slot].range);
}
