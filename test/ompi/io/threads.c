/* Atomic mode among ranks and threads, and threads that use files at once. This program's own pwrite takes
 * the place of the C library's, to give way between the blocks of an access. */
// run: -n 2
#include "common.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { THREADS = 3, BLOCKS = 8, ROUNDS = 40 };

static MPI_File fh;
static atomic_bool hold_writes, write_is_held;

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    do {
        write_is_held = hold_writes;
        sched_yield();
    } while (hold_writes);
    return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

static void run_threads(void *(*function)(void *))
{
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++)
        CHECK_EQUAL(pthread_create(&threads[i], NULL, function, (void *)i), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

/* Everyone writes the same scattered blocks, and must never read a mixture. Thread 0 does so collectively. */
static void *contend(void *argument)
{
    int thread = (int)(intptr_t)argument, data[BLOCKS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BLOCKS; i++)
            data[i] = (round * ranks + rank) * THREADS + thread;
        OK((thread ? MPI_File_write_at : MPI_File_write_at_all)(fh, 0, data, BLOCKS, MPI_INT,
                                                                MPI_STATUS_IGNORE));
        OK((thread ? MPI_File_read_at : MPI_File_read_at_all)(fh, 0, data, BLOCKS, MPI_INT,
                                                              MPI_STATUS_IGNORE));
        for (int i = 1; i < BLOCKS; i++)
            CHECK_EQUAL(data[i], data[0]);
    }
    return NULL;
}

static void check_atomic_mode(void)
{
    int flag;
    MPI_Datatype filetype;
    MPI_Type_vector(BLOCKS, 1, 2, MPI_INT, &filetype);
    set_view(fh, 0, MPI_INT, filetype, "native");
    CHECK_ERROR(MPI_File_set_atomicity(fh, rank), MPI_ERR_NOT_SAME, "flag");
    OK(MPI_File_get_atomicity(fh, &flag));
    CHECK(!flag);
    OK(MPI_File_set_atomicity(fh, 1 + rank));
    OK(MPI_File_get_atomicity(fh, &flag));
    CHECK(flag);
    run_threads(contend);
    OK(MPI_File_set_atomicity(fh, 0));
}

static void *append(void *argument)
{
    for (int round = 0; round < ROUNDS; round++)
        OK(MPI_File_write(fh, &(int){(int)(intptr_t)argument}, 1, MPI_INT, MPI_STATUS_IGNORE));
    return NULL;
}

/* Each call gets a place of its own from the individual pointer. */
static void check_one_pointer(void)
{
    int data[THREADS * ROUNDS], counts[THREADS] = {0};
    set_cyclic_view(fh, MPI_INT, "native");
    run_threads(append);
    OK(MPI_File_read_at(fh, 0, data, THREADS * ROUNDS, MPI_INT, MPI_STATUS_IGNORE));
    for (int i = 0; i < THREADS * ROUNDS; i++)
        counts[(unsigned)data[i] % THREADS]++;
    for (int thread = 0; thread < THREADS; thread++)
        CHECK_EQUAL(counts[thread], ROUNDS);
}

/* A write that takes for ever does not keep another thread out of MPI. */
static void check_slow_disk(void)
{
    pthread_t writer;
    hold_writes = true;
    CHECK_EQUAL(pthread_create(&writer, NULL, append, NULL), 0);
    while (!write_is_held)
        sched_yield();
    OK(MPI_Barrier(WORLD));
    hold_writes = false;
    pthread_join(writer, NULL);
}

int main(void)
{
    start(MPI_THREAD_MULTIPLE);
    fh = open_scratch();
    check_atomic_mode();
    check_one_pointer();
    check_slow_disk();
    OK(MPI_File_close(&fh));
    return MPI_Finalize();
}
