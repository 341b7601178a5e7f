/* Clocks and memory reads: all that differs between operating systems. Nothing here needs the GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The processor's time-stamp counter where it is steady, or else nanoseconds. */
typedef int64_t Ticks;

extern bool clock_uses_counter;
extern double ticks_per_ns;

void clock_calibrate(void);
int64_t monotonic_ns(void);

/* The ticks and the monotonic clock, at one moment. */
Ticks clock_pair(int64_t *nanoseconds);

static inline Ticks clock_now(void)
{
#ifdef __x86_64__
    if (clock_uses_counter) return (Ticks)__builtin_ia32_rdtsc();
#endif
    return monotonic_ns();
}

static inline Ticks from_ns(double nanoseconds) { return (Ticks)(nanoseconds * ticks_per_ns); }

/* The processor time that a thread has used, or -1 if that is unknown. */
Ticks thread_cpu_time(unsigned long native_id);

/* The same for all threads of the process but the calling one. */
Ticks other_threads_cpu_time(void);

/* Whether it is blocked in a system call such as a sleep or a read, by which threads do not wait for each other. */
bool thread_waits_for_no_thread(unsigned long native_id);

/* Copies this process's memory, and fails where a plain read would crash. */
bool read_memory(void *into, const void *from, size_t size);
