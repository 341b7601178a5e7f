/* What Python calls, from one thread at a time: start, any number of reads, stop, more reads, release. */
#define _GNU_SOURCE
#include "listener.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

atomic_bool is_listening;
static bool is_usable, is_calibrated;

/* listener.py has the same layout. All that it points to is the store's. */
typedef struct {
    const Row *rows;
    const Label *labels;
    uint64_t row_count, label_count, oddities[ODDITIES];
} Contents;

static Lock *const LOCKS[] = {&threads_lock, &started_lock, &store_lock, &texts_lock};

static void lock_all(void)
{
    for (size_t i = 0; i < sizeof LOCKS / sizeof *LOCKS; i++) lock(LOCKS[i]);
}

static void unlock_all(void)
{
    for (size_t i = 0; i < sizeof LOCKS / sizeof *LOCKS; i++) unlock(LOCKS[i]);
}

/* Nobody would read a child's ranges. It may start a profile of its own. */
static void forget_in_child(void)
{
    is_listening = false;
    threads_forget_others();
    if (store) munmap(store, sizeof *store);
    store = NULL;
    unlock_all();
}

static void initialize_once(void)
{
    /* NVTX unloads a tool that it has no use for, but the handlers below stay registered. */
    Dl_info own;
    if (dladdr(&is_usable, &own)) dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    is_usable = threads_initialize() && !pthread_atfork(lock_all, unlock_all, forget_in_child);
}

bool initialize(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialize_once);
    return is_usable;
}

EXPORTED void listener_stop(void)
{
    if (!atomic_exchange(&is_listening, false)) return;
    threads_close();
    started_close();
}

EXPORTED void listener_release(void)
{
    listener_stop();
    Store *old = store;
    store = NULL;
    if (old) munmap(old, sizeof *old);
}

/* `pause_edges` may be NULL, and must otherwise outlast the process. */
EXPORTED bool listener_start(const _Atomic uint32_t *pause_edges, size_t most_rows)
{
    static const _Atomic uint32_t NEVER_PAUSED;
    if (!initialize()) return false;
    if (!is_calibrated) clock_calibrate();
    is_calibrated = true;
    listener_release();
    void *mapping = mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return false;
    store = mapping;
    store->pause_edges = pause_edges ? pause_edges : &NEVER_PAUSED;
    store->most_rows = most_rows < MOST_ROWS ? most_rows : MOST_ROWS;
    labels_reset();
    started_reset();
    is_listening = true;
    return true;
}

EXPORTED void listener_read(Contents *contents)
{
    *contents = (Contents){0};
    if (!store) return;
    threads_flush();
    lock(&store_lock);
    *contents = (Contents){store->rows, store->labels, store->row_count, store->label_count, {0}};
    unlock(&store_lock);
    for (int kind = 0; kind < ODDITIES; kind++) contents->oddities[kind] = store->oddities[kind];
}

/* The rows' ticks and the monotonic clock's nanoseconds, at one moment. */
EXPORTED void listener_clocks(int64_t both[2]) { both[0] = clock_pair(&both[1]); }
