/* Accumulates and locks under contention, from all ranks and, given the argument "threads", from two threads
 * of each. The owner takes part, so routes are mixed whenever the others are not on its node. */
// run: -n 4
// run: -n 3 --mca btl_sm_direct false -- threads
// run: -n 3 --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp
// run: -n 2 --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp -- threads
// run: -n 2 -x TERN_TEST_MEMORY=device
#include "test/ompi/osc/windows.h"

enum { ROUNDS = 40, LONG_SUM = 10000 };

static struct window window;
static int threads = 1;

static int64_t own_word(int index)
{
    mirror_read(window.memory, window.host, window.size);
    return ((int64_t *)window.host)[index];
}

static MPI_Aint word_at(int target, int index)
{
    return window.starts[target] + index * (MPI_Aint)sizeof(int64_t);
}

/* Word 0 of rank 0 is raised by operations of every size, and each fetch must see a value of its own. */
static void *add_in_every_way(void *sum_of_tickets)
{
    int64_t *ones = malloc(LONG_SUM * sizeof *ones), previous = -1;
    for (int i = 0; i < LONG_SUM; i++)
        ones[i] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        int64_t fetched[2], seen, wanted;
        MPI_Accumulate(ones, round % 8 ? 1 : LONG_SUM, MPI_INT64_T, 0, word_at(0, 0),
                       round % 8 ? 1 : LONG_SUM, MPI_INT64_T, MPI_SUM, window.win);
        MPI_Get_accumulate(ones, 2, MPI_INT64_T, fetched, 2, MPI_INT64_T, 0, word_at(0, 0), 2, MPI_INT64_T,
                           MPI_SUM, window.win);
        MPI_Fetch_and_op(ones, &seen, MPI_INT64_T, 0, word_at(0, LONG_SUM), MPI_SUM, window.win);
        MPI_Win_flush(0, window.win);
        CHECK(fetched[0] > previous + 1);
        previous = fetched[0];
        *(int64_t *)sum_of_tickets += seen;
        seen = fetched[0] + 1;
        do {
            fetched[0] = seen;
            wanted = seen + 1;
            MPI_Compare_and_swap(&wanted, &fetched[0], &seen, MPI_INT64_T, 0, word_at(0, 0), window.win);
            MPI_Win_flush_all(window.win);
        } while (seen != fetched[0]);
    }
    free(ones);
    return NULL;
}

static void no_update_is_lost(void)
{
    int64_t tickets[2] = {0}, calls = (int64_t)ranks * threads * ROUNDS;
    pthread_t helper = pthread_self();
    MPI_Win_lock_all(0, window.win);
    if (threads > 1)
        CHECK_EQUAL(pthread_create(&helper, NULL, add_in_every_way, &tickets[1]), 0);
    add_in_every_way(&tickets[0]);
    if (threads > 1)
        pthread_join(helper, NULL);
    MPI_Win_unlock_all(window.win);
    tickets[0] += tickets[1];
    MPI_Allreduce(MPI_IN_PLACE, tickets, 1, MPI_INT64_T, MPI_SUM, WORLD);
    CHECK_EQUAL(tickets[0], calls * (calls - 1) / 2);
    if (rank == 0) {
        CHECK_EQUAL(own_word(0), 3 * calls);
        CHECK_EQUAL(own_word(1), calls + calls / 8);
        CHECK_EQUAL(own_word(LONG_SUM - 1), calls / 8);
    }
}

/* A small update must not pass the large one before it, whose data travels apart. */
static void updates_keep_their_order(void)
{
    static int64_t large[LONG_SUM];
    int64_t small = 5, fetched;
    large[0] = 1000 + rank;
    epoch_begin(EXCLUSIVE, window.win);
    MPI_Accumulate(large, LONG_SUM, MPI_INT64_T, right, word_at(right, 0), LONG_SUM, MPI_INT64_T, MPI_REPLACE,
                   window.win);
    MPI_Accumulate(&small, 1, MPI_INT64_T, right, word_at(right, 0), 1, MPI_INT64_T, MPI_PROD, window.win);
    MPI_Fetch_and_op(NULL, &fetched, MPI_INT64_T, right, word_at(right, 0), MPI_NO_OP, window.win);
    epoch_end(EXCLUSIVE, window.win);
    CHECK_EQUAL(fetched, 5 * (1000 + rank));
    CHECK_EQUAL(own_word(0), 5 * (1000 + left));
}

