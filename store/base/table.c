#include "store/base/table.h"

#include "store/base/memory.h"

static size_t home_of(const struct table *table, uint64_t key)
{
    key = (key ^ key >> 32) * 0x9e3779b97f4a7c15ULL;
    return (key ^ key >> 32) & (table->capacity - 1);
}

/* The key's slot, or the free one where it belongs. */
static struct table_slot *probe(const struct table *table, uint64_t key)
{
    size_t at = home_of(table, key);

    while (table->slots[at].key && table->slots[at].key != key)
        at = (at + 1) & (table->capacity - 1);
    return &table->slots[at];
}

void table_release(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}

struct table_slot *table_find(const struct table *table, uint64_t key)
{
    struct table_slot *slot = table->count ? probe(table, key) : NULL;

    return slot && slot->key ? slot : NULL;
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->capacity = old.capacity ? old.capacity * 2 : 16;
    table->slots = memory_new(table->capacity * sizeof(*table->slots));
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *probe(table, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

struct table_slot *table_add(struct table *table, uint64_t key)
{
    if (table->count * 4 >= table->capacity * 3)
        grow(table);
    struct table_slot *slot = probe(table, key);
    if (!slot->key) {
        *slot = (struct table_slot){.key = key};
        table->count++;
    }
    return slot;
}

/* Moves later keys of the same run back into the gap, so that no tombstone is needed. */
void table_remove(struct table *table, uint64_t key)
{
    struct table_slot *slot = table_find(table, key);
    size_t mask = table->capacity - 1;

    if (!slot)
        return;
    size_t gap = slot - table->slots;
    for (size_t at = (gap + 1) & mask; table->slots[at].key; at = (at + 1) & mask) {
        if (((at - home_of(table, table->slots[at].key)) & mask) >= ((at - gap) & mask)) {
            table->slots[gap] = table->slots[at];
            gap = at;
        }
    }
    table->slots[gap].key = 0;
    table->count--;
}

void table_list_keys(const struct table *table, uint64_t **keys, size_t *count)
{
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].key)
            ARRAY_PUSH(*keys, *count, table->slots[i].key);
}
