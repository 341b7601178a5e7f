/* What stands in for the C library's allocator, and for the call in which PyTorch's GPU allocator reports. */
#include "linking.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#define STRIPE_BITS 6

/* c10::Device. Type 0 is the processor, whose tensors come from `posix_memalign`. */
typedef struct {
    int8_t type, index;
} TorchDevice;

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*mmap)(void *, size_t, int, int, int, off_t);
    int (*munmap)(void *, size_t);
    void *(*dlsym)(void *, const char *);
    void (*ffi_call)(void *, void *, void *, void **);
    void (*report_to_torch)(void *, int64_t, size_t, size_t, TorchDevice);
} real;

size_t (*size_of_block)(void *address);

/* Threads are spread over these, since thread-local storage in a module is itself allocated on first use. */
static struct {
    _Alignas(64) int64_t bytes;
} countdowns[1 << STRIPE_BITS];

int64_t *countdown_of_thread(void)
{
    return &countdowns[(uintptr_t)pthread_self() * 0x9E3779B97F4A7C15u >> (64 - STRIPE_BITS)].bytes;
}

static void *allocated(void *address, size_t size)
{
    on_allocation(address, size, HEAP, countdown_of_thread());
    return address;
}

static size_t size_if_needed(void *address)
{
    return ledger.is_open && address && size_of_block ? size_of_block(address) : 0;
}

static void *hook_malloc(size_t size) { return allocated(real.malloc(size), size); }
static void *hook_calloc(size_t count, size_t size) { return allocated(real.calloc(count, size), count * size); }
static void *hook_aligned_alloc(size_t unit, size_t size) { return allocated(real.aligned_alloc(unit, size), size); }
static void *hook_memalign(size_t unit, size_t size) { return allocated(real.memalign(unit, size), size); }

static int hook_posix_memalign(void **address, size_t unit, size_t size)
{
    int error = real.posix_memalign(address, unit, size);
    if (!error) allocated(*address, size);
    return error;
}

static void hook_free(void *address)
{
    on_release(address, size_if_needed(address), HEAP);
    real.free(address);
}

/* The old block leaves the ledger first, since another thread can get its address before `realloc` has returned. */
static void *hook_realloc(void *address, size_t size)
{
    size_t old_size = size_if_needed(address), inherited = before_resize(address, old_size);
    void *moved = real.realloc(address, size);
    bool has_failed = !moved && size;
    after_resize(has_failed ? address : moved, has_failed ? old_size : size, countdown_of_thread(), inherited);
    return moved;
}

static void *hook_mmap(void *wanted, size_t size, int protection, int flags, int file, off_t offset)
{
    void *address = real.mmap(wanted, size, protection, flags, file, offset);
    bool is_new_memory = flags & MAP_ANONYMOUS && !(flags & MAP_FIXED) && protection & PROT_WRITE;
    if (address != MAP_FAILED && is_new_memory && size >= ledger.large)
        on_allocation(address, size, MAPPING, countdown_of_thread());
    return address;
}

static int hook_munmap(void *address, size_t size)
{
    if (ledger.is_open && ledger_may_hold(address)) ledger_unmap(address, size);
    return real.munmap(address, size);
}

/* `dlopen` itself cannot be wrapped: it searches for a library along the paths of whoever calls it. */
static void *hook_dlsym(void *handle, const char *name)
{
    if (handle != RTLD_NEXT) linking_redirect_new();
    return real.dlsym(handle, name);
}

/* ctypes calls a function by its address, not through a table. */
static void hook_ffi_call(void *description, void *function, void *result, void **arguments)
{
    for (const Redirect *redirect = redirects; redirect->reach == EVERYWHERE; redirect++)
        if (function && function == *redirect->original) function = redirect->hook;
    real.ffi_call(description, function, result, arguments);
}

/* The size is negative for a release. */
static void hook_report_to_torch(void *address, int64_t size, size_t held, size_t reserved, TorchDevice device)
{
    if (device.type && size > 0) on_allocation(address, (size_t)size, GPU, countdown_of_thread());
    if (device.type && size < 0) on_release(address, (size_t)-size, GPU);
    real.report_to_torch(address, size, held, reserved, device);
}

#define REDIRECT(symbol, name, reach) {symbol, hook_##name, (void **)&real.name, reach}

/* Those that reach everywhere come first. */
const Redirect redirects[] = {
    REDIRECT("malloc", malloc, EVERYWHERE),
    REDIRECT("calloc", calloc, EVERYWHERE),
    REDIRECT("realloc", realloc, EVERYWHERE),
    REDIRECT("free", free, EVERYWHERE),
    REDIRECT("posix_memalign", posix_memalign, EVERYWHERE),
    REDIRECT("aligned_alloc", aligned_alloc, EVERYWHERE),
    REDIRECT("memalign", memalign, EVERYWHERE),
    REDIRECT("mmap", mmap, OUTSIDE_ALLOCATORS),
    REDIRECT("mmap64", mmap, OUTSIDE_ALLOCATORS),
    REDIRECT("munmap", munmap, OUTSIDE_ALLOCATORS),
    REDIRECT("dlsym", dlsym, IN_LOADERS),
    REDIRECT("ffi_call", ffi_call, WHERE_LINKED),
    REDIRECT("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", report_to_torch, WHERE_LINKED),
    {0},
};
