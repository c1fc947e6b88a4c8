/* Distributed graphs, of which a process holds only its own edges. */
#include "ompi/api.h"
#include "ompi/comm/create.h"
#include "ompi/object/info.h"
#include "ompi/topo/topo.h"

#include <limits.h>

static struct ompi_topo *dist_graph_new(int in_degree, int out_degree, bool weighted)
{
    size_t edges = (size_t)in_degree + out_degree;
    struct ompi_topo *topo = ompi_topo_new(MPI_DIST_GRAPH, weighted ? 2 * edges : edges);
    int *ranks = topo->storage;
    topo->neighbors =
        (struct ompi_neighbors){in_degree, out_degree, ranks, ranks + in_degree, .cartesian = false};
    if (weighted)
        topo->weights = (struct ompi_weights){.in = ranks + edges, .out = ranks + edges + in_degree};
    return topo;
}

static int check_weights(const char *argument, const int *weights, int count)
{
    if (weights == MPI_UNWEIGHTED || count == 0)
        return MPI_SUCCESS;
    OPAL_TRY(ompi_check_pointer(argument, weights));
    if (weights == MPI_WEIGHTS_EMPTY)
        return OPAL_ERROR(MPI_ERR_ARG, "%s is MPI_WEIGHTS_EMPTY, but there are %d edges", argument, count);
    for (int i = 0; i < count; i++)
        if (weights[i] < 0)
            return OPAL_ERROR(MPI_ERR_ARG, "%s[%d] is %d, but must not be negative", argument, i, weights[i]);
    return MPI_SUCCESS;
}

/* The arguments that both constructors have. */
struct construction {
    struct ompi_comm *parent;
    struct ompi_info *info;
    MPI_Comm *result;
};

static int check_common(MPI_Comm comm_old, MPI_Info info, MPI_Comm *comm_dist_graph,
                        struct construction *common)
{
    OPAL_TRY(ompi_comm_clear_result("comm_dist_graph", comm_dist_graph));
    OPAL_TRY(ompi_intracomm_get("comm_old", comm_old, &common->parent));
    OPAL_TRY(ompi_info_get_hints("info", info, &common->info));
    common->result = comm_dist_graph;
    return MPI_SUCCESS;
}

/* Takes over `topo`. */
static int create(const struct construction *common, struct ompi_topo *topo)
{
    struct ompi_comm *comm;
    int error = ompi_topo_split(common->parent, common->parent->local.group->size, &comm);
    if (comm) {
        comm->topo = ompi_topo_retain(topo);
        ompi_comm_set_hints(comm, common->info);
    }
    ompi_topo_release(topo);
    *common->result = ompi_comm_handle(comm);
    return error;
}

/* ---- From each process's own edges ---- */

/* The edges in one direction, and what the call names its three arguments. */
struct adjacency {
    int degree;
    const int *ranks, *weights;
    const char *degree_name, *ranks_name, *weights_name;
};

static int check_adjacency(const struct adjacency *edges, int size)
{
    OPAL_TRY(ompi_check_array(edges->ranks_name, edges->ranks, edges->degree_name, edges->degree));
    OPAL_TRY(ompi_check_neighbors(edges->ranks_name, edges->ranks, edges->degree, size));
    return check_weights(edges->weights_name, edges->weights, edges->degree);
}

static void copy_adjacency(const struct adjacency *edges, int *ranks, int *weights)
{
    for (int i = 0; i < edges->degree; i++) {
        ranks[i] = edges->ranks[i];
        if (weights)
            weights[i] = edges->weights[i];
    }
}

static int create_adjacent(MPI_Comm comm_old, const struct adjacency *in, const struct adjacency *out,
                           MPI_Info info, MPI_Comm *comm_dist_graph)
{
    struct construction common;
    OPAL_TRY(check_common(comm_old, info, comm_dist_graph, &common));
    OPAL_TRY(check_adjacency(in, common.parent->local.group->size));
    OPAL_TRY(check_adjacency(out, common.parent->local.group->size));
    /* What is passed for a direction without edges says nothing against the other direction. */
    bool in_weighted = in->weights != MPI_UNWEIGHTED, out_weighted = out->weights != MPI_UNWEIGHTED;
    if (in_weighted != out_weighted && in->degree > 0 && out->degree > 0)
        return OPAL_ERROR(MPI_ERR_ARG, "only one of sourceweights and destweights is MPI_UNWEIGHTED");
    struct ompi_topo *topo =
        dist_graph_new(in->degree, out->degree, in->degree > 0 ? in_weighted : out_weighted);
    copy_adjacency(in, topo->neighbors.sources, topo->weights.in);
    copy_adjacency(out, topo->neighbors.destinations, topo->weights.out);
    return create(&common, topo);
}

