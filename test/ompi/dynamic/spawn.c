/* Spawning: what the children are given, traffic between the jobs, and bad arguments. The parent's argument
 * is the transport that must carry that traffic, unless the whole suite is run without sm. */
// run: -n 1 --host localhost -- sm
// run: -n 3 --host localhost --mca pml_unexpected_budget 64K -- sm
// run: -n 2 --host localhost --mca btl self,tcp -- tcp
#include "test/ompi/dynamic/across.h"

#include <dirent.h>
#include <limits.h>
#include <unistd.h>

static char self[PATH_MAX];
static int rank, size;

static int attribute(int key)
{
    int *value, flag;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, (void *)&value, &flag);
    CHECK(flag);
    return *value;
}

static MPI_Comm spawn_as(char *role, int count, MPI_Comm comm)
{
    MPI_Comm children;
    MPI_Comm_spawn(self, (char *[]){role, NULL}, count, MPI_INFO_NULL, 0, comm, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

/* Only the root's arguments count. */
static void spawn_plain(const char *transport)
{
    MPI_Comm children;
    char *arguments[] = {"plain", "", ":", "two words", "-n", "$HOME;'", NULL}, port[MPI_MAX_PORT_NAME];
    int codes[] = {-1, -1, -1};
    if (rank == size - 1) {
        MPI_Publish_name("from above", MPI_INFO_NULL, "parent");
        MPI_Comm_spawn(self, arguments, 2, MPI_INFO_NULL, rank, MPI_COMM_WORLD, &children, codes);
    } else {
        MPI_Comm_spawn(NULL, NULL, -1, NULL, size - 1, MPI_COMM_WORLD, &children, codes);
    }
    CHECK(codes[0] == MPI_SUCCESS && codes[1] == MPI_SUCCESS && codes[2] == -1);
    MPI_Bcast(&size, 1, MPI_INT, rank ? MPI_PROC_NULL : MPI_ROOT, children);
    check_across(children, 2);
    if (strcmp(transport, "sm") == 0 && !strstr(getenv("TERN_MCA_btl") ?: "sm", "sm"))
        transport = test_transport();
    CHECK(test_transport_bytes(transport) >= ACROSS_LARGE);
    CHECK_EQUAL(test_counter(strcmp(transport, "sm") == 0 ? "btl_tcp_bytes" : "btl_sm_bytes"), 0);
    MPI_Lookup_name("from below", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "child") == 0);

    /* Disconnecting completes a receive that was given up. */
    MPI_Request request;
    int late = 0;
    if (rank == 0) {
        MPI_Irecv(&late, 1, MPI_INT, 1, 0, children, &request);
        MPI_Request_free(&request);
    }
    MPI_Comm_disconnect(&children);
    CHECK(children == MPI_COMM_NULL && late == (rank ? 0 : 42));
}

static void be_plain(MPI_Comm parent, int argc, char **argv)
{
    char name[MPI_MAX_OBJECT_NAME], port[MPI_MAX_PORT_NAME];
    int parents;
    CHECK(argc == 7 && size == 2 && !*argv[2] && strcmp(argv[3], ":") == 0 &&
          strcmp(argv[4], "two words") == 0 && strcmp(argv[5], "-n") == 0 && strcmp(argv[6], "$HOME;'") == 0);
    MPI_Comm_get_name(parent, name, &(int){0});
    CHECK(strcmp(name, "MPI_COMM_PARENT") == 0);
    MPI_Lookup_name("from above", MPI_INFO_NULL, port);
    CHECK(strcmp(port, "parent") == 0);
    if (rank == 0)
        MPI_Publish_name("from below", MPI_INFO_NULL, "child");
    MPI_Bcast(&parents, 1, MPI_INT, 0, parent);
    CHECK(attribute(MPI_UNIVERSE_SIZE) >= parents + size);
    check_across(parent, parents);
    if (rank == 1)
        MPI_Send(&(int){42}, 1, MPI_INT, 0, 0, parent);
    MPI_Comm_disconnect(&parent);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

/* The communicator is left to MPI_Finalize. */
static void spawn_two_programs(void)
{
    char *folder = strndup(self, (size_t)(strrchr(self, '/') - self)), here[PATH_MAX];
    MPI_Info infos[2] = {MPI_INFO_NULL};
    MPI_Info_create(&infos[1]);
    MPI_Info_set(infos[1], "path", folder);
    MPI_Info_set(infos[1], "wdir", "/");
    MPI_Info_set(infos[1], "host", "localhost");
    CHECK(getcwd(here, sizeof here));
    MPI_Comm children;
    int codes[3] = {-1, -1, -1}, apps[3];
    MPI_Comm_spawn_multiple(2, (char *[]){self, self + strlen(folder) + 1},
                            (char **[]){(char *[]){"app", here, NULL}, (char *[]){"app", "/", NULL}},
                            (int[]){1, 2}, infos, 0, MPI_COMM_WORLD, &children, codes);
    MPI_Allgather(NULL, 0, MPI_INT, apps, 1, MPI_INT, children);
    CHECK(apps[0] == 0 && apps[1] == 1 && apps[2] == 1 && codes[2] == MPI_SUCCESS);
    MPI_Info_free(&infos[1]);
    free(folder);
}

static void be_app(MPI_Comm parent, const char *directory)
{
    char here[PATH_MAX];
    CHECK(getcwd(here, sizeof here) && strcmp(here, directory) == 0);
    MPI_Allgather(&(int){attribute(MPI_APPNUM)}, 1, MPI_INT, NULL, 0, MPI_INT, parent);
}

/* A child and its own child meet the parents, who had never heard of the latter. */
static void spawn_generations(void)
{
    MPI_Comm child = spawn_as("middle", 1, MPI_COMM_WORLD), inter;
    MPI_Intercomm_create(MPI_COMM_WORLD, 0, child, 0, 7, &inter);
    check_across(inter, 2);
    MPI_Comm_disconnect(&child);
    MPI_Comm_free(&inter);
}

static void be_descendant(MPI_Comm parent, int generation)
{
    MPI_Comm link = generation == 1 ? spawn_as("youngest", 1, MPI_COMM_SELF) : parent, both, inter;
    int ancestors;
    MPI_Intercomm_merge(link, generation == 2, &both);
    MPI_Intercomm_create(both, 0, parent, 0, 7, &inter);
    MPI_Comm_remote_size(parent, &ancestors);
    MPI_Bcast(&ancestors, 1, MPI_INT, 0, both);
    check_across(inter, ancestors);
    if (generation == 1)
        MPI_Comm_disconnect(&parent);
    MPI_Comm_free(&inter);
}

static int count_open_files(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* Children that have ended leave no descriptor behind. If they did, this would wait for ever. */
static void spawn_and_forget(void)
{
    for (int peer = 0; peer < size; peer++) /* makes the job's own connections first */
        check_pair(MPI_COMM_WORLD, rank, peer);
    int before = count_open_files();
    MPI_Comm children = spawn_as("brief", 3, MPI_COMM_WORLD);
    check_across(children, 3);
    MPI_Comm_disconnect(&children);
    for (int flag; count_open_files() > before; usleep(1000))
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
}

static int spawn_with(const char *command, int count, const char *key, const char *value, int *codes)
{
    MPI_Info info;
    MPI_Comm children;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    int error = MPI_Comm_spawn(command, MPI_ARGV_NULL, count, info, 0, MPI_COMM_WORLD, &children, codes);
    CHECK(children == MPI_COMM_NULL);
    MPI_Info_free(&info);
    return error;
}

static void check_bad_arguments(void)
{
    MPI_Comm world = MPI_COMM_WORLD, comm;
    int codes[2] = {0};
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    CHECK_ERROR(spawn_with("./absent", 2, "soft", "1", codes), MPI_ERR_SPAWN, "command is \"./absent\"");
    CHECK(rank || (codes[0] == MPI_ERR_SPAWN && codes[1] == MPI_ERR_SPAWN));
    CHECK_ERROR(spawn_with("/", 1, "path", "/", codes), MPI_ERR_SPAWN, "no such program");
    CHECK_ERROR(spawn_with(self, 1, "wdir", "/absent", codes), MPI_ERR_SPAWN, "wdir is \"/absent\"");
    CHECK_ERROR(spawn_with(self, 1, "host", "far.invalid", codes), MPI_ERR_SPAWN, "host is \"far.invalid\"");
    CHECK_ERROR(spawn_with(NULL, 1, "wdir", ".", codes), MPI_ERR_ARG, "command is NULL");
    CHECK_ERROR(spawn_with(self, 0, "wdir", ".", codes), MPI_ERR_ARG, "maxprocs is 0");
    CHECK_ERROR(spawn_with(self, INT_MAX, "wdir", ".", codes), MPI_ERR_ARG, "at most 65535");
    CHECK_ERROR(MPI_Comm_spawn(self, NULL, 1, MPI_INFO_NULL, size, world, &comm, codes), MPI_ERR_RANK,
                "root is");
    CHECK_ERROR(MPI_Comm_spawn_multiple(0, NULL, NULL, NULL, NULL, 0, world, &comm, codes), MPI_ERR_ARG,
                "count is 0");
    CHECK_ERROR(MPI_Comm_get_parent(NULL), MPI_ERR_ARG, "parent is NULL");
    CHECK_ERROR(MPI_Comm_disconnect(&world), MPI_ERR_COMM, "cannot be freed");
    MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv)
{
    MPI_Comm parent;
    CHECK(argc > 1 && realpath("/proc/self/exe", self));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_parent(&parent);
    if (parent == MPI_COMM_NULL) {
        check_bad_arguments();
        spawn_plain(argv[1]);
        spawn_and_forget();
        spawn_two_programs();
        spawn_generations();
    } else if (strcmp(argv[1], "plain") == 0) {
        be_plain(parent, argc, argv);
    } else if (strcmp(argv[1], "brief") == 0) {
        MPI_Comm_remote_size(parent, &size);
        check_across(parent, size);
        MPI_Comm_disconnect(&parent);
    } else if (strcmp(argv[1], "app") == 0) {
        be_app(parent, argv[2]);
    } else {
        be_descendant(parent, strcmp(argv[1], "middle") == 0 ? 1 : 2);
    }
    return MPI_Finalize();
}
