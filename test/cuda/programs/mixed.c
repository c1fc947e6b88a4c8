/* A datatype of addresses may span allocations, but one that mixes host and device memory is refused. */
#include "test/cuda/programs/common.h"

enum { BLOCKS = 3 };

static MPI_Datatype of_blocks(char *const blocks[BLOCKS], int size, const char *origin)
{
    MPI_Aint places[BLOCKS];
    MPI_Datatype type, copy;
    for (int i = 0; i < BLOCKS; i++)
        places[i] = MPI_Aint_diff((MPI_Aint)blocks[i], (MPI_Aint)origin);
    MPI_Type_create_hindexed_block(BLOCKS, size, places, MPI_BYTE, &type);
    MPI_Type_dup(type, &copy);
    MPI_Type_free(&type);
    MPI_Type_commit(&copy);
    return copy;
}

/* Bit i of `devices` puts block i of the victim's buffer on the device. The other rank's is plain. */
static void check_mixture(unsigned devices, int size, int victim, bool absolute)
{
    char *blocks[BLOCKS], *plain = (char *)pattern((size_t)size * BLOCKS, 0);
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = devices >> i & 1 ? on_device((size_t)size) : malloc((size_t)size);
        fill(blocks[i], (size_t)size, rank == 0 ? i * size % 251 : UNWRITTEN);
    }
    char *origin = absolute ? MPI_BOTTOM : blocks[0];
    MPI_Datatype type = of_blocks(blocks, size, origin);
    int code = rank == victim ? transfer(origin, 1, type) : transfer(plain, size * BLOCKS, MPI_BYTE);
    bool mixed = devices != 0 && devices != (1 << BLOCKS) - 1;
    if (mixed && rank >= victim)
        CHECK_ERROR(code, MPI_ERR_BUFFER, "datatype mixes host and device memory");
    else
        CHECK_EQUAL(code, MPI_SUCCESS);
    if (mixed)
        CHECK_ERROR(MPI_Pack(origin, 1, type, plain, size * BLOCKS, &(int){0}, WORLD), MPI_ERR_BUFFER,
                    "mixes");
    else
        CHECK(holds(plain, (size_t)size * BLOCKS, 0));
    for (int i = 0; i < BLOCKS; i++) {
        if (rank == 1 && victim == 1)
            CHECK(holds(blocks[i], (size_t)size, mixed ? UNWRITTEN : i * size % 251));
        (devices >> i & 1 ? release : free)(blocks[i]);
    }
    MPI_Type_free(&type);
    free(plain);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    use_device(0);
    for (unsigned devices = 0; devices < 1 << BLOCKS; devices++) {
        for (int victim = 0; victim < 2; victim++) {
            check_mixture(devices, SMALL, victim, true);
            check_mixture(devices, CHUNK, victim, false);
        }
    }
    return MPI_Finalize();
}
