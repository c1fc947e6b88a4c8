/* Host lists and host files, whose entries have one syntax: NAME[:SLOTS] [slots=N] [max_slots=N]. */
#include "tools/mpirun/hosts.h"

#include "opal/error.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

enum { MAX_FILE_SIZE = 16 << 20, MAX_NAME_LENGTH = 253 };

#define BLANKS " \t"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool parse_count(const char *text, int *count)
{
    char *end;
    long number = strtol(text, &end, 10);
    *count = (int)number;
    return !*end && number >= 1 && number <= MAX_RANKS;
}

static const char *own_name(void)
{
    static char name[HOST_NAME_MAX + 1];
    if (!*name)
        gethostname(name, sizeof name);
    return name;
}

static bool is_loopback(const char *name)
{
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0;
}

static bool is_this_host(const char *name)
{
    const char *own = own_name();
    size_t short_length = strcspn(own, ".");
    bool same_short_name = strcspn(name, ".") == short_length && strncasecmp(name, own, short_length) == 0;
    return is_loopback(name) || strcasecmp(name, own) == 0 ||
           (same_short_name && (!name[short_length] || !own[short_length]));
}

static int compare_names(const void *first, const void *second)
{
    const struct host *a = first, *b = second;
    return a->is_this_one || b->is_this_one ? a->is_this_one - b->is_this_one : strcasecmp(a->name, b->name);
}

static int hard_limit(const struct host *host)
{
    return host->max_slots ? host->max_slots : MAX_RANKS;
}

/* Batch systems write a host once for each slot, so repeats add up. */
static int add(struct hosts *hosts, const struct host *entry)
{
    struct host **known = tfind(entry, &hosts->by_name, compare_names), *host = known ? *known : NULL;
    if (host) {
        host->slots = OPAL_MAX(host->slots, 1) + OPAL_MAX(entry->slots, 1);
        host->max_slots = host->max_slots && entry->max_slots
                              ? OPAL_MIN(host->max_slots + entry->max_slots, MAX_RANKS)
                              : OPAL_MAX(host->max_slots, entry->max_slots);
    } else if (hosts->count == MAX_RANKS) {
        return OPAL_ERROR(MPI_ERR_ARG, "there are more than %d hosts", MAX_RANKS);
    } else {
        host = opal_alloc(sizeof *host);
        *host = *entry;
        host->name = opal_strdup(entry->name);
        if (!hosts->list) /* only what is used takes memory */
            hosts->list = opal_resize(NULL, MAX_RANKS, sizeof(struct host *));
        hosts->list[hosts->count++] = host;
        if (!tsearch(host, &hosts->by_name, compare_names))
            opal_fatal("out of memory");
    }
    if (host->slots > hard_limit(host))
        return OPAL_ERROR(MPI_ERR_ARG, "%s has %d slots, but %s %d", host->name, host->slots,
                          host->max_slots ? "max_slots is" : "a host can hold", hard_limit(host));
    return MPI_SUCCESS;
}

/* Cuts a word off `*rest`, with the blanks round it. Tells whether `sign` follows, and skips it too. */
static char *next_word(char **rest, char sign, bool *has_sign)
{
    char *word = *rest + strspn(*rest, BLANKS);
    char *end = word + strcspn(word, (char[]){' ', '\t', sign, '\0'});
    *rest = end + strspn(end, BLANKS);
    *has_sign = sign && **rest == sign;
    *rest += *has_sign;
    *end = '\0';
    return word;
}

static int read_count(char **rest, const char *name, int *count)
{
    if (*count)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is given twice", name);
    const char *word = next_word(rest, '\0', &(bool){false});
    if (!parse_count(word, count))
        return OPAL_ERROR(MPI_ERR_ARG, "%s is \"%.60s\", but must be a number from 1 to %d", name, word,
                          MAX_RANKS);
    return MPI_SUCCESS;
}

