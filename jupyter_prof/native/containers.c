#include "containers.h"

#include "system.h"

#include <stdlib.h>

bool vector_grow(Vector *vector, size_t item_size)
{
    size_t capacity = vector->capacity ? 2 * vector->capacity : 16;
    char *items = realloc(vector->items, capacity * item_size);
    if (!items) return false;
    /* A page fault for every 170 spans would cost a tenth of recording them. */
    prefer_huge_pages(items, capacity * item_size);
    vector->items = items;
    vector->capacity = capacity;
    return true;
}

void vector_clear(Vector *vector)
{
    free(vector->items);
    *vector = (Vector){0};
}

static bool map_grow(Map *map)
{
    size_t size = map->slots ? 2 * (map->mask + 1) : 256;
    Map grown = {calloc(size, sizeof(MapSlot)), size - 1, map->length};
    if (!grown.slots) return false;
    for (size_t index = 0; map->slots && index <= map->mask; index++)
        if (map->slots[index].key) *map_slot(&grown, map->slots[index].key) = map->slots[index];
    free(map->slots);
    *map = grown;
    return true;
}

bool map_set(Map *map, uint64_t key, uintptr_t value)
{
    if (2 * map->length >= map->mask && !map_grow(map)) return false;
    MapSlot *slot = map_slot(map, key);
    map->length += !slot->key;
    *slot = (MapSlot){key, value};
    return true;
}

void map_clear(Map *map)
{
    free(map->slots);
    *map = (Map){0};
}
