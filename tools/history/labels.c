#include "tools/history/labels.h"

#include <inttypes.h>

#include "store/base/units.h"
#include "tools/cli/options.h"
#include "tools/cli/output.h"
#include "tools/history/report.h"

const struct option_spec option_delete_label = {
    .name = "delete",
    .letter = 'd',
    .help = "delete NAME; its versions stay until gc drops them",
};

static int output_labels(const char *key, const struct labels *labels)
{
    int width = 0;

    for (size_t i = 0; i < labels->count; i++)
        width = MAX(width, (int)strlen(labels->items[i].name));
    output_list(key);
    for (size_t i = 0; i < labels->count; i++) {
        const struct label *label = &labels->items[i];
        TRY(output_item(json_pack("{s:o, s:I, s:o}", "name", text_json(label->name), "version",
                                  (json_int_t)label->version, "time",
                                  json_instant(label->time_ms))));
        TRY(output_line("%-*s  version %-6" PRIu64 "  %s", width, label->name, label->version,
                        units_instant(label->time_ms).text));
    }
    if (!labels->count && !output_is_json())
        output_notice("there are no %s", key);
    return 0;
}

static int output_label_change(const char *kind, const char *name, uint64_t version, bool deleted)
{
    output_set("result", json_string(deleted ? "deleted" : "created"));
    output_set(kind, text_json(name));
    output_set("version", json_integer((json_int_t)version));
    if (deleted)
        return output_line("Deleted %s %s, which was at version %" PRIu64 ".", kind, name, version);
    return output_line("Made %s %s at version %" PRIu64 ".", kind, name, version);
}

int run_label_command(struct args *args, const struct label_kind *kind)
{
    OWNED(volume) *volume = NULL;
    AUTO_LABELS labels = {0};
    const char *name = args_operand(args, 1);
    bool deleting = args_flag(args, &option_delete_label);
    uint64_t number;

    if (!name && (deleting || args_typed(args, &option_at)))
        return fail(E_USAGE, "name the %s to %s", kind->singular, deleting ? "delete" : "make");
    if (deleting && args_typed(args, &option_at))
        return fail(E_USAGE, "--at has no meaning with --delete");
    TRY(args_open_volume(args, args_operand(args, 0), VOLUME_EXISTING, &volume));
    output_volume(volume);
    if (!name) {
        TRY(kind->list(volume, &labels));
        return output_labels(kind->plural, &labels);
    }
    if (deleting)
        TRY(kind->remove(volume, name, &number));
    else
        TRY(kind->make(volume, name, args_revision(args), &number));
    return output_label_change(kind->singular, name, number, deleting);
}
