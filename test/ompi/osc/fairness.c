/* No kind of lock starves another, a waiting writer deadlocks no reader, and the lock still excludes. */
// run: -n 5 --mca hang_interval 10
// run: -n 5 --mca hang_interval 10 --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp
#include "test/ompi/osc/windows.h"

#include <unistd.h>

enum { TARGET, LATECOMER, FIRST_RIVAL };
enum { ALL = -1 }; /* beside the types of lock */
enum { HOLD_US = 2000, MOST_TURNS = 2000 };

static MPI_Win win;

static void lock(int type)
{
    if (type == ALL)
        MPI_Win_lock_all(0, win);
    else
        MPI_Win_lock(type, TARGET, 0, win);
}

static void unlock(int type)
{
    if (type == ALL)
        MPI_Win_unlock_all(win);
    else
        MPI_Win_unlock(TARGET, win);
}

static int get(void)
{
    int value;
    MPI_Get(&value, 1, MPI_INT, TARGET, 0, 1, MPI_INT, win);
    MPI_Win_flush(TARGET, win);
    return value;
}

static void put(int value)
{
    MPI_Put(&value, 1, MPI_INT, TARGET, 0, 1, MPI_INT, win);
    MPI_Win_flush(TARGET, win);
}

/* The rivals take the lock again and again, until the latecomer has had it once. Their turns are of different
 * lengths, so that they seldom end together. */
static void latecomer_gets_in(int own_type, int rivals_type, int hold_us)
{
    MPI_Request running, ending;
    if (rank < FIRST_RIVAL) {
        MPI_Ibarrier(WORLD, &running);
        MPI_Wait(&running, MPI_STATUS_IGNORE);
    }
    if (rank == LATECOMER) {
        lock(own_type);
        get();
        unlock(own_type);
    }
    for (int turn = 0, done = rank < FIRST_RIVAL; !done; turn++) {
        lock(rivals_type);
        get();
        if (turn == 0) {
            MPI_Ibarrier(WORLD, &running);
            MPI_Ibarrier(WORLD, &ending);
        }
        CHECK(turn < MOST_TURNS);
        usleep((useconds_t)(hold_us + hold_us * rank / 7));
        MPI_Test(&ending, &done, MPI_STATUS_IGNORE);
        unlock(rivals_type);
    }
    if (rank < FIRST_RIVAL)
        MPI_Ibarrier(WORLD, &ending);
    MPI_Waitall(2, (MPI_Request[]){running, ending}, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
}

/* A holder waits for a reader that comes after a writer, and that needs the lock many times. */
static void readers_pass_a_blocked_writer(int type)
{
    enum { HOLDER = FIRST_RIVAL, READER, TIMES = 200 };
    if (rank == HOLDER) {
        lock(type);
        get();
    }
    MPI_Barrier(WORLD);
    if (rank == LATECOMER) {
        lock(MPI_LOCK_EXCLUSIVE);
        unlock(MPI_LOCK_EXCLUSIVE);
    } else if (rank == READER) {
        for (int i = 0; i < TIMES; i++) {
            usleep(HOLD_US / 2);
            lock(type);
            get();
            unlock(type);
        }
        MPI_Send(NULL, 0, MPI_INT, HOLDER, 0, WORLD);
    } else if (rank == HOLDER) {
        MPI_Recv(NULL, 0, MPI_INT, READER, 0, WORLD, MPI_STATUS_IGNORE);
        unlock(type);
    }
    MPI_Barrier(WORLD);
}

/* Writers leave the value even, and make it odd meanwhile. */
static void the_lock_excludes(void)
{
    enum { ROUNDS = 60 };
    for (int round = 0; round < ROUNDS; round++) {
        int type = (round + rank) % 2 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED;
        lock(type);
        int value = get();
        CHECK(value % 2 == 0);
        if (type == MPI_LOCK_EXCLUSIVE)
            put(++value);
        usleep(1);
        CHECK_EQUAL(get(), value);
        if (type == MPI_LOCK_EXCLUSIVE)
            put(++value);
        unlock(type);
    }
    MPI_Barrier(WORLD);
    lock(MPI_LOCK_SHARED);
    CHECK_EQUAL(get(), ranks * ROUNDS);
    unlock(MPI_LOCK_SHARED);
}

int main(void)
{
    ring_begin(MPI_THREAD_SINGLE);
    struct window window = window_make(ALLOCATED, sizeof(int));
    win = window.win;
    MPI_Barrier(WORLD);
    latecomer_gets_in(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, HOLD_US);
    latecomer_gets_in(MPI_LOCK_EXCLUSIVE, ALL, HOLD_US);
    latecomer_gets_in(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 20 * HOLD_US); /* longer than the first bar */
    latecomer_gets_in(MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE, HOLD_US);
    latecomer_gets_in(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, HOLD_US);
    latecomer_gets_in(ALL, MPI_LOCK_EXCLUSIVE, HOLD_US);
    readers_pass_a_blocked_writer(MPI_LOCK_SHARED);
    readers_pass_a_blocked_writer(ALL);
    the_lock_excludes();
    window_free(&window);
    return MPI_Finalize();
}
