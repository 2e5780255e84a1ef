#include "contrib/csi/child.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "store/base/log.h"
#include "store/base/text.h"

enum {
    SAID_MAX = ERROR_MAX - 512, /* leaves room for the context that callers add */
    LINE_SIZE_MAX = 16384,
};

/* Makes a borrowed, NULL-ended list. */
static char **list_after(const char *first, char *const *rest, size_t count)
{
    char **list = memory_new((count + 2) * sizeof(char *));
    size_t size = 0;

    if (first)
        list[size++] = (char *)first;
    for (size_t i = 0; i < count; i++)
        list[size++] = rest[i];
    return list;
}

/* Returns a positive errno, as posix_spawn does. */
static int spawn(pid_t *pid, char **argv, char **environment, int output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    int code = posix_spawnp(pid, argv[0], &actions, &attributes, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
}

int child_start(struct child *child, const char *program, const struct strings *arguments,
                const char *setting)
{
    size_t inherited = 0;
    int ends[2];
    pid_t pid;

    while (environ[inherited])
        inherited++;
    AUTO_FREE char **argv = list_after(program, arguments->items, arguments->count);
    AUTO_FREE char **environment = list_after(setting, environ, inherited);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_system("cannot create a pipe");
    int code = spawn(&pid, argv, environment, ends[1]);
    close(ends[1]);
    if (code) {
        close(ends[0]);
        return fail(EIO, "cannot run %s: %s", program, strerror(code));
    }
    *child = (struct child){.pid = pid, .output = ends[0]};
    return 0;
}

static void remember(struct child *child, const char *message)
{
    if (child->said.size + strlen(message) > SAID_MAX)
        buf_truncate(&child->said, 0);
    buf_printf(&child->said, "%s%.*s", child->said.size ? "; " : "", SAID_MAX, message);
}

/* A line of the program's JSON log keeps its level. Any other line is taken as it is. */
static void end_line(struct child *child, const char *label)
{
    const char *message = buf_string(&child->line);
    const char *level = "";
    AUTO_JSON *event = json_loads(message, 0, NULL);

    json_unpack(event, "{ss ss}", "level", &level, "message", &message);
    if (*message) {
        remember(child, message);
        if (label && strcmp(level, "error") == 0)
            log_error("%s: %s", label, message);
        else if (label && strcmp(level, "warning") == 0)
            log_warning("%s: %s", label, message);
        else if (label)
            log_info("%s: %s", label, message);
    }
    buf_truncate(&child->line, 0);
}

bool child_read(struct child *child, const char *label)
{
    char chunk[4096];
    ssize_t size = TEMP_FAILURE_RETRY(read(child->output, chunk, sizeof(chunk)));

    for (ssize_t i = 0; i < size; i++) {
        if (chunk[i] == '\n')
            end_line(child, label);
        else if (child->line.size < LINE_SIZE_MAX)
            buf_add(&child->line, &chunk[i], 1);
    }
    if (size <= 0)
        end_line(child, label);
    return size > 0;
}

int child_wait(struct child *child)
{
    int status = 0;

    if (TEMP_FAILURE_RETRY(waitpid(child->pid, &status, 0)) < 0)
        return EXIT_FAILURE;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void child_release(struct child *child)
{
    close(child->output);
    buf_release(&child->line);
    buf_release(&child->said);
}
