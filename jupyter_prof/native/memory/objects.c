/* Hooks on Python's own allocator, for the small objects that it keeps in pools. All of it runs with the GIL. */
#include "linking.h"

#define ALIGNMENT 16

typedef struct {
    PyMemAllocatorDomain domain;
    PyMemAllocatorEx next;
} Chain;

static Chain chains[] = {{.domain = PYMEM_DOMAIN_MEM}, {.domain = PYMEM_DOMAIN_OBJ}};
static size_t largest;
static int64_t countdown;
static bool was_reached;

static inline void *allocated(void *address, size_t size)
{
    if (size <= largest) on_allocation(address, (size + ALIGNMENT - 1) & -(size_t)ALIGNMENT, OBJECT, &countdown);
    return address;
}

static void *hook_malloc(void *context, size_t size)
{
    const PyMemAllocatorEx *next = context;
    return allocated(next->malloc(next->ctx, size), size);
}

static void *hook_calloc(void *context, size_t count, size_t size)
{
    const PyMemAllocatorEx *next = context;
    was_reached = true;
    return allocated(next->calloc(next->ctx, count, size), count * size);
}

static void *hook_realloc(void *context, void *address, size_t size)
{
    const PyMemAllocatorEx *next = context;
    on_release(address, 0, OBJECT);
    return allocated(next->realloc(next->ctx, address, size), size);
}

static void hook_free(void *context, void *address)
{
    const PyMemAllocatorEx *next = context;
    on_release(address, 0, OBJECT);
    next->free(next->ctx, address);
}

/* tracemalloc wraps the hooks if it starts after them, and drops them if it started before them and then stops. */
static bool is_in_chain(const Chain *chain)
{
    PyMemAllocatorEx first;
    PyMem_GetAllocator(chain->domain, &first);
    was_reached = false;
    first.free(first.ctx, first.calloc(first.ctx, 1, 1));
    return was_reached;
}

void objects_redirect(size_t largest_pooled)
{
    largest = largest_pooled;
    for (Chain *chain = chains; chain < chains + Py_ARRAY_LENGTH(chains); chain++) {
        if (is_in_chain(chain)) continue;
        PyMem_GetAllocator(chain->domain, &chain->next);
        PyMemAllocatorEx hooks = {&chain->next, hook_malloc, hook_calloc, hook_realloc, hook_free};
        PyMem_SetAllocator(chain->domain, &hooks);
    }
}

/* Hooks that another tool has wrapped must stay. The next run uses them again. */
bool objects_restore(void)
{
    bool were_in_place = true;
    for (Chain *chain = chains; chain < chains + Py_ARRAY_LENGTH(chains); chain++) {
        were_in_place &= is_in_chain(chain);
        PyMemAllocatorEx first;
        PyMem_GetAllocator(chain->domain, &first);
        if (first.malloc == hook_malloc) PyMem_SetAllocator(chain->domain, &chain->next);
    }
    return were_in_place;
}
