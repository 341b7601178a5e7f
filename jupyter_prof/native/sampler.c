#include "sampler.h"

#include "flow.h"
#include "iterators.h"
#include "recorder.h"

#define MOST_THREADS 512
#define MOST_ATTEMPTS 4
#define RESCAN_NS 2e7
#define LEAST_NATIVE_NS 2e5
#define LARGEST_LUMP_NS 2e7
#define MOST_BUSY_SHARE 0.03 /* Of a core. Many threads or deep stacks make a round costly. */
#define ROUNDS_A_RECKONING 64
#define ROUNDS_BETWEEN_MOVES 16
#define INTERVAL_IN_A_POOL_NS 4e6
#define ROUNDS_BEFORE_DOZING 4
#define DOZE_NS 50000000

Sampled sampled;

/* The sampler's own memory of a Python thread. */
typedef struct {
    PyThreadState *address;
    uint64_t id;
    unsigned long native_id;
    Ticks cpu, used; /* Its processor time at the last sample, and since the one before. Below zero if unknown. */
    Ticks last_busy;
    Ticks in_hand; /* The part of a lump of processor time that no sample has been given yet. */
    Thread *thread; /* The tracer's record, as it was last found. */
    bool was_sampled;
    int32_t node, stack; /* Of the last sample. They stand while the thread uses no processor time. */
} Target;

/* The background lock guards `sampled` and all of this. The sampler holds it except while it waits. */
static struct {
    bool is_running, must_stop;
    _Atomic bool is_dozing;
    PyInterpreterState *interpreter;
    Target targets[MOST_THREADS];
    int target_count;
    PyThreadState *first_target;
    Ticks scanned_at;
    Ticks other_cpu; /* Of the whole process, but for this thread. */
    Ticks native; /* What Python's threads do not account for, and no sample has been given yet. */
    struct {
        Counter counter;
        int64_t at_zero, loop;
    } gauge;
} sampler;

static size_t most_samples;
static _Atomic int64_t fixed_interval_ns;

void sampler_fix_interval(int64_t nanoseconds) { fixed_interval_ns = nanoseconds; }

void sampler_set_room(size_t sample_bytes, size_t stack_bytes)
{
    most_samples = sample_bytes / (sizeof(SampleRow) + sizeof(GaugeRow) / 2);
    sampled.stacks.room = stack_bytes;
}

void sampler_lock(void) { background_lock(); }
void sampler_unlock(void) { background_unlock(); }

/* From 0 up to 1. */
static double random_share(uint32_t *seed)
{
    *seed = *seed * 1664525 + 1013904223;
    return (*seed >> 8) / (double)(1 << 24);
}

static void scan_threads(Ticks now)
{
    static Target earlier[MOST_THREADS];
    int earlier_count = sampler.target_count;
    memcpy(earlier, sampler.targets, (size_t)earlier_count * sizeof(Target));
    sampler.target_count = 0;
    sampler.scanned_at = now;
    PyThreadState copy, *address = sampler.first_target = PyInterpreterState_ThreadHead(sampler.interpreter);
    for (; address && sampler.target_count < MOST_THREADS; address = copy.next) {
        if (!read_memory(&copy, address, sizeof copy) || copy.interp != sampler.interpreter) return;
        Target *target = &sampler.targets[sampler.target_count++];
        *target = (Target){address, copy.id, copy.native_thread_id, .cpu = -1, .node = NONE, .stack = NO_STACK};
        for (int index = 0; index < earlier_count; index++)
            if (earlier[index].id == copy.id && earlier[index].native_id == copy.native_thread_id)
                *target = earlier[index];
        /* A new thread learns its id only when it runs. */
        if (!copy.native_thread_id) sampler.first_target = NULL;
    }
}

/* The clocks of threads on other cores lag by up to a scheduler tick, so `native` can dip below zero for a while. */
static void read_processor_times(Ticks now)
{
    Ticks in_python = 0;
    bool is_known = sampler.other_cpu > 0;
    for (Target *target = sampler.targets; target < sampler.targets + sampler.target_count; target++) {
        Ticks cpu = thread_cpu_time(target->native_id);
        target->used = cpu < 0 || target->cpu < 0 ? -1 : cpu - target->cpu;
        is_known &= (cpu < 0) == (target->cpu < 0);
        target->cpu = cpu;
        in_python += Py_MAX(target->used, 0);
        if (target->used) target->last_busy = now;
    }
    Ticks other_cpu = other_threads_cpu_time();
    if (is_known) sampler.native += other_cpu - sampler.other_cpu - in_python;
    sampler.other_cpu = other_cpu;
}

/* Native threads are taken to work for the Python thread that ran last, unless that sleeps or waits for input. */
static void give_native_time(size_t row, const Target *target)
{
    if (sampler.native < from_ns(LEAST_NATIVE_NS)) return;
    SampleRow *sample = target ? &ITEM(sampled.samples, SampleRow, row) : NULL;
    if (sample && !(sample->wait > sample->weight / 2 && thread_waits_for_no_thread(target->native_id)))
        sample->native = sampler.native;
    sampler.native = 0;
}