/* Overwrites `rest`. A name goes on to ssh, so it must not look like an option or a command. */
static int add_entry(struct hosts *hosts, char *rest)
{
    bool has_count;
    struct host host = {.name = next_word(&rest, ':', &has_count)};
    size_t length = strspn(host.name, NAME_CHARACTERS);
    if (!length || host.name[length] || length > MAX_NAME_LENGTH || *host.name == '-')
        return OPAL_ERROR(MPI_ERR_ARG, "\"%.60s\" is not a host name or an IPv4 address", host.name);
    if (has_count)
        OPAL_TRY(read_count(&rest, "slots", &host.slots));
    while (*rest) {
        const char *key = next_word(&rest, '=', &has_count);
        if (has_count && (strcasecmp(key, "slots") == 0 || strcasecmp(key, "cpu") == 0))
            OPAL_TRY(read_count(&rest, "slots", &host.slots));
        else if (has_count && (strcasecmp(key, "max_slots") == 0 || strcasecmp(key, "max-slots") == 0))
            OPAL_TRY(read_count(&rest, "max_slots", &host.max_slots));
        else
            return OPAL_ERROR(MPI_ERR_ARG, "\"%.60s\" follows %s, but only slots=N and max_slots=N may", key,
                              host.name);
    }
    if (!host.slots)
        host.slots = host.max_slots;
    host.is_this_one = is_this_host(host.name);
    char short_name[HOST_NAME_MAX + 1]; /* which is how Slurm knows a host */
    if (is_loopback(host.name)) {
        snprintf(short_name, sizeof short_name, "%.*s", (int)strcspn(own_name(), "."), own_name());
        host.name = short_name;
    }
    return add(hosts, &host);
}

int hosts_add_list(struct hosts *hosts, const char *list)
{
    char *copy = opal_strdup(list);
    int result = MPI_SUCCESS;
    for (char *rest = copy; rest && result == MPI_SUCCESS;)
        result = add_entry(hosts, strsep(&rest, ","));
    free(copy);
    return result == MPI_SUCCESS
               ? result
               : OPAL_ERROR(result, "in the host list \"%.200s\": %s", list, opal_error_text());
}

/* Adds every name that `prefix` followed by `pattern` stands for. The pattern ends at a comma outside
 * brackets. */
static int expand(struct hosts *hosts, const char *prefix, const char *pattern)
{
    int plain = (int)strcspn(pattern, "[,");
    char name[MAX_NAME_LENGTH + 1];
    int length = snprintf(name, sizeof name, "%s%.*s", prefix, plain, pattern);
    if (length >= MAX_NAME_LENGTH)
        return OPAL_ERROR(MPI_ERR_ARG, "a name is too long");
    if (pattern[plain] != '[')
        return add(hosts, &(struct host){.name = name});
    const char *range = pattern + plain, *close = strchr(range, ']');
    while (range != close) {
        char *end;
        int width = (int)strspn(++range, "0123456789");
        long first = strtol(range, &end, 10), last = *end == '-' ? strtol(end + 1, &end, 10) : first;
        if (!close || !width || last < first || (*end != ',' && end != close))
            return OPAL_ERROR(MPI_ERR_ARG, "\"%.20s\" is not a range of numbers", range);
        for (long offset = 0; offset <= last - first; offset++) {
            snprintf(name + length, sizeof name - length, "%0*ld", width, first + offset);
            OPAL_TRY(expand(hosts, name, close + 1));
        }
        range = end;
    }
    return MPI_SUCCESS;
}

int hosts_add_ranges(struct hosts *hosts, const char *list)
{
    OPAL_TRY(expand(hosts, "", list));
    for (bool bracketed = false; *list; list++) {
        if (*list == '[' || *list == ']')
            bracketed = *list == '[';
        else if (*list == ',' && !bracketed)
            OPAL_TRY(expand(hosts, "", list + 1));
    }
    return MPI_SUCCESS;
}

