/* A growing array and a hash map. Both start zeroed, use malloc, and need no GIL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    char *items;
    size_t length, capacity;
} Vector;

bool vector_grow(Vector *vector, size_t item_size);
void vector_clear(Vector *vector);

/* An uninitialised item, or NULL without memory. It invalidates pointers to earlier items. */
static inline void *vector_push(Vector *vector, size_t item_size)
{
    if (vector->length == vector->capacity && !vector_grow(vector, item_size)) return NULL;
    return vector->items + item_size * vector->length++;
}

#define PUSH(vector, Type) ((Type *)vector_push(&(vector), sizeof(Type)))
#define ITEM(vector, Type, index) (((Type *)(vector).items)[index])
#define EACH(Type, item, vector)                                                                                       \
    for (Type *item = (Type *)(vector).items; item && item < (Type *)(vector).items + (vector).length; item++)

/* Keys and values are never zero. */
typedef struct {
    uint64_t key;
    uintptr_t value;
} MapSlot;

typedef struct {
    MapSlot *slots;
    size_t mask, length;
} Map;

static inline MapSlot *map_slot(const Map *map, uint64_t key)
{
    size_t index = (size_t)(key * 0x9E3779B97F4A7C15u >> 32);
    while (map->slots[index & map->mask].key != key && map->slots[index & map->mask].key) index++;
    return &map->slots[index & map->mask];
}

static inline uintptr_t map_get(const Map *map, uint64_t key) { return map->slots ? map_slot(map, key)->value : 0; }

bool map_set(Map *map, uint64_t key, uintptr_t value);
void map_clear(Map *map);
