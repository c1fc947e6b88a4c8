/* A distributed hash table in a dynamic window. Each bucket is a linked list whose head lies in one rank, and
 * whose nodes lie in whichever ranks inserted them. No rank ever has to answer another.
 *
 *     mpicc hash_table.c -o hash_table && mpirun -n 4 ./hash_table */
#include <mpi.h>

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { BUCKETS = 64, KEYS = 500, RANK_SHIFT = 48 };

/* A rank above an address, in one word so that it can be swapped atomically; 0 ends a list. */
typedef uint64_t link;

struct node {
    link next;
    int64_t key, value;
};

static MPI_Win win;
static int rank, ranks;
static MPI_Aint *tables; /* the address of each rank's heads */

static int owner_of(int64_t key)
{
    return (int)(key / BUCKETS % ranks);
}

static MPI_Aint head_of(int64_t key)
{
    return tables[owner_of(key)] + key % BUCKETS * (MPI_Aint)sizeof(link);
}

static struct node *insert(int64_t key, int64_t value)
{
    struct node *node;
    MPI_Aint address;
    MPI_Alloc_mem(sizeof *node, MPI_INFO_NULL, &node);
    MPI_Win_attach(win, node, sizeof *node);
    MPI_Get_address(node, &address);
    link own = (link)rank << RANK_SHIFT | (link)address, head = 0, expected;
    do {
        expected = head;
        *node = (struct node){expected, key, value};
        MPI_Win_sync(win);
        MPI_Compare_and_swap(&own, &expected, &head, MPI_UINT64_T, owner_of(key), head_of(key), win);
        MPI_Win_flush(owner_of(key), win);
    } while (head != expected);
    return node;
}

/* Returns -1 if the key is absent. */
static int64_t find(int64_t key)
{
    struct node node;
    MPI_Fetch_and_op(NULL, &node.next, MPI_UINT64_T, owner_of(key), head_of(key), MPI_NO_OP, win);
    MPI_Win_flush(owner_of(key), win);
    while (node.next) {
        int holder = (int)(node.next >> RANK_SHIFT);
        MPI_Aint address = (MPI_Aint)(node.next & ((UINT64_C(1) << RANK_SHIFT) - 1));
        MPI_Get(&node, sizeof node, MPI_BYTE, holder, address, sizeof node, MPI_BYTE, win);
        MPI_Win_flush(holder, win);
        if (node.key == key)
            return node.value;
    }
    return -1;
}

int main(void)
{
    static link heads[BUCKETS];
    static struct node *nodes[KEYS];
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_attach(win, heads, sizeof heads);
    tables = malloc(ranks * sizeof *tables);
    MPI_Get_address(heads, &tables[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, tables, 1, MPI_AINT, MPI_COMM_WORLD);

    MPI_Win_lock_all(0, win);
    for (int64_t i = 0, key = rank; i < KEYS; i++, key += ranks)
        nodes[i] = insert(key, key * key);
    MPI_Barrier(MPI_COMM_WORLD);
    int found = 0;
    for (int64_t i = 0, key = (rank + 1) % ranks; i < KEYS; i++, key += ranks)
        found += find(key) == key * key;
    MPI_Win_unlock_all(win);

    MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("found %d of %d keys\n", found, KEYS * ranks);
    MPI_Win_free(&win);
    for (int i = 0; i < KEYS; i++)
        MPI_Free_mem(nodes[i]);
    free(tables);
    MPI_Finalize();
    return found != KEYS * ranks;
}
