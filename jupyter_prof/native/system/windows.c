#include "../system.h"

#define WIN32_LEAN_AND_MEAN
#include <intrin.h>
#include <process.h>
#include <windows.h>

#ifndef CREATE_WAITABLE_TIMER_HIGH_RESOLUTION
#define CREATE_WAITABLE_TIMER_HIGH_RESOLUTION 2
#endif

bool clock_uses_counter;
double ticks_per_ns = 1;
bool cpu_time_comes_in_lumps = true;

static int64_t counts_per_s = 1;
static double ns_per_cycle;

int64_t monotonic_ns(void)
{
    LARGE_INTEGER count;
    QueryPerformanceCounter(&count);
    if (counts_per_s == 10000000) return count.QuadPart * 100;
    int64_t seconds = count.QuadPart / counts_per_s, rest = count.QuadPart % counts_per_s;
    return seconds * 1000000000 + rest * 1000000000 / counts_per_s;
}

Ticks clock_pair(int64_t *nanoseconds) { return *nanoseconds = monotonic_ns(); }

/* Threads' times move only every 16 ms. Their cycles are exact, and on x86-64 are the time-stamp counter's. */
static void calibrate_cycles(void)
{
#if defined(_M_X64) && !defined(_M_ARM64EC)
    ULONG64 cycles = 0;
    if (!QueryThreadCycleTime(GetCurrentThread(), &cycles) || !cycles) return;
    for (int attempt = 0; attempt < 3; attempt++) {
        uint64_t first = __rdtsc();
        int64_t start = monotonic_ns(), end;
        while ((end = monotonic_ns()) < start + 200000) YieldProcessor();
        /* A pause between the two clocks can only lower the ratio. */
        ns_per_cycle = max(ns_per_cycle, (double)(end - start) / (double)(__rdtsc() - first));
    }
    cpu_time_comes_in_lumps = false;
#endif
}

void clock_calibrate(void)
{
    LARGE_INTEGER frequency;
    QueryPerformanceFrequency(&frequency);
    counts_per_s = frequency.QuadPart;
    calibrate_cycles();
}

static Ticks ticks_of(FILETIME time) { return 100 * (Ticks)((uint64_t)time.dwHighDateTime << 32 | time.dwLowDateTime); }

static Ticks cpu_time_of(HANDLE handle, bool is_process)
{
    if (!cpu_time_comes_in_lumps) {
        ULONG64 cycles;
        BOOL is_read = is_process ? QueryProcessCycleTime(handle, &cycles) : QueryThreadCycleTime(handle, &cycles);
        return is_read ? (Ticks)((double)cycles * ns_per_cycle) : -1;
    }
    FILETIME created, ended, kernel, user;
    BOOL is_read = is_process ? GetProcessTimes(handle, &created, &ended, &kernel, &user)
                              : GetThreadTimes(handle, &created, &ended, &kernel, &user);
    return is_read ? ticks_of(kernel) + ticks_of(user) : -1;
}

Ticks thread_cpu_time(unsigned long native_id)
{
    /* This runs between the user's lines, and the next may ask for the last error. */
    DWORD error = GetLastError();
    bool is_own = native_id == GetCurrentThreadId();
    HANDLE thread = is_own ? GetCurrentThread() : OpenThread(THREAD_QUERY_LIMITED_INFORMATION, FALSE, native_id);
    Ticks time = thread ? cpu_time_of(thread, false) : -1;
    if (thread && !is_own) CloseHandle(thread);
    SetLastError(error);
    return time;
}

Ticks other_threads_cpu_time(void)
{
    Ticks own = cpu_time_of(GetCurrentThread(), false);
    return cpu_time_of(GetCurrentProcess(), true) - own;
}

bool thread_waits_for_no_thread(unsigned long native_id)
{
    (void)native_id;
    return false;
}

void background_change_core(void) {}

bool read_memory(void *into, const void *from, size_t size)
{
    SIZE_T copied = 0;
    return !size || (ReadProcessMemory(GetCurrentProcess(), from, into, size, &copied) && copied == size);
}

void prefer_huge_pages(void *block, size_t size) { (void)block, (void)size; }

static SRWLOCK lock = SRWLOCK_INIT;
static HANDLE thread, wake, timer;
static void (*background_work)(void);

void background_lock(void) { AcquireSRWLockExclusive(&lock); }
void background_unlock(void) { ReleaseSRWLockExclusive(&lock); }
void background_wake(void) { SetEvent(wake); }

/* A wait's own timeout is rounded up to 16 ms, so it only stands in for a timer that failed. */
void background_wait(int64_t nanoseconds)
{
    LARGE_INTEGER from_now = {.QuadPart = -(nanoseconds / 100 + 1)};
    HANDLE either[] = {wake, timer};
    background_unlock();
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForMultipleObjects(2, either, FALSE, INFINITE);
    else WaitForSingleObject(wake, (DWORD)(nanoseconds / 1000000 + 1));
    background_lock();
}

static unsigned __stdcall run_work(void *unused)
{
    (void)unused;
    /* On a busy machine a thread of equal priority would wait out the others' turns. */
    SetThreadPriority(GetCurrentThread(), THREAD_PRIORITY_HIGHEST);
    background_work();
    return 0;
}

static void close_handles(void)
{
    if (thread) CloseHandle(thread);
    if (timer) CloseHandle(timer);
    if (wake) CloseHandle(wake);
    thread = timer = wake = NULL;
}

bool background_start(void (*work)(void))
{
    background_work = work;
    wake = CreateEventW(NULL, FALSE, FALSE, NULL);
    timer = CreateWaitableTimerExW(NULL, NULL, CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, TIMER_ALL_ACCESS);
    thread = wake ? (HANDLE)_beginthreadex(NULL, 0, run_work, NULL, 0, NULL) : NULL;
    if (!thread) close_handles();
    return thread != NULL;
}

void background_join(void)
{
    WaitForSingleObject(thread, INFINITE);
    close_handles();
}

void call_in_forked_child(void (*function)(void)) { (void)function; }
