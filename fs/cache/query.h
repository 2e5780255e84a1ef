/* Running SQL on a database: for the files of this folder alone. */
#pragma once

#include <sqlite3.h>

#include "fs/cache/database.h"

struct value {
    bool is_bytes;
    uint64_t number;
    struct slice bytes;
};
#define NUMBER(n) ((struct value){.number = (n)})
#define BYTES(b) ((struct value){.is_bytes = true, .bytes = (b)})

struct query {
    struct database *db;
    sqlite3_stmt *statement; /* NULL once the database has failed */
};

/* sql is a literal, by whose address the prepared statement is kept. So a query cannot be started
 * again while it is in use. Bytes are borrowed until it ends. */
struct query query_start(struct database *db, const char *sql, const struct value *values,
                         size_t count);
void query_end(struct query *query);
bool query_next(struct query *query);
uint64_t query_number(const struct query *query, int column);
struct slice query_bytes(const struct query *query, int column); /* valid until the next row */
void query_run(struct query query);

#define QUERY_OF(db, sql, ...)                                                                     \
    query_start(db, sql, (struct value[]){__VA_ARGS__}, COUNT_OF(((struct value[]){__VA_ARGS__})))
/* `QUERY(rows, db, "SELECT ...", NUMBER(ino)); while (query_next(&rows)) ...` */
#define QUERY(name, db, sql, ...)                                                                  \
    SCOPED(query_end) struct query name = QUERY_OF(db, sql, __VA_ARGS__)
#define CHANGE(db, sql, ...) query_run(QUERY_OF(db, sql, __VA_ARGS__))

/* Breaks the database over a row that cannot be what this release wrote. */
void query_found_damage(const struct query *query);
