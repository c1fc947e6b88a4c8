/* The table of other jobs, and their cards. It only grows. */
#include "opal/outsider.h"

#include "opal/error.h"

#include <pthread.h>
#include <search.h>
#include <stdio.h>

static_assert(sizeof(struct opal_card) == 1024, "cards travel as bytes, so they have no padding");

struct outsider {
    struct opal_card card;
    uint32_t node;
};

struct job {
    uint64_t id;
    int size;
    opal_proc first;
    struct outsider *ranks[];
};

/* Two search trees of the same jobs. */
static void *jobs_by_id, *jobs_by_number;
static int outsider_count;
/* Taken to change the table, and by opal_proc_find, which needs no other lock. */
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

/* Where outsiders run. */
static struct host {
    const char *name;
    uint32_t node;
} * hosts;
static size_t host_count;

struct value_header {
    uint32_t key, size;
};

static struct opal_card own_card;
static size_t own_values_size;

/* ---- Numbers and names ---- */

int opal_proc_count(void)
{
    return opal_job.size + outsider_count;
}

static int compare_ids(const void *left, const void *right)
{
    const struct job *a = left, *b = right;
    return (a->id > b->id) - (a->id < b->id);
}

/* Jobs are equal if their numbers overlap. */
static int compare_numbers(const void *left, const void *right)
{
    const struct job *a = left, *b = right;
    return (a->first - b->first >= b->size) - (b->first - a->first >= a->size);
}

static struct job *job_named(uint64_t id)
{
    struct job **found = tfind(&(struct job){.id = id}, &jobs_by_id, compare_ids);
    return found ? *found : NULL;
}

static const struct job *job_of(opal_proc outsider)
{
    return *(struct job **)tfind(&(struct job){.size = 1, .first = outsider}, &jobs_by_number,
                                 compare_numbers);
}

struct opal_name opal_proc_name(opal_proc proc)
{
    if (!opal_proc_is_outsider(proc))
        return (struct opal_name){opal_job.id, proc, opal_job.size};
    const struct job *job = job_of(proc);
    return (struct opal_name){job->id, proc - job->first, job->size};
}

opal_proc opal_proc_find(uint64_t job_id, int rank)
{
    if (job_id == opal_job.id)
        return rank >= 0 && rank < opal_job.size ? rank : -1;
    pthread_mutex_lock(&table_lock);
    const struct job *job = job_named(job_id);
    opal_proc proc = job && rank >= 0 && rank < job->size && job->ranks[rank] ? job->first + rank : -1;
    pthread_mutex_unlock(&table_lock);
    return proc;
}

static const struct outsider *outsider_of(opal_proc proc)
{
    const struct job *job = job_of(proc);
    return job->ranks[proc - job->first];
}

const struct opal_card *opal_outsider_card(opal_proc proc)
{
    const struct outsider *outsider = outsider_of(proc);
    return outsider ? &outsider->card : NULL;
}

uint32_t opal_outsider_node(opal_proc proc)
{
    return outsider_of(proc)->node;
}

/* ---- Cards ---- */

static uint32_t key_hash(const char *key)
{
    return (uint32_t)opal_hash(0, key, strlen(key)) | 1;
}

void opal_card_add(const char *key, const void *value, size_t size)
{
    struct value_header header = {key_hash(key), (uint32_t)size};
    if (sizeof header + size > OPAL_CARD_VALUES - own_values_size)
        opal_fatal("this process's card has no room for the %zu bytes of %s", size, key);
    memcpy(own_card.values + own_values_size, &header, sizeof header);
    memcpy(own_card.values + own_values_size + sizeof header, value, size);
    own_values_size += sizeof header + size;
}

struct opal_card opal_card_own(void)
{
    if (!*own_card.host) {
        char *host = opal_proc_host(opal_job.rank);
        snprintf(own_card.host, sizeof own_card.host, "%s", host);
        free(host);
        own_card.name = opal_proc_name(opal_job.rank);
    }
    return own_card;
}

void opal_card_clear(void)
{
    own_card = (struct opal_card){0};
    own_values_size = 0;
}

int opal_outsider_fetch(opal_proc proc, const char *key, size_t size, void *value)
{
    const char *values = outsider_of(proc)->card.values;
    struct value_header header;
    for (size_t at = 0; at + sizeof header + size <= OPAL_CARD_VALUES; at += sizeof header + header.size) {
        memcpy(&header, values + at, sizeof header);
        if (header.key == key_hash(key) && header.size == size) {
            memcpy(value, values + at + sizeof header, size);
            return MPI_SUCCESS;
        }
    }
    return OPAL_ERROR(MPI_ERR_OTHER, "the other job's rank %d has no %s", opal_proc_name(proc).rank, key);
}

/* A host on which this job has no rank gets a number that no rank has. */
static uint32_t node_of(const char *host)
{
    for (size_t i = 0; i < host_count; i++)
        if (strcmp(hosts[i].name, host) == 0)
            return hosts[i].node;
    opal_proc resident = opal_rte_resident(host);
    uint32_t node = resident >= 0 ? opal_proc_node(resident) : (uint32_t)(opal_job.size + host_count);
    hosts = opal_resize(hosts, host_count + 1, sizeof *hosts);
    hosts[host_count++] = (struct host){host, node};
    return node;
}

int opal_card_accept(const struct opal_card *card, opal_proc *proc)
{
    const struct opal_name *name = &card->name;
    *proc = opal_proc_find(name->job, name->rank);
    if (*proc >= 0)
        return MPI_SUCCESS;
    struct job *job = job_named(name->job);
    if (name->job == opal_job.id || name->rank < 0 || name->rank >= (job ? job->size : name->job_size) ||
        !memchr(card->host, 0, sizeof card->host))
        return OPAL_ERROR(MPI_ERR_OTHER, "a process of another job sent a garbled card");
    if (!job && name->job_size > INT32_MAX - opal_proc_count())
        return OPAL_ERROR(MPI_ERR_OTHER, "a process can know at most %d others", INT32_MAX);

    struct outsider *outsider = opal_alloc(sizeof *outsider);
    outsider->card = *card;
    outsider->node = node_of(outsider->card.host);
    pthread_mutex_lock(&table_lock);
    if (!job) {
        job = opal_alloc_zeroed(1, sizeof *job + (size_t)name->job_size * sizeof(struct outsider *));
        *job = (struct job){name->job, name->job_size, opal_proc_count()};
        if (!tsearch(job, &jobs_by_id, compare_ids) || !tsearch(job, &jobs_by_number, compare_numbers))
            opal_fatal("out of memory");
        outsider_count += job->size;
    }
    job->ranks[name->rank] = outsider;
    pthread_mutex_unlock(&table_lock);
    *proc = job->first + name->rank;
    return MPI_SUCCESS;
}
