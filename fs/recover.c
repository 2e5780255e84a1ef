#include "fs/recover.h"

#include "fs/commit/session.h"
#include "fs/control/socket.h"
#include "store/base/log.h"

char *recover_command(const struct mount_options *options, const char *location,
                      const char *cache_dir)
{
    struct buf command = {0};

    buf_printf(&command, "berthfs recover ");
    text_add_shell_word(&command, location);
    buf_printf(&command, " --cache-dir ");
    text_add_shell_word(&command, cache_dir);
    if (options->key_file) {
        buf_printf(&command, " --key-file ");
        text_add_shell_word(&command, options->key_file);
    }
    return (char *)command.data;
}

int recover_advise(const struct mount_options *options, const char *location, const char *cache_dir)
{
    AUTO_FREE char *command = recover_command(options, location, cache_dir);

    return fail(E_UNSTORED,
                "%.900s; the work is not confirmed stored, and is kept in the cache. To store it "
                "when no mount has that cache: %s",
                error_message(), command);
}

int recover_location(const char *location, char **out)
{
    OWNED(backend) *backend = NULL;

    TRY(backend_open(location, 0, &backend));
    *out = string_copy(backend->location);
    return 0;
}

static int finish(const struct mount_options *options, const struct place *place, bool discard,
                  struct report *report)
{
    struct volume_options existing = options->volume;
    OWNED(session) *session = NULL;
    struct volume *volume;

    existing.create = false;
    TRY(volume_open(options->location, &existing, &volume));
    TRY(session_reopen(options, volume, place, &session));
    if (discard)
        return session_discard(session, report);
    return session_commit(session, &(struct commit_request){.reason = "recover", .last = true},
                          report);
}

int recover_place(const struct mount_options *options, const char *location,
                  const struct place *place, bool discard, json_t **json)
{
    SCOPED(state_release) struct state state = {0};
    AUTO_REPORT report = {0};

    int r = session_peek(place, &state);
    if (r == -EIO && discard)
        state_release(&state);
    else if (r == -EIO)
        return fail(EIO, "%s; to give it up, add --discard", error_message());
    else
        TRY(r);

    struct mount_options recorded = *options;
    bool has_work = state_has_work(&state);
    bool same_location = strcmp(location, buf_string(&state.location)) == 0;
    if (!recorded.branch && has_work)
        recorded.branch = buf_string(&state.branch);
    if (has_work)
        TRY(session_check_options(place, &state, &recorded));

    r = state.lease ? finish(&recorded, place, discard, &report) : 0;
    if (r < 0 && has_work && !(discard && same_location)) {
        if (r == -EEXIST || r == -EKEYREJECTED || r == -E_USAGE)
            return r;
        if (!same_location)
            return fail_within(r, "the cache %s holds uncommitted work of %s", place->directory,
                               buf_string(&state.location));
        return recover_advise(options, location, place->directory);
    }
    if (r < 0)
        log_warning("the lock could not be released, and will lapse: %s", error_message());
    TRY(place_clear(place));
    control_forget_cache(place->directory);
    if (!has_work)
        return 0;
    report.result = discard ? "discarded" : report.result;
    *json = report_json(&report, location);
    text_json_set(*json, "cache_dir", place->directory);
    return report_status(&report, location);
}

static int recover_directory(const struct mount_options *options, const char *location,
                             const char *directory, bool discard, json_t *reports)
{
    OWNED(place) *place = NULL;
    json_t *report = NULL;

    if (!place_has_files(directory))
        return 0;
    int r = place_claim(directory, PLACE_DYING_MS, &place);
    if (r < 0)
        return r == -E_LOCKED && !options->cache_dir ? 0 : r;
    place->ours = !options->cache_dir;
    r = recover_place(options, location, place, discard, &report);
    if (report)
        json_array_append_new(reports, report);
    return r;
}

/* Work that is still not stored matters more than work on a rescue branch. */
int mount_recover(const struct mount_options *options, bool discard, json_t **reports)
{
    SCOPED(strings_release) struct strings directories = {0};
    AUTO_FREE char *location = NULL;
    struct saved_error failure = {0};
    struct saved_error conflict = {0};

    *reports = json_array();
    TRY(recover_location(options->location, &location));
    if (options->cache_dir)
        strings_add(&directories, options->cache_dir);
    else
        TRY(place_list(location, &directories));
    for (size_t i = 0; i < directories.count; i++) {
        int r = recover_directory(options, location, directories.items[i], discard, *reports);

        error_save(r == -E_CONFLICT ? &conflict : &failure, r);
    }
    return error_restore(failure.code ? &failure : &conflict);
}
