/* last_words STATE END: rank 0 prints without flushing and stays in STATE, while rank 1 brings about END.
 *   STATE  receiving, computing, handling (it has a handler for SIGTERM), blocking (it blocks all signals),
 *          reading (a thread waits for input), unstarted or finalized (it is before or after MPI),
 *          filtering (it prints through popen), hoarding (2 MB, into a buffer of its own), printing (for
 * ever) END    abort, error, crash, exit, none; or own-abort, own-crash, own-overflow, which befall rank 0 */
#include "test/support/check_mpi.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio_ext.h>
#include <unistd.h>

enum { HOARDED_LINES = 300000 };

static const char *state, *end;

static bool is(const char *word)
{
    return strcmp(state, word) == 0 || strcmp(end, word) == 0;
}

static void on_term(int number)
{
    _exit(number);
}

static void *read_input(void *unused)
{
    getchar();
    return unused;
}

static void announce(void)
{
    close(creat("printed", 0600));
}

static int overflow(volatile const char *caller) // NOLINT(misc-no-recursion)
{
    volatile char frame[4096] = {*caller};
    return *caller ? overflow(frame) + frame[1] : 0;
}

static void print(void)
{
    FILE *out = stdout;
    if (is("filtering"))
        out = popen("sleep 0.3; cat >kept; sleep 1.2; cat kept", "w"); // NOLINT(cert-env33-c)
    if (is("hoarding")) {
        static char buffer[4 << 20];
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
        for (int line = 1; line <= HOARDED_LINES; line++)
            printf("%d\n", line);
    }
    for (int line = 1; is("printing"); line++) {
        printf("%d\n", line);
        if (line == 1000)
            announce();
    }
    fputs("a line\nand half", out);
    if (!getenv("LINE_BUFFERED")) /* the stream is as fast as ever */
        CHECK(__fpending(out) >= strlen("a line\nand half"));
}

static _Noreturn void stay(void)
{
    sigset_t all;
    sigfillset(&all);
    if (is("blocking"))
        sigprocmask(SIG_BLOCK, &all, NULL);
    if (is("handling"))
        signal(SIGTERM, on_term);
    if (is("reading")) {
        int never[2];
        CHECK(pipe(never) == 0 && dup2(never[0], STDIN_FILENO) == 0);
        pthread_create(&(pthread_t){0}, NULL, read_input, NULL);
        for (; ftrylockfile(stdin) == 0; usleep(1000))
            funlockfile(stdin);
    }
    print();
    announce();
    if (is("own-abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (is("own-crash"))
        abort();
    if (is("own-overflow"))
        overflow("x");
    if (is("receiving"))
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    CHECK_EQUAL(argc, 3);
    state = argv[1];
    end = argv[2];
    bool prints = strcmp(getenv("PMIX_RANK") ?: "", "0") == 0;
    if (!is("unstarted"))
        MPI_Init(NULL, NULL);
    if (is("finalized"))
        MPI_Finalize();
    if (prints)
        stay();
    while (access("printed", F_OK) != 0)
        usleep(1000);
    if (is("abort"))
        MPI_Abort(MPI_COMM_WORLD, 3);
    if (is("error"))
        MPI_Send(NULL, 0, MPI_INT, 7, 0, MPI_COMM_WORLD);
    if (is("crash"))
        raise(SIGKILL);
    if (is("exit"))
        _exit(3);
    for (;;)
        pause();
}
