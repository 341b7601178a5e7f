#include "ledger.h"

#include "history.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FIRST_LARGE 16384
#define MOST_BLOCKS (1 << 20)
/* From here on, `ledger.large` doubles each time that this many more blocks are held. */
#define CROWDED (1 << 18)
#define DOUBLING (1 << 15)
/* Of a block this large, only the pages that were used count. */
#define HUGE_BYTES (4 << 20)

typedef struct {
    const void *address; /* NULL in a spare block. */
    int64_t time_ns;
    size_t size, counted, inherited; /* A sampled block counts for more than its size. */
    uint32_t next;
    int32_t site;
    Kind kind;
} Block;

/* Zeroed, it is empty. Block 0 ends a chain. */
static struct {
    uint32_t buckets[BUCKET_COUNT];
    Block blocks[MOST_BLOCKS];
    uint32_t highest, spare;
    History whole, lines;
    History whole_copy, lines_copy; /* A snapshot's, since nothing can be allocated under the lock. */
} *store;

Ledger ledger;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t latest_ns;

/* Never the same twice. */
static int64_t stamp(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return latest_ns = Py_MAX(time.tv_sec * (int64_t)1000000000 + time.tv_nsec, latest_ns + 1);
}

/* Returns errno for `leave`, since an allocator that succeeds must not change it. Or -1, if the ledger is closed. */
static int enter(void)
{
    int saved = errno;
    if (!ledger.is_open) return -1;
    pthread_mutex_lock(&lock);
    if (ledger.is_open) return saved & INT_MAX;
    pthread_mutex_unlock(&lock);
    return -1;
}

static void leave(int saved)
{
    pthread_mutex_unlock(&lock);
    errno = saved;
}

/* With a jitter, so that no pattern of sizes can fall in step with the samples. */
static int64_t next_interval(void)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int64_t)(ledger.large / 2 + (state >> 24) % ledger.large);
}

static size_t resident_pages(uintptr_t start, size_t count, size_t page_size)
{
    static unsigned char pages[16384];
    if (count <= sizeof pages && !mincore((void *)start, count * page_size, pages)) {
        size_t resident = 0;
        for (size_t page = 0; page < count; page++) resident += pages[page] & 1;
        return resident;
    }
    /* It is too long, or a part has been unmapped. */
    if (count <= 64) return 0;
    return resident_pages(start, count / 2, page_size) +
           resident_pages(start + count / 2 * page_size, count - count / 2, page_size);
}

static size_t used_bytes(const void *address, size_t size, Kind kind)
{
    if (kind == GPU || (kind != MAPPING && size < HUGE_BYTES)) return size;
    size_t page_size = (size_t)getpagesize(), offset = (uintptr_t)address % page_size;
    size_t count = (offset + size + page_size - 1) / page_size;
    size_t resident = resident_pages((uintptr_t)address - offset, count, page_size) * page_size;
    return Py_MIN(resident, size);
}

static int32_t line_track(const Block *block) { return 2 * block->site + (block->kind == GPU); }

static void record(const Block *block, int64_t time_ns, int64_t bytes)
{
    if (!bytes) return;
    history_change(&store->whole, block->kind == GPU, time_ns, bytes);
    if (block->site > NO_LINE) history_change(&store->lines, line_track(block), time_ns, bytes);
}

static void record_older_release(size_t size, Kind kind)
{
    if (size) history_change(&store->whole, kind == GPU, stamp(), -(int64_t)size);
}

static void revoke_bytes(Block *block, size_t bytes)
{
    if (!bytes) return;
    block->counted -= bytes;
    history_revoke(&store->whole, block->kind == GPU, block->time_ns, (int64_t)bytes);
    if (block->site > NO_LINE) history_revoke(&store->lines, line_track(block), block->time_ns, (int64_t)bytes);
}

static size_t unused_bytes(const Block *block)
{
    if (!block->counted || block->counted != block->size || block->inherited) return 0;
    return block->size - used_bytes(block->address, block->size, block->kind);
}

/* Which pages were used is known only at the end of a block's life. */
static void settle(Block *block) { revoke_bytes(block, unused_bytes(block)); }

/* The link that holds the block's number, or that ends its chain. */
static uint32_t *find_link(const void *address)
{
    uint32_t *link = &store->buckets[bucket_of(address)];
    while (*link && store->blocks[*link].address != address) link = &store->blocks[*link].next;
    return link;
}

static Block take_out(uint32_t *link)
{
    uint32_t number = *link;
    Block block = store->blocks[number];
    *link = block.next;
    store->blocks[number] = (Block){.next = store->spare};
    store->spare = number;
    return block;
}

static bool put_in(Block block)
{
    uint32_t number = store->spare, *bucket = &store->buckets[bucket_of(block.address)];
    if (number) {
        store->spare = store->blocks[number].next;
    }
    else {
        if (store->highest == MOST_BLOCKS - 1) return false;
        number = ++store->highest;
        if (number >= CROWDED && number % DOUBLING == 0) ledger.large *= 2;
    }
    block.next = *bucket;
    store->blocks[number] = block;
    *bucket = number;
    return true;
}

static void remove_block(uint32_t *link)
{
    Block block = take_out(link);
    record(&block, stamp(), -(int64_t)block.counted);
    record_older_release(block.inherited, block.kind);
}