/* The standard counts these among the Fortran integers, although they have no names. */
static void fortran_kinds_can_be_swapped(void)
{
    MPI_Datatype kind;
    int64_t held = 77, replacement = rank, fetched = -1;
    MPI_Type_create_f90_integer(18, &kind);
    epoch_begin(EXCLUSIVE, window.win);
    MPI_Accumulate(&held, 1, kind, right, word_at(right, 0), 1, kind, MPI_REPLACE, window.win);
    MPI_Compare_and_swap(&replacement, &held, &fetched, kind, right, word_at(right, 0), window.win);
    epoch_end(EXCLUSIVE, window.win);
    CHECK_EQUAL(fetched, held);
    CHECK_EQUAL(own_word(0), left);
}

/* Writers raise two words with a flush between them, and readers must never see them differ. */
static void locks_exclude(void)
{
    int target = ranks - 1;
    MPI_Barrier(WORLD);
    for (int round = 0; round < ROUNDS; round++) {
        bool writing = (round + rank) % 2;
        int64_t words[2];
        if (!writing && round % 4 < 2)
            MPI_Win_lock_all(0, window.win);
        else
            MPI_Win_lock(writing ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, target, 0, window.win);
        for (int i = 0; i < 2; i++) {
            MPI_Get(&words[i], 1, MPI_INT64_T, target, word_at(target, 2 + i), 1, MPI_INT64_T, window.win);
            MPI_Win_flush(target, window.win);
            if (writing) {
                words[i]++;
                MPI_Put(&words[i], 1, MPI_INT64_T, target, word_at(target, 2 + i), 1, MPI_INT64_T,
                        window.win);
            }
            sched_yield();
        }
        CHECK_EQUAL(words[0], words[1]);
        if (!writing && round % 4 < 2)
            MPI_Win_unlock_all(window.win);
        else
            MPI_Win_unlock(target, window.win);
    }
    MPI_Barrier(WORLD);
    if (rank == target)
        CHECK_EQUAL(own_word(3), ranks * ROUNDS / 2);
}

/* The padding of each pair is not the operation's to write. */
static void pairs_keep_their_gaps(void)
{
    enum { PAIRS = 4500 };
    static struct pair {
        double value;
        int owner, padding;
    } mine[PAIRS];
    struct pair *own = (struct pair *)window.host;
    for (int i = 0; i < PAIRS; i++) {
        mine[i] = (struct pair){(i + rank) % ranks, rank, -1};
        own[i] = (struct pair){-1, -1, i};
    }
    mirror_write(window.memory, window.host, window.size);
    epoch_begin(FENCE, window.win);
    MPI_Accumulate(mine, PAIRS, MPI_DOUBLE_INT, 0, word_at(0, 0), PAIRS, MPI_DOUBLE_INT, MPI_MAXLOC,
                   window.win);
    epoch_end(FENCE, window.win);
    mirror_read(window.memory, window.host, window.size);
    for (int i = 0; rank == 0 && i < PAIRS; i++)
        CHECK(own[i].value == ranks - 1 && own[i].owner == ranks - 1 - i % ranks && own[i].padding == i);
}

int main(int argc, char **argv)
{
    threads = argc > 1 && strcmp(argv[1], "threads") == 0 ? 2 : 1;
    ring_begin(threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE);
    for (enum kind kind = CREATED; kind <= DYNAMIC; kind += 2) {
        window = window_make(kind, (LONG_SUM + 1) * sizeof(int64_t));
        no_update_is_lost();
        updates_keep_their_order();
        fortran_kinds_can_be_swapped();
        locks_exclude();
        pairs_keep_their_gaps();
        window_free(&window);
    }
    return MPI_Finalize();
}
