/* The background thread and forks, which are the same on Linux and macOS but for the timed wait. */
#include "../system.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t wake;
static pthread_t thread;
static void (*background_work)(void), (*in_child)(void);

void background_lock(void) { pthread_mutex_lock(&mutex); }
void background_unlock(void) { pthread_mutex_unlock(&mutex); }
void background_wake(void) { pthread_cond_signal(&wake); }

static struct timespec timespec_of(int64_t nanoseconds)
{
    return (struct timespec){nanoseconds / 1000000000, nanoseconds % 1000000000};
}

void background_wait(int64_t nanoseconds)
{
#ifdef __APPLE__
    struct timespec interval = timespec_of(nanoseconds);
    pthread_cond_timedwait_relative_np(&wake, &mutex, &interval);
#else
    struct timespec due = timespec_of(monotonic_ns() + nanoseconds);
    pthread_cond_timedwait(&wake, &mutex, &due);
#endif
}

static void *run_work(void *unused)
{
#ifdef __APPLE__
    /* The timers of lower classes are put off, to fire together. */
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
#endif
    background_work();
    return unused;
}

bool background_start(void (*work)(void))
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    pthread_cond_init(&wake, &attributes);
    pthread_condattr_destroy(&attributes);
    background_work = work;
    /* The thread inherits a full mask, so that an interrupt always goes to a thread that can act on it. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = pthread_create(&thread, NULL, run_work, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!has_started) pthread_cond_destroy(&wake);
    return has_started;
}

void background_join(void)
{
    pthread_join(thread, NULL);
    pthread_cond_destroy(&wake);
}

static void enter_child(void)
{
    pthread_mutex_init(&mutex, NULL);
    in_child();
}

void call_in_forked_child(void (*function)(void))
{
    in_child = function;
    pthread_atfork(NULL, NULL, enter_child);
}
