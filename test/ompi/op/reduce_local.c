/* Operations as a program sees them: on derived types, the user's own, and bad arguments. */
// run: -n 1
// run: -n 1 -- multiple
#include "test/support/check_mpi.h"

#include <limits.h>

static void predefined_types(void)
{
    unsigned in[] = {1, UINT_MAX}, inout[] = {UINT_MAX, 2};
    CHECK_EQUAL(MPI_Reduce_local(in, inout, 2, MPI_UNSIGNED, MPI_MIN), MPI_SUCCESS);
    CHECK(inout[0] == 1 && inout[1] == 2);
    CHECK_EQUAL(MPI_Reduce_local_c(in, inout, 2, MPI_UNSIGNED, MPI_SUM), MPI_SUCCESS);
    CHECK(inout[0] == 2 && inout[1] == 1);
    CHECK_EQUAL(MPI_Reduce_local(NULL, NULL, 0, MPI_INT, MPI_SUM), MPI_SUCCESS);
}

/* Sums `count` of `type` from index `origin` on. Exactly the first `block` of every `stride` ints from
 * index `first` to `end` must change. */
static void check_sum(MPI_Datatype type, int count, int origin, int first, int end, int block, int stride)
{
    enum { INTS = 20000 };
    static int in[INTS], inout[INTS];
    for (int i = 0; i < INTS; i++) {
        in[i] = 1000 * i + 1;
        inout[i] = i;
    }
    MPI_Type_commit(&type);
    CHECK_EQUAL(MPI_Reduce_local(in + origin, inout + origin, count, type, MPI_SUM), MPI_SUCCESS);
    for (int i = 0; i < INTS; i++)
        CHECK_EQUAL(inout[i], i >= first && i < end && (i - first) % stride < block ? 1001 * i + 1 : i);
    MPI_Type_free(&type);
}

static void derived_types(void)
{
    MPI_Datatype type;
    MPI_Type_contiguous(7, MPI_INT, &type);
    check_sum(type, 100, 0, 0, 700, 1, 1);
    MPI_Type_create_indexed_block(1, 5, (int[]){3}, MPI_INT, &type);
    check_sum(type, 2, 0, 3, 13, 1, 1);
    MPI_Type_vector(3000, 3, 5, MPI_INT, &type);
    check_sum(type, 1, 0, 0, 15000, 3, 5);
    MPI_Type_create_resized(MPI_INT, 0, -2 * (MPI_Aint)sizeof(int), &type);
    check_sum(type, 2001, 4000, 0, 4001, 1, 2);
    MPI_Type_dup(MPI_INT, &type);
    check_sum(type, 9, 0, 0, 9, 1, 1);
    MPI_Type_contiguous(0, MPI_INT, &type);
    check_sum(type, 5, 0, 0, 0, 1, 1);
}

static void derived_pairs(void)
{
    enum { PAIRS = 3000 };
    static struct {
        short value, gap;
        int index;
    } in[PAIRS], inout[PAIRS];
    for (int i = 0; i < PAIRS; i++) {
        in[i].value = (short)(i % 3);
        in[i].index = i;
        inout[i].value = 1;
        inout[i].gap = 77;
        inout[i].index = 1000;
    }
    MPI_Datatype type;
    MPI_Type_vector(PAIRS / 2, 1, 2, MPI_SHORT_INT, &type);
    MPI_Type_commit(&type);
    CHECK_EQUAL(MPI_Reduce_local(in, inout, 1, type, MPI_MAXLOC), MPI_SUCCESS);
    for (int i = 0; i < PAIRS; i++) {
        int wins = i % 2 == 0 && (i % 3 == 2 || (i % 3 == 1 && i < 1000));
        CHECK_EQUAL(inout[i].value, wins ? i % 3 : 1);
        CHECK_EQUAL(inout[i].index, wins ? i : 1000);
        CHECK_EQUAL(inout[i].gap, 77);
    }
    MPI_Type_free(&type);
}

/* It calls MPI, which would hang if the lock were held. */
static void subtract(void *invec, void *inoutvec, int *len, MPI_Datatype *datatype)
{
    int size;
    MPI_Type_size(*datatype, &size);
    CHECK(*datatype == MPI_INT && size == sizeof(int));
    for (int i = 0; i < *len; i++)
        ((int *)inoutvec)[i] = ((int *)invec)[i] - ((int *)inoutvec)[i];
}

static struct piece {
    uintptr_t in, inout;
    MPI_Count length;
} pieces[4];
static int piece_count;

static void record_c(void *invec, void *inoutvec, MPI_Count *len, MPI_Datatype *datatype)
{
    CHECK(*datatype == MPI_SHORT && piece_count < 4);
    pieces[piece_count++] = (struct piece){(uintptr_t)invec, (uintptr_t)inoutvec, *len};
}

