#include "tools/cli/command.h"

#include "tools/cli/options.h"
#include "tools/cli/suggest.h"

/* The build defines EACH_COMMAND as "X(mount) X(unmount) ...". */
#define X(name) extern const struct command command_##name;
EACH_COMMAND
#undef X

#define X(name) &command_##name,
const struct command *const commands[] = {EACH_COMMAND NULL};
#undef X

int command_find(const char *name, const struct command **out)
{
    struct suggestion suggestion = {.typed = name};

    for (const struct command *const *each = commands; *each; each++) {
        if (!strcmp((*each)->name, name) || ((*each)->alias && !strcmp((*each)->alias, name))) {
            *out = *each;
            return 0;
        }
        suggestion_offer(&suggestion, (*each)->name);
    }
    if (suggestion.best)
        return fail(E_USAGE, "unknown command '%s'; did you mean '%s'?", name, suggestion.best);
    return fail(E_USAGE, "unknown command '%s'", name);
}

const struct option_spec *command_option_at(const struct command *command, size_t index)
{
    static const struct option_spec *const everywhere[] = {&option_config, &option_help};
    size_t own = 0;

    while (command->options && command->options[own])
        own++;
    if (index < own)
        return command->options[index];
    return index - own < COUNT_OF(everywhere) ? everywhere[index - own] : NULL;
}

const struct option_spec *command_option_named(const struct command *command, const char *name)
{
    const struct option_spec *option;

    for (size_t i = 0; (option = command_option_at(command, i)); i++)
        if (!strcmp(option->name, name))
            return option;
    return NULL;
}

const char *command_group_title(enum command_group group)
{
    static const char *const titles[GROUP_COUNT] = {
        [GROUP_MOUNTS] = "Mounts",       [GROUP_FILES] = "Files, without mounting",
        [GROUP_HISTORY] = "History",     [GROUP_UPKEEP] = "Upkeep",
        [GROUP_OPERATING] = "Operating",
    };

    return titles[group];
}
