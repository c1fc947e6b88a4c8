/* Neighbours in a ring send to each other at once, with seeded sizes and alignments, while one or the other
 * is late or silent. On shared memory pushes turn into reads, and the inbox fills on either side. */
// run: -n 2
// run: -n 8
// run: -n 2 -- one_ring
#include "test/support/check_mpi.h"

#include <unistd.h>

enum { ROUNDS = 300, LARGEST = 1500 << 10, MOST_SHIFT = 40, GUARD = 0xee };

static unsigned seed = 1; /* the same on all ranks */

static int draw_size(void)
{
    static const int limits[] = {0, 3000, 3000, 70000, 70000, 70000, 300000, LARGEST};
    int limit = limits[rand_r(&seed) % OPAL_COUNT_OF(limits)];
    return rand_r(&seed) % (limit + 1);
}

int main(int argc, char **argv)
{
    static _Alignas(4096) unsigned char noise[LARGEST + ROUNDS], in[MOST_SHIFT + LARGEST + 1];
    int rank, ranks;
    bool one_ring = argc > 1 && strcmp(argv[1], "one_ring") == 0;
    if (one_ring && strcmp(getenv("PMIX_RANK") ?: "", "1") == 0)
        setenv("TERN_MCA_btl_sm_rings", "0", true);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (unsigned char)(i * 31 + i / 251 + i / 65521);
    for (int round = 0; round < ROUNDS; round++) {
        int side = rank & 1, sizes[2], peer = (rank + (side == round % 2 ? 1 : ranks - 1)) % ranks;
        sizes[0] = draw_size();
        sizes[1] = draw_size();
        unsigned char *place = in + rand_r(&seed) % MOST_SHIFT;
        place[sizes[!side]] = GUARD;
        if (rand_r(&seed) % 8 == side)
            usleep(100);
        MPI_Sendrecv(noise + round, sizes[side], MPI_BYTE, peer, 0, place, sizes[!side], MPI_BYTE, peer, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (memcmp(place, noise + round, sizes[!side]) != 0 || place[sizes[!side]] != GUARD)
            FAIL("round %d, of %d bytes, is wrong", round, sizes[!side]);
    }
    return MPI_Finalize();
}
