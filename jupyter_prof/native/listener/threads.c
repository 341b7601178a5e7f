/* Each thread's pushed ranges, and its latest rows. Between profiles only the depths are counted. */
#define _GNU_SOURCE
#include "listener.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BATCH 128
#define NVTX_ERROR (-1)

/* Pushes and pops pair up within a domain. From the bottom, a stack has the ranges that began before this profile,
 * then the `count` that are held, then the `unheld` for which there was no room. */
typedef struct Stack {
    const Text *domain;
    struct Stack *next;
    uint32_t depth; /* Of all three. Only its own thread uses it, with no lock. */
    uint32_t count, capacity, unheld;
    OpenRange *ranges; /* Owned. */
} Stack;

/* Other threads touch it only under its lock, and its own thread takes that to write anything but a depth. */
struct Thread {
    Lock lock;
    uint32_t id, row_count;
    Stack *stacks; /* Owned. */
    Thread *next, **source; /* Under threads_lock. `source` is what points to it. */
    Row rows[BATCH];
};

Lock threads_lock;
static Thread *threads;
static __thread Thread *own;
static pthread_key_t ending;

static void link_thread(Thread *thread)
{
    thread->id = (uint32_t)syscall(SYS_gettid);
    thread->source = &threads;
    if ((thread->next = threads)) threads->source = &thread->next;
    threads = thread;
}

static Thread *new_thread(void)
{
    Thread *thread = calloc(1, sizeof *thread);
    if (!thread) return NULL;
    lock(&threads_lock);
    link_thread(thread);
    unlock(&threads_lock);
    pthread_setspecific(ending, thread);
    return own = thread;
}

static inline Thread *own_thread(void) { return own ? own : new_thread(); }

static inline bool may_listen(void) { return atomic_load_explicit(&is_listening, memory_order_relaxed); }

static inline bool enter(Thread *thread)
{
    if (!may_listen()) return false;
    lock(&thread->lock);
    if (atomic_load_explicit(&is_listening, memory_order_acquire)) return true;
    unlock(&thread->lock);
    return false;
}

Thread *thread_enter(void)
{
    Thread *thread = may_listen() ? own_thread() : NULL;
    return thread && enter(thread) ? thread : NULL;
}

void thread_leave(Thread *thread) { unlock(&thread->lock); }

static void flush(Thread *thread)
{
    if (thread->row_count) store_add(thread->rows, thread->row_count);
    thread->row_count = 0;
}

static Row *next_row(Thread *thread)
{
    if (thread->row_count == BATCH) flush(thread);
    return &thread->rows[thread->row_count++];
}

static uint32_t pause_edges(void) { return atomic_load_explicit(store->pause_edges, memory_order_relaxed); }

/* The clock is read last here and first at the end, so that a range holds none of our own time. */
void thread_begin(Thread *thread, OpenRange *range, const Text *domain, const Attributes *attributes)
{
    describe(&range->row, domain, attributes, false);
    range->row.thread = thread->id;
    range->pause_edges = pause_edges();
    range->row.start = clock_now();
}

/* A range that lies within one pause would not be shown, so it takes no room. */
void thread_finish(Thread *thread, const OpenRange *range, Ticks now)
{
    if (range->pause_edges % 2 && range->pause_edges == pause_edges()) return;
    Row *row = next_row(thread);
    *row = range->row;
    row->end = now;
}

void mark(const Text *domain, const Attributes *attributes)
{
    Thread *thread = thread_enter();
    if (!thread) return;
    Row *row = next_row(thread);
    describe(row, domain, attributes, true);
    row->thread = thread->id;
    row->start = row->end = clock_now();
    thread_leave(thread);
}

static inline Stack *stack_of(Thread *thread, const Text *domain)
{
    if (!thread) return NULL;
    Stack *stack = thread->stacks;
    while (stack && stack->domain != domain) stack = stack->next;
    if (stack || !(stack = calloc(1, sizeof *stack))) return stack;
    *stack = (Stack){.domain = domain, .next = thread->stacks};
    lock(&thread->lock);
    thread->stacks = stack;
    unlock(&thread->lock);
    return stack;
}

static bool grow(Stack *stack)
{
    uint32_t capacity = stack->capacity < DEEPEST_PUSH / 2 ? 2 * stack->capacity + 16 : DEEPEST_PUSH;
    if (capacity > DEEPEST_PUSH) capacity = DEEPEST_PUSH;
    OpenRange *ranges = capacity > stack->capacity ? realloc(stack->ranges, capacity * sizeof *ranges) : NULL;
    if (!ranges) return false;
    stack->ranges = ranges;
    stack->capacity = capacity;
    return true;
}

/* Both return the range's level, from 0. */
int push(const Text *domain, const Attributes *attributes)
{
    Thread *thread = own_thread();
    Stack *stack = stack_of(thread, domain);
    if (!stack) return NVTX_ERROR;
    if (enter(thread)) {
        if (!stack->unheld && (stack->count < stack->capacity || grow(stack))) {
            thread_begin(thread, &stack->ranges[stack->count++], domain, attributes);
        }
        else {
            stack->unheld++;
            count_oddity(TOO_MANY_OPEN);
        }
        thread_leave(thread);
    }
    return (int)stack->depth++;
}

int pop(const Text *domain)
{
    Thread *thread = own_thread();
    Stack *stack = stack_of(thread, domain);
    if (!stack) return NVTX_ERROR;
    if (enter(thread)) {
        if (stack->unheld) stack->unheld--;
        else if (stack->count) thread_finish(thread, &stack->ranges[--stack->count], clock_now());
        else count_oddity(stack->depth ? BEGAN_EARLIER : UNBALANCED);
        thread_leave(thread);
    }
    return stack->depth ? (int)--stack->depth : NVTX_ERROR;
}

/* A thread has rows or held ranges only while there is a store. */
static void close_ranges(Thread *thread)
{
    flush(thread);
    for (Stack *stack = thread->stacks; stack; stack = stack->next) {
        while (stack->count) store_left_open(&stack->ranges[--stack->count]);
        stack->unheld = 0;
    }
}

static void end_thread(void *pointer)
{
    Thread *thread = pointer;
    char name[16] = "";
    /* Python reads the names of living threads itself. */
    if (may_listen() && !prctl(PR_GET_NAME, name)) name_thread(thread->id, name, false);
    lock(&threads_lock);
    close_ranges(thread);
    if ((*thread->source = thread->next)) thread->next->source = thread->source;
    unlock(&threads_lock);
    for (Stack *stack = thread->stacks, *next; stack; stack = next) {
        next = stack->next;
        free(stack->ranges);
        free(stack);
    }
    free(thread);
    own = NULL;
}

bool threads_initialize(void) { return !pthread_key_create(&ending, end_thread); }

void threads_flush(void)
{
    lock(&threads_lock);
    for (Thread *thread = threads; thread; thread = thread->next) {
        lock(&thread->lock);
        flush(thread);
        unlock(&thread->lock);
    }
    unlock(&threads_lock);
}

void threads_close(void)
{
    lock(&threads_lock);
    for (Thread *thread = threads; thread; thread = thread->next) {
        lock(&thread->lock);
        close_ranges(thread);
        unlock(&thread->lock);
    }
    unlock(&threads_lock);
}

/* In a forked child. The other threads are gone, perhaps in the middle of a call, so what they own is not freed. */
void threads_forget_others(void)
{
    threads = NULL;
    if (!own) return;
    link_thread(own);
    own->row_count = 0;
    for (Stack *stack = own->stacks; stack; stack = stack->next) stack->count = stack->unheld = 0;
}
