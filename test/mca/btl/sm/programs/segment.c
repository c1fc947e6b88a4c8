/* Rank 0 prints the size of its own segment, which is the largest that it maps. */
#include "test/support/check_mpi.h"

int main(void)
{
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    unsigned long largest = 0;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *dash;
        unsigned long start = strtoul(line, &dash, 16);
        if (strstr(line, "tern-sm"))
            largest = OPAL_MAX(largest, strtoul(dash + 1, NULL, 16) - start);
    }
    fclose(maps);
    CHECK(largest > 0);
    if (rank == 0)
        printf("%lu\n", largest);
    return MPI_Finalize();
}