/* Byte order marks and no-break spaces, which editors and web pages leave, and do not show. */
static void blank_invisibles(char *line)
{
    static const char *const invisibles[] = {"\xEF\xBB\xBF", "\xC2\xA0"};
    for (size_t i = 0; i < OPAL_COUNT_OF(invisibles); i++)
        for (char *found = line; (found = strstr(found, invisibles[i]));)
            memset(found, ' ', strlen(invisibles[i]));
}

static int add_lines(struct hosts *hosts, const char *path, char *rest)
{
    bool found = false;
    for (int number = 1; *rest; number++) {
        char *line = rest;
        rest += strcspn(rest, "\r\n");
        char *end = rest;
        rest += rest[0] == '\r' && rest[1] == '\n' ? 2 : rest[0] != '\0';
        *end = '\0';
        line[strcspn(line, "#")] = '\0';
        blank_invisibles(line);
        if (!line[strspn(line, BLANKS)])
            continue;
        if (add_entry(hosts, line) != MPI_SUCCESS)
            return OPAL_ERROR(MPI_ERR_ARG, "%s:%d: %s", path, number, opal_error_text());
        found = true;
    }
    return found ? MPI_SUCCESS : OPAL_ERROR(MPI_ERR_ARG, "host file %s names no host", path);
}

int hosts_add_file(struct hosts *hosts, const char *path)
{
    char *text = opal_alloc_zeroed(MAX_FILE_SIZE + 2, 1);
    FILE *file = fopen(path, "re");
    size_t size = file ? fread(text, 1, MAX_FILE_SIZE + 1, file) : 0;
    int result;
    if (!file || ferror(file))
        result = OPAL_ERROR(MPI_ERR_ARG, "cannot read host file %s: %s", path, strerror(errno));
    else if (strlen(text) < size)
        result = OPAL_ERROR(MPI_ERR_ARG, "host file %s is not text in ASCII or UTF-8", path);
    else if (size > MAX_FILE_SIZE)
        result = OPAL_ERROR(MPI_ERR_ARG, "host file %s is larger than %d MiB", path, MAX_FILE_SIZE >> 20);
    else
        result = add_lines(hosts, path, text);
    if (file)
        fclose(file);
    free(text);
    return result;
}

bool hosts_are_local(const struct hosts *hosts)
{
    return hosts->count == 0 || (hosts->count == 1 && hosts->list[0]->is_this_one);
}

static int capacity(const struct host *host, int per_host)
{
    return OPAL_MIN(per_host ? per_host : OPAL_MAX(host->slots, 1), hard_limit(host));
}

int64_t hosts_capacity(const struct hosts *hosts, int per_host)
{
    int64_t total = 0;
    for (int i = 0; i < hosts->count; i++)
        total += capacity(hosts->list[i], per_host);
    return total;
}

/* Gives each host that has room up to `step` more ranks. Returns how many it gave in all. */
static int deal_round(const struct hosts *hosts, int ranks, int per_host, int step, bool surplus)
{
    int left = ranks;
    for (int i = 0; i < hosts->count && left; i++) {
        struct host *host = hosts->list[i];
        int room = (surplus ? hard_limit(host) : capacity(host, per_host)) - host->ranks;
        int given = OPAL_MIN(OPAL_MIN(room, step), left);
        host->ranks += given;
        left -= given;
    }
    return ranks - left;
}

int hosts_deal(const struct hosts *hosts, int ranks, int per_host, bool by_turns)
{
    int left = ranks, given;
    while ((given = deal_round(hosts, left, per_host, by_turns ? 1 : MAX_RANKS, false)))
        left -= given;
    while ((given = deal_round(hosts, left, per_host, 1, true)))
        left -= given;
    if (left)
        return OPAL_ERROR(MPI_ERR_ARG, "the job has %d ranks, but the hosts' max_slots allow %d", ranks,
                          ranks - left);
    return MPI_SUCCESS;
}
