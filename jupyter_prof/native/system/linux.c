#define _GNU_SOURCE
#include "../system.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE ((uintptr_t)2 << 20)

bool clock_uses_counter;
double ticks_per_ns = 1;
bool cpu_time_comes_in_lumps;

static int64_t read_clock(clockid_t clock)
{
    struct timespec time;
    return clock_gettime(clock, &time) ? -1 : time.tv_sec * (int64_t)1000000000 + time.tv_nsec;
}

int64_t monotonic_ns(void) { return read_clock(CLOCK_MONOTONIC); }

/* Of a few tries, the one that was not interrupted between the two clocks. */
Ticks clock_pair(int64_t *nanoseconds)
{
    Ticks best = 0, narrowest = INT64_MAX;
    for (int attempt = 0; attempt < 3; attempt++) {
        Ticks before = clock_now();
        int64_t between = monotonic_ns();
        Ticks width = clock_now() - before;
        if (width >= narrowest) continue;
        narrowest = width;
        best = before + width / 2;
        *nanoseconds = between;
    }
    return best;
}

/* Linux offers the counter as a clock only while it is steady and agrees between cores. */
static bool counter_is_steady(void)
{
    char names[256] = "";
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "r");
    if (!file) return false;
    bool listed = fgets(names, sizeof names, file) && strstr(names, "tsc ");
    fclose(file);
    return listed;
}

/* Good enough for thresholds. A recording's times are scaled by the clocks at its two ends. */
void clock_calibrate(void)
{
    clock_uses_counter = counter_is_steady();
    if (!clock_uses_counter) return;
    double lowest = 0;
    for (int attempt = 0; attempt < 3; attempt++) {
        Ticks first = clock_now();
        int64_t start = monotonic_ns(), end;
        while ((end = monotonic_ns()) < start + 100000) {
        }
        /* A pause between the two clocks can only raise the ratio. */
        double ratio = (double)(clock_now() - first) / (double)(end - start);
        if (!attempt || ratio < lowest) lowest = ratio;
    }
    ticks_per_ns = lowest;
}

Ticks other_threads_cpu_time(void)
{
    int64_t own = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return from_ns((double)(read_clock(CLOCK_PROCESS_CPUTIME_ID) - own));
}

bool thread_waits_for_no_thread(unsigned long native_id)
{
    char text[64];
    snprintf(text, sizeof text, "/proc/self/task/%lu/syscall", native_id);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    ssize_t length = read(file, text, sizeof text - 1);
    close(file);
    /* The number of the call that it is blocked in; or else `running`, or -1. */
    if (length <= 0 || text[0] < '0' || text[0] > '9') return false;
    text[length] = 0;
    long call = atol(text);
    return call != SYS_futex && call != SYS_sched_yield;
}

Ticks thread_cpu_time(unsigned long native_id)
{
    /* The kernel's encoding of a thread's scheduler clock. Unlike a pthread_t, it is safe after the thread ends. */
    int64_t nanoseconds = native_id ? read_clock((clockid_t)(~(unsigned)native_id << 3 | 6)) : -1;
    return nanoseconds < 0 ? -1 : from_ns((double)nanoseconds);
}

bool read_memory(void *into, const void *from, size_t size)
{
    struct iovec local = {into, size}, remote = {(void *)from, size};
    return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
}

void background_change_core(void)
{
    cpu_set_t allowed, others;
    int core = sched_getcpu();
    if (core < 0 || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    others = allowed;
    CPU_CLR((size_t)core, &others);
    if (CPU_COUNT(&others) && !sched_setaffinity(0, sizeof others, &others))
        sched_setaffinity(0, sizeof allowed, &allowed);
}

void prefer_huge_pages(void *block, size_t size)
{
    if (size < 2 * HUGE_PAGE) return;
    /* A block this large is a mapping of its own. Advice for only a part would split it, and realloc would copy. */
    uintptr_t start = (uintptr_t)block & ~((uintptr_t)getpagesize() - 1);
    madvise((void *)start, (uintptr_t)block + size - start, MADV_HUGEPAGE);
}