void ledger_enter(const void *address, size_t size, Kind kind, int64_t *countdown, size_t inherited)
{
    int saved = enter();
    if (saved < 0) return;
    Block block = {.address = address, .size = size, .inherited = Py_MIN(inherited, size), .kind = kind};
    record_older_release(inherited - block.inherited, kind);
    bool is_large = inherited || size >= ledger.large;
    if (is_large) {
        block.counted = size - block.inherited;
    }
    else {
        int64_t left = *countdown;
        for (; left < 0; left += next_interval()) block.counted += ledger.large;
        *countdown = left;
    }
    if (address && (is_large || block.counted)) {
        /* One that is still here was released by code that is not redirected. */
        uint32_t *link = find_link(address);
        if (*link) remove_block(link);
        /* The profiler's own large blocks are entered too, or they would be taken for older ones when released. */
        if ((block.site = site_of_caller(is_large)) == UNCOUNTED) block.counted = 0;
        block.time_ns = stamp();
        if ((is_large || block.counted) && put_in(block)) record(&block, block.time_ns, (int64_t)block.counted);
    }
    leave(saved);
}

void ledger_release(const void *address, size_t size, Kind kind)
{
    int saved = enter();
    if (saved < 0) return;
    uint32_t *link = find_link(address);
    if (!*link) {
        if (would_be_entered(size)) record_older_release(used_bytes(address, size, kind), kind);
    }
    /* Python hands its large objects on to `free`. */
    else if (kind != OBJECT || store->blocks[*link].kind == OBJECT) {
        settle(&store->blocks[*link]);
        remove_block(link);
    }
    leave(saved);
}

void ledger_unmap(const void *address, size_t size)
{
    int saved = enter();
    if (saved < 0) return;
    uint32_t *link = find_link(address);
    if (*link && store->blocks[*link].kind == MAPPING) {
        Block *block = &store->blocks[*link];
        if (size < block->size && block->counted == block->size) {
            /* An allocator that wants an aligned mapping asks for more and cuts off the start. */
            revoke_bytes(block, size);
            Block rest = take_out(link);
            rest.address = (const char *)address + size;
            rest.size -= size;
            put_in(rest);
        }
        else {
            settle(block);
            remove_block(link);
        }
    }
    leave(saved);
}

size_t ledger_release_for_resize(const void *address, size_t size)
{
    int saved = enter();
    if (saved < 0) return 0;
    uint32_t *link = find_link(address);
    size_t inherited = would_be_entered(size) ? size : 0;
    if (*link) {
        inherited = store->blocks[*link].inherited;
        store->blocks[*link].inherited = 0;
        remove_block(link);
    }
    leave(saved);
    return inherited;
}

/* The lock's holder may not exist in the child, whose allocations are not this run's anyway. */
static void close_in_child(void)
{
    ledger.is_open = false;
    pthread_mutex_init(&lock, NULL);
}

static void empty(void) { madvise(store, sizeof *store, MADV_DONTNEED); }

bool ledger_open(PyObject *rules)
{
    if (!store) {
        void *mapped =
            mmap(NULL, sizeof *store, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (mapped == MAP_FAILED) return false;
        store = mapped;
        ledger.buckets = store->buckets;
        pthread_atfork(NULL, NULL, close_in_child);
    }
    pthread_mutex_lock(&lock);
    empty();
    sites_open(rules);
    ledger.large = FIRST_LARGE;
    __atomic_store_n(&ledger.is_open, true, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return true;
}

void ledger_close(bool without_objects)
{
    int saved = enter();
    if (saved < 0) return;
    for (Block *block = store->blocks + 1; block <= store->blocks + store->highest; block++) {
        if (!block->address) continue;
        if (block->kind == OBJECT && without_objects) record(block, stamp(), -(int64_t)block->counted);
        else settle(block);
    }
    /* Only now: until then, a thread that is about to release a block waits for the lock. */
    ledger.is_open = false;
    leave(saved);
}

static PyObject *export_points(const History *history)
{
    return PyBytes_FromStringAndSize((const char *)history->points, (Py_ssize_t)(history->length * sizeof(Point)));
}

PyObject *ledger_export(void)
{
    if (!store || ledger.is_open) return PyErr_Format(PyExc_RuntimeError, "no run has ended");
    PyObject *result =
        Py_BuildValue("NNNLn", sites_export(sites_count()), export_points(&store->whole), export_points(&store->lines),
                      (long long)Py_MAX(store->whole.folded_ns, store->lines.folded_ns), (Py_ssize_t)ledger.large);
    empty();
    return result;
}

PyObject *ledger_snapshot(int64_t since_ns)
{
    if (!store) return PyErr_Format(PyExc_RuntimeError, "no run has begun");
    pthread_mutex_lock(&lock);
    history_copy(&store->whole, since_ns, &store->whole_copy);
    history_copy(&store->lines, since_ns, &store->lines_copy);
    /* Only in the copies, for these pages may yet be used. */
    for (Block *block = store->blocks + 1; ledger.is_open && block <= store->blocks + store->highest; block++) {
        int64_t unused = (int64_t)unused_bytes(block);
        if (!unused) continue;
        history_revoke(&store->whole_copy, block->kind == GPU, block->time_ns, unused);
        if (block->site > NO_LINE) history_revoke(&store->lines_copy, line_track(block), block->time_ns, unused);
    }
    int32_t site_count = sites_count();
    long long folded_ns = Py_MAX(store->whole.folded_ns, store->lines.folded_ns);
    pthread_mutex_unlock(&lock);
    /* Bytes first: making the list can collect garbage, and so let another thread take a snapshot. */
    PyObject *whole = export_points(&store->whole_copy), *lines = whole ? export_points(&store->lines_copy) : NULL;
    return Py_BuildValue("NNNLn", lines ? sites_export(site_count) : NULL, whole, lines, folded_ns,
                         (Py_ssize_t)ledger.large);
}