/* A lump is spread over the samples that follow it. The limit is for one that came while no samples were taken. */
static Ticks share_of_lump(Target *target, Ticks weight)
{
    Ticks in_hand = target->in_hand + target->used, share = Py_MIN(in_hand, weight);
    target->in_hand = Py_MIN(in_hand - share, from_ns(LARGEST_LUMP_NS));
    return share;
}

static void sample_thread(Target *target, Ticks weight, Ticks now)
{
    Thread *thread = target->thread;
    if (!thread || thread->state_id != target->id)
        for (thread = run.threads; thread && thread->state_id != target->id;) thread = thread->next;
    target->thread = thread;
    Node *node = thread ? thread->node : NULL;
    /* Until something is retired, a thread outside watched code is running none of the user's. */
    if (run.paused || (thread && thread->is_on_errand) || (!node && !run.first_retirement)) {
        target->was_sampled = false;
        return;
    }
    Ticks used = target->used < 0 ? weight : cpu_time_comes_in_lumps ? share_of_lump(target, weight) : target->used;
    if (!target->was_sampled) used = Py_MAX(used, 1);
    target->was_sampled = true;
    if (!used && !(thread && thread->has_run_watched_code)) return;
    /* A stack that changed under the read is tried again. To drop it would hide code that makes many calls. */
    if (used || cpu_time_comes_in_lumps) target->stack = NO_STACK;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && target->stack == NO_STACK; attempt++) {
        PyThreadState copy;
        if (!read_memory(&copy, target->address, sizeof copy) || copy.id != target->id) return;
        node = thread ? thread->node : NULL;
        Landmark anchor = node ? (Landmark){thread->anchor, node->context->code->object} : (Landmark){0};
        target->node = node ? node->id : NONE;
        Landmark floor = {thread && !thread->index ? run.floor : NULL, run.floor_code};
        target->stack = stacks_read(&sampled.stacks, &copy, anchor, floor, now);
    }
    SampleRow *row = target->stack == NO_STACK ? NULL : PUSH(sampled.samples, SampleRow);
    if (row)
        *row = (SampleRow){now,          weight,       Py_MAX(weight - used, 0), 0, (int64_t)target->native_id,
                           target->node, target->stack};
    else sampled.missed += node != NULL;
}

static void sample_threads(Ticks weight, Ticks now)
{
    read_processor_times(now);
    const Target *latest = NULL;
    size_t latest_row = 0;
    for (Target *target = sampler.targets; target < sampler.targets + sampler.target_count; target++) {
        size_t row = sampled.samples.length;
        sample_thread(target, weight, now);
        bool is_later = !latest || target->last_busy > latest->last_busy ||
                        (target->last_busy == latest->last_busy && target->used > latest->used);
        if (row == sampled.samples.length || target->node == NONE || !is_later) continue;
        latest = target;
        latest_row = row;
    }
    give_native_time(latest_row, latest);
}

/* Of two old samples of a thread, one comes to stand for both, by a chance in proportion to its weight. Pairs that are
 * already heavy are left alone, so that all of the run keeps about the same resolution. */
static void thin_samples(uint32_t *seed)
{
    SampleRow *rows = (SampleRow *)sampled.samples.items;
    size_t old = sampled.samples.length - sampled.samples.length / 8, kept = 0;
    double heaviest = 0;
    for (size_t index = 0; index < old; index++) heaviest += 4 * (double)rows[index].weight / (double)old;
    Map latest = {0};
    for (size_t index = 0; index < sampled.samples.length; index++) {
        SampleRow row = rows[index];
        /* Threads that come and go would each keep a sample. */
        uint64_t key = (uint64_t)row.thread % (most_samples / 8 + 1) + 1;
        uintptr_t place = index < old ? map_get(&latest, key) : 0;
        SampleRow *sum = place ? &rows[place - 1] : NULL;
        if (!sum || (double)(sum->weight + row.weight) > heaviest) {
            rows[kept++] = row;
            map_set(&latest, key, kept);
            continue;
        }
        SampleRow both = random_share(seed) * (double)(sum->weight + row.weight) < (double)row.weight ? row : *sum;
        double scale = (double)(sum->weight + row.weight) / (double)Py_MAX(both.weight, 1);
        *sum = (SampleRow){sum->time,
                           sum->weight + row.weight,
                           (Ticks)((double)both.wait * scale),
                           sum->native + row.native,
                           both.thread,
                           both.node,
                           both.stack};
    }
    sampled.samples.length = kept;
    sampled.is_thinned = true;
    map_clear(&latest);
}

static void thin_gauges(void)
{
    for (size_t index = 0; 2 * index < sampled.gauges.length; index++)
        ITEM(sampled.gauges, GaugeRow, index) = ITEM(sampled.gauges, GaugeRow, 2 * index);
    sampled.gauges.length = (sampled.gauges.length + 1) / 2;
}

static void read_gauge(Ticks now)
{
    uint64_t position;
    if (!counter_read(sampler.gauge.counter, &position)) return;
    GaugeRow *row = PUSH(sampled.gauges, GaugeRow);
    int64_t passes = (int64_t)(position - (uint64_t)sampler.gauge.at_zero);
    if (row) *row = (GaugeRow){now, sampler.gauge.loop, passes};
}