OMPI_API(Dist_graph_create_adjacent, MPI_Comm comm_old, int indegree, const int sources[],
         const int sourceweights[], int outdegree, const int destinations[], const int destweights[],
         MPI_Info info, int reorder, MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct adjacency in = {indegree, sources, sourceweights, "indegree", "sources", "sourceweights"};
    struct adjacency out = {outdegree, destinations, destweights, "outdegree", "destinations", "destweights"};
    return OMPI_CALL(comm_old, create_adjacent(comm_old, &in, &out, info, comm_dist_graph));
}

/* ---- From edges that any process may name ----
 *
 * Each edge is mailed to both of its ends. They list it by the rank that named it and then in the order
 * named, so parallel edges pair up in the same order at both. An edge to or from MPI_PROC_NULL has one end.
 */

struct edge_list {
    int n;
    const int *sources, *degrees, *destinations, *weights;
};

struct edge_end {
    int32_t neighbor, weight;
    int32_t outgoing;
};

/* Edge ends, grouped by the rank that they go to or came from. */
struct mail {
    int64_t *counts; /* by rank */
    int64_t total;
    struct edge_end *ends;
};

static int check_edges(const struct edge_list *list, int size)
{
    OPAL_TRY(ompi_check_array("degrees", list->degrees, "n", list->n));
    OPAL_TRY(ompi_check_neighbors("sources", list->sources, list->n, size));
    int count = 0;
    for (int i = 0; i < list->n; i++) {
        if (list->degrees[i] < 0)
            return OPAL_ERROR(MPI_ERR_ARG, "degrees[%d] is %d, but must not be negative", i,
                              list->degrees[i]);
        if (__builtin_add_overflow(count, list->degrees[i], &count))
            return OPAL_ERROR(MPI_ERR_ARG, "degrees add up to more than %d", INT_MAX);
    }
    OPAL_TRY(ompi_check_neighbors("destinations", list->destinations, count, size));
    return check_weights("weights", list->weights, count);
}

static struct mail address_edges(const struct edge_list *list, int size)
{
    struct mail mail = {.counts = opal_alloc_zeroed(size, sizeof *mail.counts)};
    for (int i = 0, edge = 0; i < list->n; i++) {
        if (list->sources[i] != MPI_PROC_NULL)
            mail.counts[list->sources[i]] += list->degrees[i];
        for (int j = 0; j < list->degrees[i]; j++, edge++)
            if (list->destinations[edge] != MPI_PROC_NULL)
                mail.counts[list->destinations[edge]]++;
    }
    int64_t *next = opal_resize(NULL, size, sizeof *next);
    for (int rank = 0; rank < size; mail.total += mail.counts[rank++])
        next[rank] = mail.total;
    mail.ends = opal_resize(NULL, mail.total, sizeof *mail.ends);
    for (int i = 0, edge = 0; i < list->n; i++) {
        for (int j = 0; j < list->degrees[i]; j++, edge++) {
            int source = list->sources[i], destination = list->destinations[edge];
            int weight = list->weights == MPI_UNWEIGHTED ? 1 : list->weights[edge];
            if (source != MPI_PROC_NULL)
                mail.ends[next[source]++] = (struct edge_end){destination, weight, .outgoing = true};
            if (destination != MPI_PROC_NULL)
                mail.ends[next[destination]++] = (struct edge_end){source, weight, .outgoing = false};
        }
    }
    free(next);
    return mail;
}

static void emit_mail(struct sched *sched, const struct sched_team *team, const struct mail *mail,
                      void (*step)(struct sched *, const struct sched_team *, int, const struct convertor *))
{
    const struct edge_end *ends = mail->ends;
    for (int rank = 0; rank < team->size; ends += mail->counts[rank++]) {
        struct convertor data = convertor_of_bytes(ends, mail->counts[rank] * sizeof *ends);
        if (data.size > 0)
            step(sched, team, rank, &data);
    }
}

/* The caller frees the arrays of `received`, also after a failure. */
static int deliver(struct ompi_comm *comm, const struct mail *sent, struct mail *received)
{
    struct sched sched;
    struct sched_team team = sched_local_team(comm);
    *received = (struct mail){.counts = opal_resize(NULL, team.size, sizeof *received->counts)};
    struct convertor counts_out = convertor_of_bytes(sent->counts, team.size * sizeof *sent->counts);
    struct convertor counts_in = convertor_of_bytes(received->counts, counts_out.size);
    sched_begin(&sched, comm, SCHED_BLOCKING);
    coll_alltoall(&sched, &team, &counts_out, &counts_in);
    OPAL_TRY(sched_end(&sched, NULL));

    for (int rank = 0; rank < team.size; rank++)
        received->total += received->counts[rank];
    received->ends = opal_resize(NULL, received->total, sizeof *received->ends);
    sched_begin(&sched, comm, SCHED_BLOCKING);
    emit_mail(&sched, &team, received, sched_recv);
    emit_mail(&sched, &team, sent, sched_send);
    return sched_end(&sched, NULL);
}

