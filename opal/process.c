/* Reads the files of /proc that proc(5) describes. */
#include "opal/process.h"

#include "opal/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static bool read_text(const char *path, char *text, size_t size)
{
    int file = OPAL_ABOVE_STDIO(open(path, O_RDONLY | O_CLOEXEC));
    if (file < 0)
        return false;
    ssize_t length = read(file, text, size - 1);
    close(file);
    text[OPAL_MAX(length, 0)] = '\0';
    return length > 0;
}

bool opal_processes_are_visible(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && strtol(self, NULL, 10) == getpid();
}

bool opal_process_read(pid_t pid, struct opal_process *process)
{
    enum { PARENT = 4, GROUP = 5, THREADS = 20, BIRTH = 22 }; /* the numbers of the fields */
    char path[32], text[1024];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    /* The second field is the name, in brackets, and may hold any character. */
    char *next = read_text(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    if (!next || strlen(next) < sizeof ") S")
        return false;
    const char *name = strchr(text, '(') + 1;
    int name_length = (int)(next - name);
    char state = next[2];
    next += strlen(") S");
    long long fields[BIRTH + 1];
    for (int field = PARENT; field <= BIRTH; field++)
        fields[field] = strtoll(next, &next, 10);
    /* The state is the first thread's, which may end before the others. */
    *process = (struct opal_process){.pid = pid,
                                     .parent = (pid_t)fields[PARENT],
                                     .group = (pid_t)fields[GROUP],
                                     .birth = (uint64_t)fields[BIRTH],
                                     .ended = (state == 'Z' || state == 'X') && fields[THREADS] <= 1,
                                     .debugged = state == 't'};
    snprintf(process->name, sizeof process->name, "%.*s", name_length, name);
    return true;
}

bool opal_process_find_thread(pid_t pid, const char *prefix, struct opal_thread *thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", (int)pid);
    DIR *tasks = opendir(path);
    if (!tasks)
        return false;
    bool found = false;
    for (const struct dirent *task; !found && (task = readdir(tasks));) {
        thread->id = (pid_t)strtol(task->d_name, NULL, 10);
        snprintf(path, sizeof path, "/proc/%d/task/%d/comm", (int)pid, (int)thread->id);
        found = thread->id && read_text(path, thread->name, sizeof thread->name) &&
                strncmp(thread->name, prefix, strlen(prefix)) == 0;
    }
    closedir(tasks);
    return found;
}

bool opal_process_shares_variable(pid_t pid, const char *name)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/environ", (int)pid);
    const char *value = getenv(name);
    FILE *file = value ? fopen(path, "re") : NULL;
    if (!file)
        return false;
    char *wanted = opal_format("%s=%s", name, value), *entry = NULL;
    bool found = false;
    for (size_t capacity = 0; !found && getdelim(&entry, &capacity, '\0', file) > 0;)
        found = strcmp(entry, wanted) == 0;
    free(entry);
    free(wanted);
    fclose(file);
    return found;
}
