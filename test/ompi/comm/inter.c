/* Intercommunicators between the even and the odd ranks, with equal and with differing context ids. */
// run: -n 2
// run: -n 7
#include "test/ompi/comm/members.h"

static int rank, size, side;
static MPI_Comm half;
static struct members ours, theirs;

static void check_inter(MPI_Comm comm, struct members local, struct members remote)
{
    MPI_Group group;
    int remote_size = -1;
    check_local_group(comm, local, true);
    MPI_Comm_remote_size(comm, &remote_size);
    CHECK_EQUAL(remote_size, remote.size);
    MPI_Comm_remote_group(comm, &group);
    check_group(group, remote);
    check_traffic(comm, remote, 0);
}

static void check_inter_and_free(MPI_Comm comm, struct members local, struct members remote)
{
    check_inter(comm, local, remote);
    MPI_Comm_free(&comm);
}

static struct members joined(struct members first, struct members second)
{
    for (int i = 0; i < second.size; i++)
        first.at[first.size++] = second.at[i];
    return first;
}

static struct members reversed(struct members members)
{
    struct members result = {0};
    while (members.size > 0)
        result.at[result.size++] = members.at[--members.size];
    return result;
}

/* The members at positions first, first + 2, ... */
static struct members alternate(struct members members, int first)
{
    struct members result = {0};
    for (int i = first; i < members.size; i += 2)
        result.at[result.size++] = members.at[i];
    return result;
}

/* The last of each half leads, and only it gives valid arguments about the peer. */
static MPI_Comm connect_halves(void)
{
    MPI_Comm inter;
    bool leads = rank == ours.at[ours.size - 1];
    MPI_Intercomm_create(half, ours.size - 1, leads ? MPI_COMM_WORLD : MPI_COMM_NULL,
                         leads ? theirs.at[theirs.size - 1] : -5, 9, &inter);
    check_inter(inter, ours, theirs);
    return inter;
}

static void test_copies(MPI_Comm inter)
{
    MPI_Comm copies[3];
    MPI_Request requests[2];
    MPI_Comm_idup(inter, &copies[0], &requests[0]);
    MPI_Comm_idup(inter, &copies[1], &requests[1]);
    /* An intercommunicator can be the peer, too. */
    MPI_Intercomm_create(half, 0, inter, 0, 0, &copies[2]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < 3; i++) {
        MPI_Comm copy;
        MPI_Comm_dup(copies[i], &copy);
        CHECK_EQUAL(compare(copy, inter), MPI_CONGRUENT);
        check_inter_and_free(copies[i], ours, theirs);
        check_inter_and_free(copy, ours, theirs);
    }
    CHECK_EQUAL(compare(inter, inter), MPI_IDENT);
    CHECK_EQUAL(compare(inter, half), MPI_UNEQUAL);
}

static void test_split(MPI_Comm inter)
{
    MPI_Comm comm;
    int parity = rank_in(inter) % 2;
    MPI_Comm_split(inter, parity, -rank, &comm);
    check_inter_and_free(comm, reversed(alternate(ours, parity)), reversed(alternate(theirs, parity)));

    MPI_Comm_split(inter, 0, side ? -rank : rank, &comm);
    CHECK_EQUAL(compare(comm, inter), size > 3 ? MPI_SIMILAR : MPI_CONGRUENT);
    MPI_Comm_free(&comm);
    /* A colour that only one group has makes nothing. */
    MPI_Comm_split(inter, side, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_split(inter, side ? MPI_UNDEFINED : 0, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

static void test_create(MPI_Comm inter)
{
    MPI_Comm comm;
    MPI_Group group = group_of(reversed(alternate(ours, 0)));
    MPI_Comm_create(inter, group, &comm);
    if (rank_in(inter) % 2)
        CHECK(comm == MPI_COMM_NULL);
    else
        check_inter_and_free(comm, reversed(alternate(ours, 0)), reversed(alternate(theirs, 0)));
    MPI_Comm_create(inter, side ? MPI_GROUP_EMPTY : group, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Group_free(&group);
}

static void test_merge(MPI_Comm inter)
{
    MPI_Comm comm;
    struct members even = every(0, 2), odd = every(1, 2);
    MPI_Intercomm_merge(inter, side, &comm);
    check_and_free(comm, joined(even, odd));
    MPI_Intercomm_merge(inter, side ? 0 : -8, &comm);
    check_and_free(comm, joined(odd, even));
    MPI_Intercomm_merge(inter, 2 - side, &comm);
    check_and_free(comm, joined(even, odd));
}

static void test_bad_arguments(MPI_Comm inter)
{
    MPI_Comm comm, world = MPI_COMM_WORLD;
    MPI_Group group;
    int value;
    CHECK_ERROR(MPI_Comm_remote_size(half, &value), MPI_ERR_COMM, "comm is not an intercommunicator");
    CHECK_ERROR(MPI_Comm_remote_group(half, &group), MPI_ERR_COMM, "comm is not an intercommunicator");
    CHECK_ERROR(MPI_Intercomm_merge(half, 0, &comm), MPI_ERR_COMM, "intercomm is not an");
    CHECK_ERROR(MPI_Intercomm_merge(inter, 0, NULL), MPI_ERR_ARG, "newintracomm is NULL");
    CHECK_ERROR(MPI_Comm_create_group(inter, MPI_GROUP_EMPTY, 0, &comm), MPI_ERR_COMM, "is an intercomm");
    CHECK_ERROR(MPI_Cart_create(inter, 0, NULL, NULL, 0, &comm), MPI_ERR_COMM, "comm_old is an intercomm");
    CHECK_ERROR(MPI_Intercomm_create(inter, 0, world, 0, 0, &comm), MPI_ERR_COMM,
                "local_comm is an intercomm");
    CHECK_ERROR(MPI_Intercomm_create(half, 99, world, 0, 0, &comm), MPI_ERR_RANK, "local_leader is 99");
    CHECK_ERROR(MPI_Intercomm_create(half, 0, world, 0, -1, &comm), MPI_ERR_TAG, "tag is -1");

    /* What only the leader can see fails everywhere. */
    bool leads = rank_in(half) == 0;
    CHECK_ERROR(MPI_Intercomm_create(half, 0, MPI_COMM_NULL, 0, 0, &comm), MPI_ERR_COMM,
                leads ? "peer_comm" : "local_leader (0) failed");
    CHECK_ERROR(MPI_Intercomm_create(half, 0, world, 99, 0, &comm), MPI_ERR_RANK,
                leads ? "remote_leader is 99" : "local_leader (0) failed");
    CHECK_ERROR(MPI_Intercomm_create(half, 0, world, rank, 0, &comm), MPI_ERR_RANK,
                leads ? "a member of local_comm" : "local_leader (0) failed");
    check_inter(inter, ours, theirs);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    rank = rank_in(MPI_COMM_WORLD);
    size = size_of(MPI_COMM_WORLD);
    side = rank % 2;
    ours = every(side, 2);
    theirs = every(!side, 2);
    MPI_Comm_split(MPI_COMM_WORLD, side, 0, &half);
    for (int pass = 0; pass < 2; pass++) {
        MPI_Comm inter = connect_halves();
        test_copies(inter);
        test_split(inter);
        test_create(inter);
        test_merge(inter);
        MPI_Comm_free(&inter);
        skew_context_ids();
    }
    MPI_Comm_set_errhandler(half, MPI_ERRORS_RETURN);
    MPI_Comm inter = connect_halves();
    test_bad_arguments(inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    return MPI_Finalize();
}
