/* All that the recorder asks of the operating system. system/ has a file for each. Nothing here needs the GIL. */
#pragma once

#include "compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The processor's time-stamp counter where Linux vouches for it, or else nanoseconds. A laptop's sleep resets the
 * counter, and on arm64 it is hardly cheaper than the system's clock. */
typedef int64_t Ticks;

extern bool clock_uses_counter;
extern double ticks_per_ns;

/* Before any other function here. */
void clock_calibrate(void);

/* The clock of Python's time.monotonic. On Windows before 3.13 it is time.perf_counter's: see model/clock.py. */
int64_t monotonic_ns(void);

/* The ticks and the monotonic clock, at one moment. */
Ticks clock_pair(int64_t *nanoseconds);

static inline Ticks clock_now(void)
{
#if defined(__linux__) && defined(__x86_64__)
    if (clock_uses_counter) return (Ticks)__builtin_ia32_rdtsc();
#endif
    return monotonic_ns();
}

static inline Ticks from_ns(double nanoseconds) { return (Ticks)(nanoseconds * ticks_per_ns); }

/* The processor time that a thread has used, or -1 if that is unknown. The id is CPython's native_thread_id. */
Ticks thread_cpu_time(unsigned long native_id);

/* Whether another thread's processor time can stand still while it runs, and then jump. */
extern bool cpu_time_comes_in_lumps;

/* The same for all threads of the process but the calling one. */
Ticks other_threads_cpu_time(void);

/* Whether it is known to be blocked in a call such as a sleep or a read, by which threads do not wait for each other.
 */
bool thread_waits_for_no_thread(unsigned long native_id);

/* Copies this process's memory, and fails where a plain read would crash. */
bool read_memory(void *into, const void *from, size_t size);

/* Advice about a block from malloc. */
void prefer_huge_pages(void *block, size_t size);

/* The one thread that runs in the background, and its lock. No signal is delivered to it. */
bool background_start(void (*work)(void));
void background_join(void);
void background_lock(void);
void background_unlock(void);
/* For that thread. It gives up the lock until it is woken or the time has passed, and may return early. */
void background_wait(int64_t nanoseconds);
/* Between the start and the join. Without the lock, the thread can miss it. */
void background_wake(void);
/* For that thread. It moves to another core, where the system lets it, and is bound to none afterwards. */
void background_change_core(void);

/* In the child of a fork that thread is gone, and the lock is free when the function is called. */
void call_in_forked_child(void (*function)(void));
