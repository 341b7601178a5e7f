/* Arrow carries its own mimalloc and jemalloc, so its blocks are seen in the virtual methods of its memory pools.
 *
 * The pools' methods are not exported, but those of ProxyMemoryPool are. Their names vouch for the signatures, and
 * their places in its table are the same in every pool. A Status is one pointer, NULL for success, and is returned
 * through a hidden first argument on x86-64. Elsewhere C cannot express that, and the pools count as mappings. */
#include "linking.h"

#ifdef __x86_64__

#include <dlfcn.h>

#define MOST_METHODS 12

enum { ALLOCATE, REALLOCATE, FREE, METHOD_COUNT };

typedef void **Status;
typedef void **const *Pool;

/* Filled in once. The library is then kept loaded. */
static struct {
    void **table, *originals[METHOD_COUNT];
} pools[2];
static int places[METHOD_COUNT];
static uintptr_t known_base;

static void *original(Pool pool, int method) { return pools[*pool == pools[1].table].originals[method]; }

static Status hook_allocate(Status status, Pool pool, size_t size, size_t alignment, void **address)
{
    Status (*allocate)(Status, Pool, size_t, size_t, void **) = original(pool, ALLOCATE);
    allocate(status, pool, size, alignment, address);
    if (!*status && size) on_allocation(*address, size, HEAP, countdown_of_thread());
    return status;
}

static Status hook_reallocate(Status status, Pool pool, size_t old_size, size_t size, size_t alignment, void **address)
{
    Status (*reallocate)(Status, Pool, size_t, size_t, size_t, void **) = original(pool, REALLOCATE);
    size_t inherited = before_resize(*address, old_size);
    reallocate(status, pool, old_size, size, alignment, address);
    if (*status) size = old_size;
    after_resize(size ? *address : NULL, size, countdown_of_thread(), inherited);
    return status;
}

static void hook_free(Pool pool, void *address, size_t size, size_t alignment)
{
    void (*release)(Pool, void *, size_t, size_t) = original(pool, FREE);
    on_release(address, size, HEAP);
    release(pool, address, size, alignment);
}

static bool find_places(void *handle)
{
    static const char *const names[] = {"_ZN5arrow15ProxyMemoryPool8AllocateEllPPh",
                                        "_ZN5arrow15ProxyMemoryPool10ReallocateElllPPh",
                                        "_ZN5arrow15ProxyMemoryPool4FreeEPhll"};
    void **table = dlsym(handle, "_ZTVN5arrow15ProxyMemoryPoolE");
    if (!table) return false;
    /* An object points past the table's offset and type. */
    table += 2;
    for (int method = 0; method < METHOD_COUNT; method++) {
        void *address = dlsym(handle, names[method]);
        for (places[method] = 0; table[places[method]] != address;)
            if (++places[method] == MOST_METHODS) return false;
        if (!address) return false;
    }
    return true;
}

/* The system's pool is left out, since it calls `posix_memalign`. */
static void find_pools(const Library *library)
{
    static const char *const names[] = {"_ZN5arrow20mimalloc_memory_poolEPPNS_10MemoryPoolE",
                                        "_ZN5arrow20jemalloc_memory_poolEPPNS_10MemoryPoolE"};
    if (!find_places(library->handle) || !dlopen(library->name, RTLD_LAZY | RTLD_NOLOAD)) return;
    known_base = library->base;
    for (size_t index = 0; index < Py_ARRAY_LENGTH(names); index++) {
        Status (*get_pool)(Status, Pool *) = dlsym(library->handle, names[index]);
        void *error = NULL;
        Pool pool = NULL;
        if (!get_pool || *get_pool(&error, &pool) || !pool) continue;
        pools[index].table = *pool;
        for (int method = 0; method < METHOD_COUNT; method++) pools[index].originals[method] = (*pool)[places[method]];
    }
}

bool arrow_redirect(const Library *library, bool is_on)
{
    static void *const hooks[] = {hook_allocate, hook_reallocate, hook_free};
    if (!known_base && is_on && strstr(library->name, "/libarrow.so")) find_pools(library);
    if (!known_base || library->base != known_base) return false;
    bool succeeded = true;
    for (size_t index = 0; index < Py_ARRAY_LENGTH(pools); index++)
        for (int method = 0; pools[index].table && method < METHOD_COUNT; method++)
            succeeded &= library_write(library, &pools[index].table[places[method]],
                                       is_on ? hooks[method] : pools[index].originals[method]);
    return succeeded;
}

#else

bool arrow_redirect(const Library *Py_UNUSED(library), bool Py_UNUSED(is_on)) { return false; }

#endif
