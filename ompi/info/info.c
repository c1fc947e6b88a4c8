/* Info objects and MPI_INFO_ENV. Entries keep the order in which their keys were first set. Every
 * call here is legal at any time, from any thread. */
#include "ompi/info/info.h"

#include "opal/pool.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <unistd.h>

struct entry {
    char *key, *value;
};

struct ompi_info {
    struct ompi_object object;
    int count;
    struct entry *entries;
};

static struct opal_pool pool = OPAL_POOL_INIT(struct ompi_info);
static struct ompi_info environment;
/* Guards those two. Below MPI_THREAD_MULTIPLE, an info call can overlap a call that takes no lock. */
static pthread_mutex_t shared_lock = PTHREAD_MUTEX_INITIALIZER;

static struct entry *find(const struct ompi_info *info, const char *key)
{
    for (int i = 0; info && i < info->count; i++)
        if (strcmp(info->entries[i].key, key) == 0)
            return &info->entries[i];
    return NULL;
}

const char *ompi_info_lookup(const struct ompi_info *info, const char *key)
{
    const struct entry *entry = find(info, key);
    return entry ? entry->value : NULL;
}

static void append(struct ompi_info *info, const char *key, const char *value)
{
    info->entries = opal_resize(info->entries, (size_t)info->count + 1, sizeof *info->entries);
    info->entries[info->count++] = (struct entry){opal_strdup(key), opal_strdup(value)};
}

void ompi_info_set(struct ompi_info *info, const char *key, const char *value)
{
    struct entry *entry = find(info, key);
    if (!entry) {
        append(info, key, value);
        return;
    }
    char *previous = entry->value; /* `value` may be this */
    entry->value = opal_strdup(value);
    free(previous);
}

struct ompi_info *ompi_info_copy(const struct ompi_info *info)
{
    pthread_mutex_lock(&shared_lock);
    struct ompi_info *copy = opal_pool_take(&pool);
    pthread_mutex_unlock(&shared_lock);
    *copy = (struct ompi_info){.object = {OMPI_INFO, 1}};
    for (int i = 0; info && i < info->count; i++)
        append(copy, info->entries[i].key, info->entries[i].value);
    return copy;
}

void ompi_info_free(struct ompi_info *info)
{
    if (!info)
        return;
    for (int i = 0; i < info->count; i++) {
        free(info->entries[i].key);
        free(info->entries[i].value);
    }
    free(info->entries);
    info->object.kind = OMPI_FREED;
    pthread_mutex_lock(&shared_lock);
    opal_pool_give(&pool, info);
    pthread_mutex_unlock(&shared_lock);
}

MPI_Info ompi_info_handle(struct ompi_info *info)
{
    if (!info)
        return MPI_INFO_NULL;
    return info == &environment ? MPI_INFO_ENV : (MPI_Info)info;
}

/* ---- The environment ---- */

/* Adds a word of the command line: the first is the command. Text past the longest value is cut. */
static void describe_word(struct ompi_info *info, const char *word)
{
    const char *key = find(info, "command") ? "argv" : "command";
    const char *before = ompi_info_lookup(info, key);
    char value[MPI_MAX_INFO_VAL];
    if (snprintf(value, sizeof value, "%s%s%s", before ? before : "", before ? " " : "", word) >= 0)
        ompi_info_set(info, key, value);
}

static void describe_own_command(struct ompi_info *info)
{
    FILE *file = fopen("/proc/self/cmdline", "re");
    if (!file)
        return;
    char *word = NULL;
    size_t capacity = 0;
    while (getdelim(&word, &capacity, '\0', file) > 0)
        describe_word(info, word);
    free(word);
    fclose(file);
}

static void describe_process(struct ompi_info *info, int argc, char *argv[])
{
    for (int i = 0; i < argc && argv[i]; i++)
        describe_word(info, argv[i]);
    if (argc == 0)
        describe_own_command(info);
    struct utsname machine;
    if (uname(&machine) == 0) {
        ompi_info_set(info, "host", machine.nodename);
        ompi_info_set(info, "arch", machine.machine);
    }
    char folder[MPI_MAX_INFO_VAL];
    if (getcwd(folder, sizeof folder))
        ompi_info_set(info, "wdir", folder);
    /* From mpirun, not from MPI_Init, so that the answer is the same at any time. */
    const char *size = getenv("OMPI_COMM_WORLD_SIZE");
    if (size && strlen(size) < MPI_MAX_INFO_VAL)
        ompi_info_set(info, "maxprocs", size);
    ompi_info_set(info, "mpi_initial_errhandler", "mpi_errors_are_fatal");
}

