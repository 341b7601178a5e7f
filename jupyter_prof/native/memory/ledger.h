/* The blocks that are held, each with the line that allocated it: all the large ones, and a sample of the rest.
 *
 * Any thread may call in, with or without the GIL, also after the ledger has closed. Whoever holds its lock neither
 * allocates nor waits for anything else, so an allocator's caller cannot deadlock on it. Its tables stay mapped. */
#pragma once

#include "sites.h"

#define BUCKET_COUNT (1 << 20)

typedef enum { HEAP, OBJECT, MAPPING, GPU } Kind;

/* Read without the lock. */
typedef struct {
    volatile bool is_open;
    volatile size_t large; /* Smaller blocks are sampled, one for about this many bytes. It grows as the table fills. */
    volatile uint32_t *buckets;
} Ledger;

extern Ledger ledger;

/* Neighbouring blocks get neighbouring buckets, which keeps the table in the processor's cache. */
static inline size_t bucket_of(const void *address)
{
    return ((uintptr_t)address >> 6 ^ (uintptr_t)address >> 26) % BUCKET_COUNT;
}

static inline bool ledger_may_hold(const void *address) { return ledger.buckets[bucket_of(address)]; }

/* Allocators round sizes up, so only a block well above the limit would surely have been entered. */
static inline bool would_be_entered(size_t size) { return size >= 2 * ledger.large; }

bool ledger_open(PyObject *rules);
/* `without_objects` takes Python's small objects as released, for when their hooks were lost. */
void ledger_close(bool without_objects);

/* `countdown` is the bytes until the next sample; threads may race on it. `inherited` is the part of a resized block
 * that is older than the run. */
void ledger_enter(const void *address, size_t size, Kind kind, int64_t *countdown, size_t inherited);

static inline void on_allocation(const void *address, size_t size, Kind kind, int64_t *countdown)
{
    if (ledger.is_open && address && (size >= ledger.large || (*countdown -= (int64_t)size) < 0))
        ledger_enter(address, size, kind, countdown, 0);
}

/* Call these before the memory is given back. `size` is 0 where it is unknown. */
void ledger_release(const void *address, size_t size, Kind kind);
void ledger_unmap(const void *address, size_t size);
/* Returns the bytes that the resized block inherits. */
size_t ledger_release_for_resize(const void *address, size_t size);

static inline void on_release(const void *address, size_t size, Kind kind)
{
    if (ledger.is_open && address && (would_be_entered(size) || ledger_may_hold(address)))
        ledger_release(address, size, kind);
}

static inline size_t before_resize(const void *address, size_t size)
{
    bool matters = ledger.is_open && address && (would_be_entered(size) || ledger_may_hold(address));
    return matters ? ledger_release_for_resize(address, size) : 0;
}

static inline void after_resize(const void *address, size_t size, int64_t *countdown, size_t inherited)
{
    if (inherited) ledger_enter(address, address ? size : 0, HEAP, countdown, inherited);
    else on_allocation(address, size, HEAP, countdown);
}

/* Needs the GIL and a closed ledger, and empties it. _memory.pyi describes the result. */
PyObject *ledger_export(void);
/* The same, of the run so far, which goes on. Needs the GIL. */
PyObject *ledger_snapshot(int64_t since_ns);
