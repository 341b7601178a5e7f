/* A native thread that looks at what every Python thread is running. It never takes the GIL and sends no signal. */
#pragma once

#include "plan.h"
#include "stack_reader.h"

/* `node` is the traced line that the time was charged to, or -1. The stack starts at that line's frame.
 * `native` is the processor time that threads without Python code used for it. */
typedef struct {
    int64_t time, weight, wait, native, thread;
    int32_t node, stack;
} SampleRow;

/* How far a retired loop had come. */
typedef struct {
    int64_t time, loop, passes;
} GaugeRow;

typedef struct {
    Stacks stacks;
    Vector samples, gauges;
    int64_t missed;
    bool is_thinned;
} Sampled;

/* To be read while the sampler is stopped, or between sampler_lock() and sampler_unlock(). */
extern Sampled sampled;

/* Before the start. */
void sampler_set_room(size_t sample_bytes, size_t stack_bytes);
/* For stress tests. With 0 the sampler chooses again. */
void sampler_fix_interval(int64_t nanoseconds);
/* False where this process may not read its own memory, or start a thread. */
bool sampler_start(void);
void sampler_stop(void);
/* A pause has ended. */
void sampler_rouse(void);
void sampler_clear(void);
void sampler_lock(void);
void sampler_unlock(void);
void sampler_forget_in_child(void);

/* From now on, reads the position of this loop's iterator with each sample, if it is of a kind that has one. */
void sampler_gauge(Loop *loop, Frame *frame);
