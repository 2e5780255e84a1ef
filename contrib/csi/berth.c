#include "contrib/csi/berth.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#include "contrib/csi/attributes.h"
#include "contrib/csi/lists.h"
#include "store/base/file.h"
#include "store/base/random.h"

#define RECORD "berth.json"
#define TRASH ".trash" /* not a plain name, so never an id */

enum {
    RECORD_SIZE_MAX = 1 << 20
};

void berth_release(struct berth *berth)
{
    free(berth->id);
    free(berth->name);
    free(berth->location);
    free(berth->target);
    strings_release(&berth->options);
    *berth = (struct berth){0};
}

/* Adds the plain names in a directory. */
static int list_names(const char *path, struct strings *names)
{
    DIR *directory = opendir(path);

    if (!directory)
        return fail_system("cannot list %s", path);
    errno = 0;
    for (const struct dirent *entry; (entry = readdir(directory)); errno = 0)
        if (is_plain_name(slice_of_string(entry->d_name)))
            strings_add(names, entry->d_name);
    int r = errno ? fail_system("cannot list %s", path) : 0;
    closedir(directory);
    return r;
}

char *berth_cache_path(const char *state, const char *id)
{
    return string_format("%s/%s/cache", state, id);
}

bool berth_has_cache(const char *state, const char *id)
{
    AUTO_FREE char *cache = berth_cache_path(state, id);
    AUTO_STRINGS names = {0};
    int r = list_names(cache, &names);

    return r < 0 ? r != -ENOENT : names.count > 0;
}

int berth_load(const char *state, const char *id, struct berth *out)
{
    AUTO_FREE char *path = string_format("%s/%s/" RECORD, state, id);
    const char *name, *location, *target;
    AUTO_BUF text = {0};
    json_t *options;
    int published;
    int r = file_load(path, RECORD_SIZE_MAX, &text);

    if (r == -ENOENT && !berth_has_cache(state, id))
        return 0;
    AUTO_JSON *record = r < 0 ? NULL : json_loads(buf_string(&text), 0, NULL);
    if (json_unpack(record, "{ss ss ss so sb}", "name", &name, "location", &location, "target",
                    &target, "options", &options, "published", &published) < 0 ||
        target[0] != '/' || !strings_from_json(&out->options, options))
        return fail(EUCLEAN,
                    "%s is unreadable; store the cache beside it with `berthfs recover`, then "
                    "remove their directory",
                    path);
    out->id = string_copy(id);
    out->name = string_copy(name);
    out->location = string_copy(location);
    out->target = string_copy(target);
    out->published = published;
    return 1;
}

int berth_save(const char *state, const struct berth *berth)
{
    AUTO_FREE char *directory = string_format("%s/%s", state, berth->id);
    AUTO_FREE char *path = string_format("%s/" RECORD, directory);
    AUTO_FREE char *draft = string_format("%s.new", path);
    AUTO_JSON *record = json_pack("{ss ss ss so sb}", "name", berth->name, "location",
                                  berth->location, "target", berth->target, "options",
                                  text_json_list(&berth->options), "published", berth->published);

    TRY(directory_make_all(directory, 0700));
    AUTO_CLOSE int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || json_dumpfd(record, fd, JSON_INDENT(2)) < 0 || fsync(fd) < 0 ||
        rename(draft, path) < 0)
        return fail_system("cannot write %s", path);
    TRY(directory_sync(directory));
    return directory_sync(state);
}

int berth_remove(const char *state, const char *id)
{
    AUTO_FREE char *directory = string_format("%s/%s", state, id);
    AUTO_FREE char *trash =
        string_format("%s/" TRASH "/%llx", state, (unsigned long long)random_id());

    if (rename(directory, trash) < 0 && errno != ENOENT)
        return fail_system("cannot remove %s", directory);
    TRY(directory_sync(state));
    return directory_remove_all(trash);
}

int berths_list(const char *state, struct strings *ids)
{
    return list_names(state, ids);
}

int berths_tidy(const char *state)
{
    AUTO_FREE char *trash = string_format("%s/" TRASH, state);

    TRY(directory_remove_all(trash));
    return directory_make_all(trash, 0700);
}
