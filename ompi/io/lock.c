/* The locks of atomic mode.
 *
 * Record locks let accesses to different bytes overlap in time, and need nothing of other ranks. But some
 * mounts refuse them, and others grant them without telling other hosts: NFS with nolock or local_lock,
 * Lustre with localflock, and most of FUSE. So the ranks try one out. Unless all see it, they use the lock of
 * the shared pointer's counter, which covers the whole file. */
#include "ompi/coll/coll.h"
#include "ompi/io/system.h"
#include "ompi/osc/counter.h"

#include <sys/random.h>

/* Threads share the descriptor, and so its locks. */
static void take_turn(struct io_file *file)
{
    opal_unlock();
    pthread_mutex_lock(&file->turns);
    opal_lock();
}

/* These locks belong to the descriptor, so closing another one of the same file does not drop them. */
long io_record_lock(struct io_file *file, enum io_direction direction, int64_t low, int64_t high)
{
    /* A cache that is not coherent may write back all of a page. */
    int64_t unit = file->caching == IO_COHERENT ? 1 : getpagesize();
    low -= low % unit;
    high += (unit - high % unit) % unit;
    struct flock range = {
        .l_type = direction == IO_WRITE ? F_WRLCK : F_RDLCK, .l_start = low, .l_len = high - low};
    take_turn(file);
    long result = UNLOCKED(fcntl(file->fd, F_OFD_SETLKW, &range));
    if (result < 0)
        pthread_mutex_unlock(&file->turns);
    return result;
}

static long drop_record_locks(const struct io_file *file)
{
    return UNLOCKED(fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}));
}

long io_record_unlock(struct io_file *file)
{
    long result = drop_record_locks(file);
    pthread_mutex_unlock(&file->turns);
    return result;
}

/* ---- Choosing ---- */

/* Returns the byte that it has locked, or 0. That lies beyond all data, and is random so that the trial of
 * another open cannot be taken for this one. */
static int64_t place_trial_lock(const struct io_file *file)
{
    uint32_t random = 0;
    UNLOCKED(getrandom(&random, sizeof random, 0));
    struct flock range = {.l_type = file->amode & MPI_MODE_RDONLY ? F_RDLCK : F_WRLCK,
                          .l_start = IO_OFFSET_LIMIT + random,
                          .l_len = 1};
    return UNLOCKED(fcntl(file->fd, F_OFD_SETLK, &range)) == 0 ? range.l_start : 0;
}

static bool sees_trial_lock(const struct io_file *file, int64_t byte)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = byte, .l_len = 1};
    return UNLOCKED(fcntl(file->fd, F_OFD_GETLK, &range)) == 0 && range.l_type != F_UNLCK &&
           range.l_start == byte;
}

int io_atomic_choose(struct io_file *file)
{
    struct ompi_comm *comm = file->owner.comm;
    struct sched_team team = sched_local_team(comm);
    int64_t byte = team.rank == 0 ? place_trial_lock(file) : 0;
    struct convertor message = convertor_of_bytes(&byte, sizeof byte);
    struct sched sched;
    sched_begin(&sched, comm, SCHED_BLOCKING);
    coll_bcast(&sched, &team, &message, 0);
    int error = sched_end(&sched, NULL);

    bool sees = byte != 0 && (team.rank == 0 || sees_trial_lock(file, byte));
    bool all_see = io_agree_on(comm, MPI_SUCCESS, "the trial's result", sees) == MPI_SUCCESS && sees;
    if (team.rank == 0 && byte != 0)
        drop_record_locks(file);
    OPAL_TRY(error);
    file->exclusion = all_see ? IO_RECORD_LOCKS : IO_COUNTER_LOCK;
    return MPI_SUCCESS;
}

/* ---- Locking an access ---- */

static int lock_type(enum io_direction direction)
{
    return direction == IO_WRITE ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
}

int io_atomic_lock(struct io_file *file, enum io_direction direction, int64_t low, int64_t high)
{
    if (file->exclusion == IO_RECORD_LOCKS)
        return io_system_check(io_record_lock(file, direction, low, high), "lock, as atomic mode must,",
                               file->name);
    take_turn(file);
    osc_counter_lock(file->shared_position, lock_type(direction));
    return MPI_SUCCESS;
}

int io_atomic_unlock(struct io_file *file, enum io_direction direction)
{
    if (file->exclusion == IO_RECORD_LOCKS)
        return io_system_check(io_record_unlock(file), "unlock", file->name);
    osc_counter_unlock(file->shared_position, lock_type(direction));
    pthread_mutex_unlock(&file->turns);
    return MPI_SUCCESS;
}
