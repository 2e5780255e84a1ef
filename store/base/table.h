/* A hash table from non-zero 64-bit keys to 64-bit values or pointers. Zeroed is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table_slot {
    uint64_t key; /* 0 in a free slot */
    union {
        uint64_t number;
        void *pointer;
    };
};

struct table {
    struct table_slot *slots; /* walk all `capacity` of them to visit every key */
    size_t capacity;
    size_t count;
};

void table_release(struct table *table);
/* A slot stays valid until the next add or remove. */
struct table_slot *table_find(const struct table *table, uint64_t key);
/* Finds the key, or adds it with the value 0. */
struct table_slot *table_add(struct table *table, uint64_t key) __attribute__((returns_nonnull));
void table_remove(struct table *table, uint64_t key);
/* Appends them, in no order, to an array that ARRAY_PUSH grows. */
void table_list_keys(const struct table *table, uint64_t **keys, size_t *count);
