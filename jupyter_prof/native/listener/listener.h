/* An NVTX tool. Each library loads it through NVTX_INJECTION64_PATH at its first NVTX call. Child processes inherit
 * that variable and may have no interpreter, so nothing here uses Python: backends/nvtx/listener.py calls in by ctypes.
 *
 *   callbacks.c   what libraries call
 *   threads.c     each thread's pushed ranges and its latest rows
 *   started.c     ranges that were started, which any thread may end
 *   labels.c      from a call's attributes to a label and a payload
 *   store.c       the rows of one profile
 *   texts.c       what outlasts profiles: domains, registered strings, and the names of categories and threads
 *   control.c     what Python calls, and forks
 *   unheard.c     finds the libraries that started NVTX without us
 *
 * Locks are taken in this order: threads_lock, a thread's own, started_lock, store_lock, texts_lock.
 * A library's thread uses `store` only while it holds its own lock and has seen `is_listening` under it. So once the
 * flag is off and each thread's lock has been taken, the store is Python's alone. */
#pragma once

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "../system.h"
#include "abi.h"

#define EXPORTED __attribute__((visibility("default")))

#define LONGEST_TEXT 1000
#define MOST_ROWS 2000000
#define MOST_LABELS 100000
#define LABEL_SLOTS (1 << 18)
#define HINTS 4096
#define LABEL_TEXT_BYTES (16 << 20)
#define MOST_STARTED 100000
#define DEEPEST_PUSH 10000

/* Held for nanoseconds, nearly always by its own thread. A mutex would cost twice as much. */
typedef atomic_bool Lock;

static inline void lock(Lock *held)
{
    while (atomic_exchange_explicit(held, true, memory_order_acquire)) sched_yield();
}

static inline void unlock(Lock *held) { atomic_store_explicit(held, false, memory_order_release); }

extern Lock threads_lock, started_lock, store_lock, texts_lock;
extern atomic_bool is_listening;

/* Borrowed, and not terminated. */
typedef struct {
    const char *bytes;
    uint32_t length, hash;
} View;

/* The handle of a domain or a registered string. Never freed, and there is one for each distinct text. */
typedef struct Text {
    View view; /* Terminated. */
    struct Text *next;
} Text;

static inline bool views_are_equal(View a, View b)
{
    return a.hash == b.hash && a.length == b.length && !memcmp(a.bytes, b.bytes, a.length);
}

/* The golden ratio, as hashes use it. */
#define SCATTER 0x9E3779B97F4A7C15u

#define HAS_COLOR 0xFF000000u

/* listener.py has the same two layouts. */
typedef struct {
    View name; /* Terminated. */
    const Text *domain;
    uint32_t category, color;
    uint32_t is_mark, left_open;
    uint64_t kept, dropped; /* Under store_lock, as is left_open. The rest never changes. */
} Label;

typedef struct {
    Ticks start, end;
    double payload;
    uint32_t label, thread;
} Row;

typedef struct {
    Row row;
    uint32_t pause_edges; /* As it began. */
} OpenRange;

/* What is counted for the notes. listener.py has the same order. */
enum { UNBALANCED, BEGAN_EARLIER, TOO_MANY_OPEN, TOO_MANY_NAMES, STRUCTURED, ODDITIES };

typedef struct {
    OpenRange range;
    uint64_t id; /* 0 while the slot is free. */
    uint32_t next_free;
} Started;

/* One mapping, of which only the used pages take memory. */
typedef struct {
    const _Atomic uint32_t *pause_edges; /* The engine's count of its pauses' starts and ends: odd during a pause. */
    _Atomic uint64_t oddities[ODDITIES];

    _Atomic uint32_t hints[HINTS]; /* Labels' indices, by the address of a name. Any thread may write one. */

    /* Under started_lock. */
    uint64_t first_serial;
    uint32_t started_count, first_free; /* `first_free` counts from 1, and 0 is none. */
    Started started[MOST_STARTED];

    /* Written under store_lock. A slot is 0 or a label's index plus 1, and is read without the lock. */
    size_t most_rows, row_count, label_count, text_bytes;
    _Atomic uint32_t slots[LABEL_SLOTS];
    Label labels[MOST_LABELS];
    char texts[LABEL_TEXT_BYTES];
    Row rows[MOST_ROWS];
} Store;

extern Store *store;

static inline void count_oddity(int kind)
{
    atomic_fetch_add_explicit(&store->oddities[kind], 1, memory_order_relaxed);
}

/* texts.c */
extern const Text TOO_MANY;
View view_of(const char *bytes, size_t length);
const char *narrowed(const wchar_t *wide, char buffer[LONGEST_TEXT + 8]);
const Text *text_of(const char *bytes);
void name_category(const Text *domain, uint32_t category, const char *name);
void name_thread(uint32_t thread, const char *name, bool replaces);

/* labels.c */
void labels_reset(void);
void describe(Row *row, const Text *domain, const Attributes *attributes, bool is_mark);

/* store.c */
void store_add(const Row *rows, size_t count);
void store_left_open(const OpenRange *range);

/* threads.c */
typedef struct Thread Thread;
Thread *thread_enter(void); /* The calling thread, locked. NULL, with no lock held, if nobody listens. */
void thread_leave(Thread *thread);
void thread_begin(Thread *thread, OpenRange *range, const Text *domain, const Attributes *attributes);
void thread_finish(Thread *thread, const OpenRange *range, Ticks now);
void mark(const Text *domain, const Attributes *attributes);
int push(const Text *domain, const Attributes *attributes);
int pop(const Text *domain);
bool threads_initialize(void);
void threads_flush(void);
void threads_close(void);
void threads_forget_others(void);

/* started.c */
uint64_t start(const Text *domain, const Attributes *attributes);
void end(uint64_t id);
void started_reset(void);
void started_close(void);

/* callbacks.c */
void mark_ex(const Attributes *attributes);

/* control.c */
bool initialize(void);
