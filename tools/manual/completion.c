/* Completions of commands, options and choices. Operands complete as files. */
#include "store/base/text.h"
#include "tools/manual/manual.h"

static void add_choices(struct buf *out, const struct option_spec *option)
{
    for (const char *c = option->value; *c; c++)
        buf_add(out, *c == '|' ? " " : c, 1);
}

static void add_names(struct buf *out, const struct command *command, const char *between)
{
    buf_printf(out, "%s", command->name);
    if (command->alias)
        buf_printf(out, "%s%s", between, command->alias);
}

static void add_all_names(struct buf *out)
{
    for (const struct command *const *each = commands; *each; each++)
        buf_printf(out, "%s%s", each == commands ? "" : " ", (*each)->name);
}

static bool names_path(const struct option_spec *option)
{
    return option->kind == OPTION_FILE || option->kind == OPTION_DIRECTORY;
}

static void add_bash_command(struct buf *out, const struct command *command)
{
    const struct option_spec *option;

    buf_printf(out, "    ");
    add_names(out, command, " | ");
    buf_printf(out, ")\n        options='");
    for (size_t i = 0; (option = command_option_at(command, i)); i++)
        buf_printf(out, "%s--%s", i ? " " : "", option->name);
    buf_printf(out, "'\n        case $previous in\n");
    for (size_t i = 0; (option = command_option_at(command, i)); i++) {
        if (option->kind == OPTION_FLAG)
            continue;
        buf_printf(out, "        --%s", option->name);
        if (option->letter)
            buf_printf(out, " | -%c", option->letter);
        buf_printf(out, ") %s", names_path(option) ? "return" : "values='");
        if (option->kind == OPTION_CHOICE)
            add_choices(out, option);
        buf_printf(out, "%s ;;\n", names_path(option) ? "" : " '");
    }
    buf_printf(out, "        esac\n        ;;\n");
}

void completion_add_bash(struct buf *out)
{
    buf_printf(out, "_berthfs() {\n"
                    "    local word=$2 previous=$3 options='' values='' names='");
    add_all_names(out);
    buf_printf(out, "'\n"
                    "    COMPREPLY=()\n"
                    "    [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]] && return\n"
                    "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                    "    case ${COMP_WORDS[1]} in\n");
    for (const struct command *const *each = commands; *each; each++)
        add_bash_command(out, *each);
    buf_printf(out,
               "    esac\n"
               "    [[ ${COMP_WORDS[1]} == help && $word != -* ]] && values=${values:-$names}\n"
               "    ((COMP_CWORD == 1)) && values=\"$names --help --version\"\n"
               "    [[ $word == -* ]] && values=${values:-$options}\n"
               "    [[ $values ]] || return\n"
               "    compopt +o default 2>/dev/null\n"
               "    mapfile -t COMPREPLY < <(compgen -W \"$values\" -- \"$word\")\n"
               "}\n"
               "complete -o default -F _berthfs berthfs\n");
}

static void add_zsh_text(struct buf *out, const char *text)
{
    for (const char *c = text; *c; c++)
        buf_printf(out, "%s%c", strchr("[]:\\", *c) ? "\\" : "", *c);
}

static void add_zsh_option(struct buf *out, const struct option_spec *option, bool as_letter)
{
    bool has_value = option->kind != OPTION_FLAG;
    AUTO_BUF spec = {0};

    buf_printf(&spec, "%s", option->repeats ? "*" : "");
    if (as_letter)
        buf_printf(&spec, "-%c%s[", option->letter, has_value ? "+" : "");
    else
        buf_printf(&spec, "--%s%s[", option->name, has_value ? "=" : "");
    add_zsh_text(&spec, option->help);
    buf_printf(&spec, "]%s", has_value ? ":" : "");
    if (has_value)
        add_zsh_text(&spec, option->value);
    if (option->kind == OPTION_CHOICE) {
        buf_printf(&spec, ":(");
        add_choices(&spec, option);
        buf_printf(&spec, ")");
    } else if (names_path(option)) {
        buf_printf(&spec, ":%s", option->kind == OPTION_FILE ? "_files" : "_directories");
    } else if (has_value) {
        buf_printf(&spec, ": ");
    }
    buf_printf(out, "        ");
    text_add_shell_word(out, buf_string(&spec));
    buf_printf(out, " \\\n");
}

void completion_add_zsh(struct buf *out)
{
    const struct option_spec *option;

    buf_printf(out, "#compdef berthfs\n\nlocal -a names=(\n");
    for (const struct command *const *each = commands; *each; each++) {
        AUTO_FREE char *entry = string_format("%s:%s", (*each)->name, (*each)->summary);
        buf_printf(out, "    ");
        text_add_shell_word(out, entry);
        buf_printf(out, "\n");
    }
    buf_printf(out, ")\n"
                    "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
                    "    _describe command names\n"
                    "    return\n"
                    "fi\n"
                    "shift words\n"
                    "((CURRENT--))\n"
                    "case $words[1] in\n");
    for (const struct command *const *each = commands; *each; each++) {
        add_names(out, *each, " | ");
        buf_printf(out, ")\n    _arguments -s -S \\\n");
        for (size_t i = 0; (option = command_option_at(*each, i)); i++) {
            add_zsh_option(out, option, false);
            if (option->letter)
                add_zsh_option(out, option, true);
        }
        buf_printf(out, "        '*:operand:_files'\n    ;;\n");
    }
    buf_printf(out, "esac\n");
}

static void add_fish_description(struct buf *out, const char *text)
{
    buf_printf(out, " -d '");
    for (const char *c = text; *c; c++)
        buf_printf(out, "%s%c", *c == '\'' || *c == '\\' ? "\\" : "", *c);
    buf_printf(out, "'\n");
}

static void add_fish_option(struct buf *out, const struct command *command,
                            const struct option_spec *option)
{
    buf_printf(out, "complete -c berthfs -n '__berthfs_is ");
    add_names(out, command, " ");
    buf_printf(out, "' -l %s", option->name);
    if (option->letter)
        buf_printf(out, " -s %c", option->letter);
    if (option->kind != OPTION_FLAG)
        buf_printf(out, names_path(option) ? " -r" : " -x");
    if (option->kind == OPTION_CHOICE) {
        buf_printf(out, " -a '");
        add_choices(out, option);
        buf_printf(out, "'");
    }
    add_fish_description(out, option->help);
}

void completion_add_fish(struct buf *out)
{
    const struct option_spec *option;

    buf_printf(out, "function __berthfs_is\n"
                    "    set -l words (commandline -opc)\n"
                    "    contains -- \"$words[2]\" $argv\n"
                    "end\n");
    for (const struct command *const *each = commands; *each; each++) {
        buf_printf(out, "\ncomplete -c berthfs -n '__berthfs_is \"\" help' -f -a %s",
                   (*each)->name);
        add_fish_description(out, (*each)->summary);
        for (size_t i = 0; (option = command_option_at(*each, i)); i++)
            add_fish_option(out, *each, option);
    }
}
