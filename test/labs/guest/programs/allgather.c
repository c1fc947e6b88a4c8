/* Six ranks. Rank 0 has the devices own0 and own1 to itself, so their counters show what reached it. The
 * others share far0 and far1, which are wired the other way round. */
#include "test/labs/guest/programs/packets.h"

enum { RANKS = 6, BLOCK = 512 << 10, WORDS = BLOCK / sizeof(int) };

int main(void)
{
    static int all[RANKS][WORDS];
    const char *rank_text = getenv("PMIX_RANK");
    CHECK(rank_text);
    int rank = (int)strtol(rank_text, NULL, 10);
    setenv("TERN_MCA_btl_verbs_if_include", rank ? "far0,far1" : "own0,own1:1", true);
    MPI_Init(NULL, NULL);
    for (int i = 0; i < WORDS; i++)
        all[rank][i] = rank * WORDS + i;
    long before[] = {packets_received("own0"), packets_received("own1")};
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_INT, all, WORDS, MPI_INT, MPI_COMM_WORLD);
    for (int from = 0; from < RANKS; from++)
        for (int i = 0; i < WORDS; i++)
            CHECK_EQUAL(all[from][i], from * WORDS + i);
    CHECK_EQUAL(test_counter("pml_rdma_bytes"), (RANKS - 1) * BLOCK);
    if (rank == 0) { /* the division drops the few packets that carry no data */
        long first = (packets_received("own0") - before[0]) / (BLOCK / PACKET);
        long second = (packets_received("own1") - before[1]) / (BLOCK / PACKET);
        if (OPAL_MAX(first, second) != 3 || OPAL_MIN(first, second) != 2)
            FAIL("%ld blocks came over one device and %ld over the other", first, second);
    }
    return MPI_Finalize();
}
