/* Checks that a communicator has the members it should, and that messages reach each of them. */
#pragma once

#include "test/support/check_mpi.h"

enum { MAX_RANKS = 16 };

/* Ranks of MPI_COMM_WORLD. */
struct members {
    int size, at[MAX_RANKS];
};

static inline int rank_in(MPI_Comm comm)
{
    int rank = -1;
    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size = -1;
    MPI_Comm_size(comm, &size);
    return size;
}

/* From `first` to either end of the world. */
static inline struct members every(int first, int stride)
{
    struct members members = {0};
    for (int rank = first; rank >= 0 && rank < size_of(MPI_COMM_WORLD); rank += stride)
        members.at[members.size++] = rank;
    return members;
}

static inline struct members only(int rank)
{
    return (struct members){1, {rank}};
}

static inline MPI_Group group_of(struct members members)
{
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, members.size, members.at, &group);
    MPI_Group_free(&world);
    return group;
}

/* Frees `group`. */
static inline void check_group(MPI_Group group, struct members members)
{
    MPI_Group expected = group_of(members);
    int result = -1;
    MPI_Group_compare(group, expected, &result);
    CHECK_EQUAL(result, MPI_IDENT);
    MPI_Group_free(&expected);
    MPI_Group_free(&group);
}

/* Sends `token` plus the world rank to every peer, and takes whatever comes first from each. */
static inline void check_traffic(MPI_Comm comm, struct members peers, int token)
{
    MPI_Request requests[MAX_RANKS];
    int sent = token + rank_in(MPI_COMM_WORLD);
    for (int peer = 0; peer < peers.size; peer++)
        MPI_Isend(&sent, 1, MPI_INT, peer, 0, comm, &requests[peer]);
    for (int peer = 0; peer < peers.size; peer++) {
        int received = -1;
        MPI_Recv(&received, 1, MPI_INT, peer, MPI_ANY_TAG, comm, MPI_STATUS_IGNORE);
        CHECK_EQUAL(received, token + peers.at[peer]);
    }
    MPI_Waitall(peers.size, requests, MPI_STATUSES_IGNORE);
    CHECK_EQUAL(MPI_Barrier(comm), MPI_SUCCESS);
}

static inline void check_local_group(MPI_Comm comm, struct members members, bool inter)
{
    MPI_Group group;
    int flag = -1;
    CHECK(comm != MPI_COMM_NULL);
    MPI_Comm_test_inter(comm, &flag);
    CHECK_EQUAL(flag, inter);
    CHECK_EQUAL(size_of(comm), members.size);
    CHECK_EQUAL(members.at[rank_in(comm)], rank_in(MPI_COMM_WORLD));
    MPI_Comm_group(comm, &group);
    check_group(group, members);
}

static inline void check_members(MPI_Comm comm, struct members members)
{
    check_local_group(comm, members, false);
    check_traffic(comm, members, 0);
}

static inline void check_and_free(MPI_Comm comm, struct members members)
{
    check_members(comm, members);
    CHECK_EQUAL(MPI_Comm_free(&comm), MPI_SUCCESS);
    CHECK(comm == MPI_COMM_NULL);
}

static inline int compare(MPI_Comm first, MPI_Comm second)
{
    int result = -1;
    MPI_Comm_compare(first, second, &result);
    return result;
}

/* Makes rank r hold r more communicators than rank 0, so that their next context ids differ. */
static inline void skew_context_ids(void)
{
    MPI_Comm kept;
    for (int i = 0; i < rank_in(MPI_COMM_WORLD); i++)
        MPI_Comm_dup(MPI_COMM_SELF, &kept);
}

static inline MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

/* `expected` is NULL for a key that must be absent. */
static inline void check_info(MPI_Info info, const char *key, const char *expected)
{
    char value[MPI_MAX_INFO_VAL] = "";
    int length = sizeof value, found = -1;
    MPI_Info_get_string(info, key, &length, value, &found);
    if (found != (expected != NULL) || (expected && strcmp(value, expected) != 0))
        FAIL("%s is %s, not %s", key, found ? value : "absent", expected ? expected : "absent");
}

static inline void check_hint(MPI_Comm comm, const char *key, const char *expected)
{
    MPI_Info info;
    MPI_Comm_get_info(comm, &info);
    check_info(info, key, expected);
    MPI_Info_free(&info);
}