static int info_get(const char *argument, MPI_Info handle, struct ompi_info **info)
{
    if (handle == MPI_INFO_ENV) {
        /* Filled on first use, which most programs never make. */
        pthread_mutex_lock(&shared_lock);
        if (environment.count == 0)
            describe_process(&environment, 0, NULL);
        pthread_mutex_unlock(&shared_lock);
        *info = &environment;
    } else if (ompi_is_object(handle, OMPI_INFO)) {
        *info = (struct ompi_info *)handle;
    } else {
        ompi_describe_bad_handle(argument, handle, "info object");
        return MPI_ERR_INFO;
    }
    return MPI_SUCCESS;
}

int ompi_info_get_hints(const char *argument, MPI_Info handle, struct ompi_info **info)
{
    *info = NULL;
    return handle == MPI_INFO_NULL ? MPI_SUCCESS : info_get(argument, handle, info);
}

/* ---- Entry points ---- */

static int info_get_writable(MPI_Info handle, struct ompi_info **info)
{
    if (handle == MPI_INFO_ENV)
        return OPAL_ERROR(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be changed or freed");
    return info_get("info", handle, info);
}

static int check_key(const char *key)
{
    OPAL_TRY(ompi_check_text("key", key, MPI_MAX_INFO_KEY, MPI_ERR_INFO_KEY));
    return *key ? MPI_SUCCESS : OPAL_ERROR(MPI_ERR_INFO_KEY, "key is empty");
}

static int info_create(const struct ompi_info *original, const char *argument, MPI_Info *handle)
{
    OPAL_TRY(ompi_check_pointer(argument, handle));
    *handle = ompi_info_handle(ompi_info_copy(original));
    return MPI_SUCCESS;
}

OMPI_API(Info_create, MPI_Info *info)
{
    return OMPI_CALL_ANYTIME(info_create(NULL, "info", info));
}

static int info_create_env(int argc, char *argv[], MPI_Info *handle)
{
    if (argc < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "argc is %d, but must not be negative", argc);
    OPAL_TRY(info_create(NULL, "info", handle));
    describe_process((struct ompi_info *)*handle, argv ? argc : 0, argv);
    return MPI_SUCCESS;
}

OMPI_API(Info_create_env, int argc, char *argv[], MPI_Info *info)
{
    return OMPI_CALL_ANYTIME(info_create_env(argc, argv, info));
}

static int info_dup(MPI_Info handle, MPI_Info *newinfo)
{
    struct ompi_info *info;
    OPAL_TRY(info_get("info", handle, &info));
    return info_create(info, "newinfo", newinfo);
}

OMPI_API(Info_dup, MPI_Info info, MPI_Info *newinfo)
{
    return OMPI_CALL_ANYTIME(info_dup(info, newinfo));
}

static int info_free(MPI_Info *handle)
{
    struct ompi_info *info;
    OPAL_TRY(ompi_check_pointer("info", handle));
    OPAL_TRY(info_get_writable(*handle, &info));
    ompi_info_free(info);
    *handle = MPI_INFO_NULL;
    return MPI_SUCCESS;
}

OMPI_API(Info_free, MPI_Info *info)
{
    return OMPI_CALL_ANYTIME(info_free(info));
}

static int info_set(MPI_Info handle, const char *key, const char *value)
{
    struct ompi_info *info;
    OPAL_TRY(info_get_writable(handle, &info));
    OPAL_TRY(check_key(key));
    OPAL_TRY(ompi_check_text("value", value, MPI_MAX_INFO_VAL + 1, MPI_ERR_INFO_VALUE));
    ompi_info_set(info, key, value);
    return MPI_SUCCESS;
}

OMPI_API(Info_set, MPI_Info info, const char *key, const char *value)
{
    return OMPI_CALL_ANYTIME(info_set(info, key, value));
}

static int info_delete(MPI_Info handle, const char *key)
{
    struct ompi_info *info;
    OPAL_TRY(info_get_writable(handle, &info));
    OPAL_TRY(check_key(key));
    struct entry *entry = find(info, key);
    if (!entry)
        return OPAL_ERROR(MPI_ERR_INFO_NOKEY, "key is \"%s\", which info does not have", key);
    free(entry->key);
    free(entry->value);
    info->count--;
    memmove(entry, entry + 1, (size_t)(info->entries + info->count - entry) * sizeof *entry);
    return MPI_SUCCESS;
}

OMPI_API(Info_delete, MPI_Info info, const char *key)
{
    return OMPI_CALL_ANYTIME(info_delete(info, key));
}

/* If the key is there, copies as much of its value as fits `room` bytes, terminator included, and
 * gives its whole length plus `extra`. */
static int read_value(MPI_Info handle, const char *key, size_t room, int extra, char *value, int *length,
                      int *flag)
{
    struct ompi_info *info;
    OPAL_TRY(info_get("info", handle, &info));
    OPAL_TRY(check_key(key));
    if (room > 0)
        OPAL_TRY(ompi_check_pointer("value", value));
    OPAL_TRY(ompi_check_pointer("flag", flag));
    const char *text = ompi_info_lookup(info, key);
    *flag = text != NULL;
    if (!text)
        return MPI_SUCCESS;
    *length = (int)strlen(text) + extra;
    if (room > 0)
        *(char *)mempcpy(value, text, strnlen(text, room - 1)) = '\0';
    return MPI_SUCCESS;
}

static int info_get_string(MPI_Info handle, const char *key, int *buflen, char *value, int *flag)
{
    OPAL_TRY(ompi_check_pointer("buflen", buflen));
    if (*buflen < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "buflen is %d, but must not be negative", *buflen);
    return read_value(handle, key, (size_t)*buflen, 1, value, buflen, flag);
}

OMPI_API(Info_get_string, MPI_Info info, const char *key, int *buflen, char *value, int *flag)
{
    return OMPI_CALL_ANYTIME(info_get_string(info, key, buflen, value, flag));
}

static int info_get_value(MPI_Info handle, const char *key, int valuelen, char *value, int *flag)
{
    if (valuelen < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "valuelen is %d, but must not be negative", valuelen);
    int length;
    return read_value(handle, key, (size_t)valuelen + 1, 0, value, &length, flag);
}

OMPI_API(Info_get, MPI_Info info, const char *key, int valuelen, char *value, int *flag)
{
    return OMPI_CALL_ANYTIME(info_get_value(info, key, valuelen, value, flag));
}

static int info_get_valuelen(MPI_Info handle, const char *key, int *valuelen, int *flag)
{
    OPAL_TRY(ompi_check_pointer("valuelen", valuelen));
    return read_value(handle, key, 0, 0, NULL, valuelen, flag);
}

OMPI_API(Info_get_valuelen, MPI_Info info, const char *key, int *valuelen, int *flag)
{
    return OMPI_CALL_ANYTIME(info_get_valuelen(info, key, valuelen, flag));
}

static int info_get_nkeys(MPI_Info handle, int *nkeys)
{
    struct ompi_info *info;
    OPAL_TRY(info_get("info", handle, &info));
    OPAL_TRY(ompi_check_pointer("nkeys", nkeys));
    *nkeys = info->count;
    return MPI_SUCCESS;
}

OMPI_API(Info_get_nkeys, MPI_Info info, int *nkeys)
{
    return OMPI_CALL_ANYTIME(info_get_nkeys(info, nkeys));
}

static int info_get_nthkey(MPI_Info handle, int n, char *key)
{
    struct ompi_info *info;
    OPAL_TRY(info_get("info", handle, &info));
    if (n < 0 || n >= info->count)
        return OPAL_ERROR(MPI_ERR_ARG, "n is %d, but info has %d keys", n, info->count);
    OPAL_TRY(ompi_check_pointer("key", key));
    memcpy(key, info->entries[n].key, strlen(info->entries[n].key) + 1);
    return MPI_SUCCESS;
}

OMPI_API(Info_get_nthkey, MPI_Info info, int n, char *key)
{
    return OMPI_CALL_ANYTIME(info_get_nthkey(info, n, key));
}