static void record(void *invec, void *inoutvec, int *len, MPI_Datatype *datatype)
{
    record_c(invec, inoutvec, &(MPI_Count){*len}, datatype);
    *len = 0; /* the library must not rely on it */
}

static void user_operations(void)
{
    MPI_Op op;
    int commute, in[] = {10, 20}, inout[] = {1, 2};
    MPI_Op_create(subtract, 0, &op);
    MPI_Op_commutative(op, &commute);
    CHECK_EQUAL(commute, 0);
    MPI_Reduce_local(in, inout, 2, MPI_INT, op);
    CHECK(inout[0] == 9 && inout[1] == 18 && in[0] == 10);
    MPI_Op stale = op;
    CHECK_EQUAL(MPI_Op_free(&op), MPI_SUCCESS);
    CHECK(op == MPI_OP_NULL);
    CHECK_ERROR(MPI_Op_free(&stale), MPI_ERR_OP, "op");
    MPI_Op_commutative(MPI_MAXLOC, &commute);
    CHECK_EQUAL(commute, 1);
    MPI_Op_commutative(MPI_REPLACE, &commute);
    CHECK_EQUAL(commute, 0);
}

/* The functions touch no data, so the buffers need not be as long as the count says. */
static void large_counts(void)
{
    const MPI_Count count = 2 * (MPI_Count)INT_MAX + 5;
    short in, inout;
    MPI_Op op;
    MPI_Op_create(record, 1, &op);
    MPI_Reduce_local_c(&in, &inout, count, MPI_SHORT, op);
    CHECK_EQUAL(piece_count, 3);
    for (int i = 0; i < 3; i++) {
        CHECK_EQUAL(pieces[i].length, i < 2 ? INT_MAX : 5);
        CHECK_EQUAL(pieces[i].in - (uintptr_t)&in, i * sizeof(short) * INT_MAX);
        CHECK_EQUAL(pieces[i].inout - (uintptr_t)&inout, i * sizeof(short) * INT_MAX);
    }
    MPI_Op_free(&op);

    int commute;
    MPI_Op_create_c(record_c, 256, &op);
    MPI_Op_commutative(op, &commute);
    CHECK_EQUAL(commute, 1);
    MPI_Reduce_local_c(&in, &inout, count, MPI_SHORT, op);
    CHECK_EQUAL(piece_count, 4);
    CHECK_EQUAL(pieces[3].length, count);
    MPI_Op_free(&op);
}

static void bad_arguments(void)
{
    double a[2] = {0}, b[2] = {0};
    MPI_Op op = MPI_SUM;
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_BXOR), MPI_ERR_OP,
                "op is MPI_BXOR, which does not apply to MPI_DOUBLE");
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_REPLACE), MPI_ERR_OP, "op is MPI_REPLACE");
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_NO_OP), MPI_ERR_OP, "op is MPI_NO_OP");
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, MPI_DOUBLE, MPI_OP_NULL), MPI_ERR_OP, "op");
    CHECK_ERROR(MPI_Reduce_local(a, b, -1, MPI_DOUBLE, op), MPI_ERR_COUNT, "count is -1");
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, MPI_DATATYPE_NULL, op), MPI_ERR_TYPE, "datatype");
    CHECK_ERROR(MPI_Reduce_local(MPI_IN_PLACE, b, 1, MPI_DOUBLE, op), MPI_ERR_BUFFER,
                "inbuf is MPI_IN_PLACE");
    CHECK_ERROR(MPI_Reduce_local(a, NULL, 1, MPI_DOUBLE, op), MPI_ERR_BUFFER, "inoutbuf is NULL");
    CHECK_ERROR(MPI_Reduce_local(a, a, 1, MPI_DOUBLE, op), MPI_ERR_BUFFER, "are both");
    CHECK_ERROR(MPI_Op_free(&op), MPI_ERR_OP, "MPI_SUM, which is predefined");
    CHECK_ERROR(MPI_Op_create(NULL, 1, &op), MPI_ERR_ARG, "user_fn is NULL");
    CHECK_ERROR(MPI_Op_commutative(op, NULL), MPI_ERR_ARG, "commute is NULL");

    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4}, (MPI_Datatype[]){MPI_INT, MPI_FLOAT},
                           &mixed);
    MPI_Type_commit(&mixed);
    CHECK_ERROR(MPI_Reduce_local(a, b, 1, mixed, op), MPI_ERR_OP, "mixed");
    MPI_Type_free(&mixed);
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, argc > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    predefined_types();
    derived_types();
    derived_pairs();
    user_operations();
    large_counts();
    bad_arguments();
    return MPI_Finalize();
}