static int create_from_mail(const struct construction *common, const struct mail *mail, bool weighted)
{
    if (mail->total > INT_MAX)
        return OPAL_ERROR(MPI_ERR_ARG, "this process has %" PRId64 " edges, but the limit is %d", mail->total,
                          INT_MAX);
    int total = (int)mail->total, out_degree = 0;
    for (int i = 0; i < total; i++)
        out_degree += mail->ends[i].outgoing;
    struct ompi_topo *topo = dist_graph_new(total - out_degree, out_degree, weighted);
    /* The outgoing edges follow the incoming ones, in the ranks and in the weights. */
    for (int i = 0, in = 0, out = total - out_degree; i < total; i++) {
        int place = mail->ends[i].outgoing ? out++ : in++;
        topo->neighbors.sources[place] = mail->ends[i].neighbor;
        if (weighted)
            topo->weights.in[place] = mail->ends[i].weight;
    }
    return create(common, topo);
}

static int create_general(MPI_Comm comm_old, const struct edge_list *list, MPI_Info info,
                          MPI_Comm *comm_dist_graph)
{
    struct construction common;
    OPAL_TRY(check_common(comm_old, info, comm_dist_graph, &common));
    int size = common.parent->local.group->size;
    OPAL_TRY(check_edges(list, size));
    struct mail received, sent = address_edges(list, size);
    int error = deliver(common.parent, &sent, &received);
    if (!error)
        error = create_from_mail(&common, &received, list->weights != MPI_UNWEIGHTED);
    free(sent.counts);
    free(sent.ends);
    free(received.counts);
    free(received.ends);
    return error;
}

OMPI_API(Dist_graph_create, MPI_Comm comm_old, int n, const int sources[], const int degrees[],
         const int destinations[], const int weights[], MPI_Info info, int reorder, MPI_Comm *comm_dist_graph)
{
    (void)reorder;
    struct edge_list list = {n, sources, degrees, destinations, weights};
    return OMPI_CALL(comm_old, create_general(comm_old, &list, info, comm_dist_graph));
}

/* ---- Queries ---- */

static int neighbors_count(MPI_Comm handle, int *indegree, int *outdegree, int *weighted)
{
    struct ompi_comm *comm;
    OPAL_TRY(ompi_topo_get(handle, MPI_DIST_GRAPH, &comm));
    OPAL_TRY(ompi_check_pointer("indegree", indegree));
    OPAL_TRY(ompi_check_pointer("outdegree", outdegree));
    OPAL_TRY(ompi_check_pointer("weighted", weighted));
    *indegree = comm->topo->neighbors.in_degree;
    *outdegree = comm->topo->neighbors.out_degree;
    *weighted = comm->topo->weights.in != NULL;
    return MPI_SUCCESS;
}

OMPI_API(Dist_graph_neighbors_count, MPI_Comm comm, int *indegree, int *outdegree, int *weighted)
{
    return OMPI_CALL(comm, neighbors_count(comm, indegree, outdegree, weighted));
}

/* Nothing is written if the graph has no weights or the user wants none. */
static int copy_weights(const int *weights, int degree, int length, const char *argument, int *array)
{
    if (!weights || array == MPI_UNWEIGHTED || array == MPI_WEIGHTS_EMPTY)
        return MPI_SUCCESS;
    return ompi_topo_copy_out(weights, degree, "the degree", length, argument, array);
}

static int neighbors(MPI_Comm handle, int maxindegree, int *sources, int *sourceweights, int maxoutdegree,
                     int *destinations, int *destweights)
{
    struct ompi_comm *comm;
    OPAL_TRY(ompi_topo_get(handle, MPI_DIST_GRAPH, &comm));
    const struct ompi_neighbors *own = &comm->topo->neighbors;
    const struct ompi_weights *weights = &comm->topo->weights;
    OPAL_TRY(
        ompi_topo_copy_out(own->sources, own->in_degree, "maxindegree", maxindegree, "sources", sources));
    OPAL_TRY(ompi_topo_copy_out(own->destinations, own->out_degree, "maxoutdegree", maxoutdegree,
                                "destinations", destinations));
    OPAL_TRY(copy_weights(weights->in, own->in_degree, maxindegree, "sourceweights", sourceweights));
    return copy_weights(weights->out, own->out_degree, maxoutdegree, "destweights", destweights);
}

OMPI_API(Dist_graph_neighbors, MPI_Comm comm, int maxindegree, int sources[], int sourceweights[],
         int maxoutdegree, int destinations[], int destweights[])
{
    return OMPI_CALL(
        comm, neighbors(comm, maxindegree, sources, sourceweights, maxoutdegree, destinations, destweights));
}