/* 1 ms at first. A long run needs fewer samples a second, and may be sharing its core with the sampler. */
static int64_t next_interval_ns(Ticks now, double round_ns, uint32_t *seed)
{
    double elapsed = (double)(now - run.start) / ticks_per_ns;
    double interval = Py_MAX(Py_MIN(Py_MAX(elapsed / 2000, 1e6), 1e7), elapsed / 20000);
    interval = Py_MAX(interval, Py_MIN(round_ns / MOST_BUSY_SHARE, 1e7));
    if (run.shares_cores) interval = Py_MAX(interval, INTERVAL_IN_A_POOL_NS);
    if (fixed_interval_ns > 0) interval = (double)fixed_interval_ns;
    /* Jitter, so as not to fall in step with a loop. */
    return (int64_t)(interval * (0.5 + random_share(seed)));
}

/* Through a long pause, so as to take no time from a core that it shares. The limit makes up for a missed signal. */
static void doze(void)
{
    sampler.is_dozing = true;
    while (run.paused && !sampler.must_stop && !sampler.gauge.counter.address) background_wait(DOZE_NS);
    sampler.is_dozing = false;
}

/* Without the lock, whose holder may be waiting for the GIL. */
void sampler_rouse(void)
{
    if (sampler.is_running && sampler.is_dozing) background_wake();
}

/* In nanoseconds of this thread's processor time, since `used` was last read. */
static double cost_of_a_round(Ticks *used)
{
    Ticks before = *used;
    *used = Py_MAX(thread_cpu_time(PyThread_get_thread_native_id()), before);
    return (double)(*used - before) / ticks_per_ns / ROUNDS_A_RECKONING;
}

/* Whether a busy thread has stood still since this round began. In a virtual machine, Linux wakes the sampler on the
 * core where it slept, even if that stops the user's code while another core is idle. */
static bool is_in_the_way(Ticks weight)
{
    if (cpu_time_comes_in_lumps || run.shares_cores) return false;
    for (const Target *target = sampler.targets; target < sampler.targets + sampler.target_count; target++)
        if (target->used > weight / 2 && thread_cpu_time(target->native_id) == target->cpu) return true;
    return false;
}

static void sample_until_stopped(void)
{
    uint32_t seed = (uint32_t)run.start;
    int paused_rounds = 0;
    double round_ns = 0;
    Ticks used = 0;
    uint64_t rounds = 0;
    sampler_lock();
    for (Ticks last = run.start; !sampler.must_stop;) {
        background_wait(next_interval_ns(last, round_ns, &seed));
        if (sampler.must_stop) break;
        Ticks now = clock_now();
        read_gauge(now);
        bool has_new_thread = PyInterpreterState_ThreadHead(sampler.interpreter) != sampler.first_target;
        if (has_new_thread || now - sampler.scanned_at > from_ns(RESCAN_NS)) scan_threads(now);
        sample_threads(now - last, now);
        if (++rounds % ROUNDS_A_RECKONING == 0) round_ns = cost_of_a_round(&used);
        if (rounds % ROUNDS_BETWEEN_MOVES == 2 && is_in_the_way(now - last)) background_change_core();
        if (sampled.samples.length > most_samples) thin_samples(&seed);
        if (sampled.gauges.length > most_samples / 2) thin_gauges();
        last = now;
        paused_rounds = run.paused ? paused_rounds + 1 : 0;
        if (paused_rounds < ROUNDS_BEFORE_DOZING) continue;
        doze();
        paused_rounds = 0;
        last = clock_now();
    }
    sampler_unlock();
}

bool sampler_start(void)
{
    int copy, original = 0;
    if (!read_memory(&copy, &original, sizeof copy)) return false;
    memset(&sampler, 0, sizeof sampler);
    sampler.interpreter = PyInterpreterState_Get();
    sampler.is_running = background_start(sample_until_stopped);
    return sampler.is_running;
}

void sampler_stop(void)
{
    if (!sampler.is_running) return;
    sampler_lock();
    sampler.must_stop = true;
    background_wake();
    sampler_unlock();
    background_join();
    sampler.is_running = false;
}

void sampler_clear(void)
{
    stacks_clear(&sampled.stacks);
    vector_clear(&sampled.samples);
    vector_clear(&sampled.gauges);
    sampled = (Sampled){0};
}

/* The fork may have caught the sampler halfway through a change, so its memory is dropped unread. */
void sampler_forget_in_child(void)
{
    if (!sampler.is_running) return;
    sampler.is_running = false;
    sampled = (Sampled){0};
}

void sampler_gauge(Loop *loop, Frame *frame)
{
    if (loop->iterator_slot < 0) return;
    uint64_t position;
    Counter counter = counter_of(stack_item(frame, loop->iterator_slot));
    if (!counter_read(counter, &position)) return;
    sampler_lock();
    sampler.gauge.counter = counter;
    sampler.gauge.at_zero = (int64_t)(position - (uint64_t)loop->passes);
    sampler.gauge.loop = loop->id;
    read_gauge(clock_now());
    sampler_unlock();
}
