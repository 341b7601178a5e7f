#include "../system.h"

#include <libproc.h>
#include <mach/mach.h>
#include <mach/mach_time.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>

bool clock_uses_counter;
double ticks_per_ns = 1;
/* The kernel brings a running thread's time up to date when it next enters the scheduler. */
bool cpu_time_comes_in_lumps = true;

static mach_timebase_info_data_t timebase = {1, 1};

void clock_calibrate(void) { mach_timebase_info(&timebase); }

/* Not CLOCK_MONOTONIC, which here goes on while the machine sleeps. */
int64_t monotonic_ns(void)
{
    uint64_t count = mach_absolute_time(), whole = count / timebase.denom, rest = count % timebase.denom;
    return (int64_t)(whole * timebase.numer + rest * timebase.numer / timebase.denom);
}

Ticks clock_pair(int64_t *nanoseconds) { return *nanoseconds = monotonic_ns(); }

static Ticks own_cpu_time(void) { return (Ticks)clock_gettime_nsec_np(CLOCK_THREAD_CPUTIME_ID); }

/* The id is pthread_threadid_np()'s. Unlike a Mach port, it is safe after the thread ends. */
Ticks thread_cpu_time(unsigned long native_id)
{
    uint64_t own_id;
    if (!pthread_threadid_np(NULL, &own_id) && own_id == native_id) return own_cpu_time();
    struct proc_threadinfo info;
    if (proc_pidinfo(getpid(), PROC_PIDTHREADID64INFO, native_id, &info, sizeof info) != (int)sizeof info) return -1;
    return (Ticks)(info.pth_user_time + info.pth_system_time);
}

Ticks other_threads_cpu_time(void)
{
    Ticks own = own_cpu_time();
    return (Ticks)clock_gettime_nsec_np(CLOCK_PROCESS_CPUTIME_ID) - own;
}

bool thread_waits_for_no_thread(unsigned long native_id)
{
    (void)native_id;
    return false;
}

void background_change_core(void) {}

bool read_memory(void *into, const void *from, size_t size)
{
    vm_size_t copied = 0;
    kern_return_t result = vm_read_overwrite(mach_task_self(), (uintptr_t)from, size, (uintptr_t)into, &copied);
    return !size || (result == KERN_SUCCESS && copied == size);
}

void prefer_huge_pages(void *block, size_t size) { (void)block, (void)size; }
