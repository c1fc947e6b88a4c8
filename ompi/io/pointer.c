/* The individual and the shared file pointer. The shared one is a counter in rank 0's memory. */
#include "ompi/api.h"
#include "ompi/coll/coll.h"
#include "ompi/io/file.h"
#include "ompi/osc/counter.h"

int io_shared_open(struct io_file *file)
{
    OPAL_TRY(osc_counter_create(file->owner.comm, &file->shared_position));
    if (!(file->amode & MPI_MODE_APPEND))
        return MPI_SUCCESS;
    return io_shared_update(file, MPI_REPLACE, file->position, &(MPI_Offset){0});
}

int io_shared_close(struct io_file *file)
{
    return osc_counter_free(file->shared_position);
}

int io_shared_advance(struct io_file *file, MPI_Offset etypes, MPI_Offset *previous)
{
    return osc_counter_update(file->shared_position, MPI_SUM, etypes, previous);
}

/* No rank returns, and so none can move the pointer again, before the update has been made. */
int io_shared_update(struct io_file *file, MPI_Op op, MPI_Offset operand, MPI_Offset *previous)
{
    struct sched_team team = sched_local_team(file->owner.comm);
    struct convertor result = convertor_of_bytes(previous, sizeof *previous);
    int error =
        team.rank == 0 ? osc_counter_update(file->shared_position, op, operand, previous) : MPI_SUCCESS;
    if (error)
        *previous = -1;
    struct sched sched;
    sched_begin(&sched, file->owner.comm, SCHED_BLOCKING);
    coll_bcast(&sched, &team, &result, 0);
    OPAL_TRY(sched_end(&sched, NULL) ?: error);
    return *previous < 0 ? OPAL_ERROR(MPI_ERR_IO, "the shared pointer of \"%s\" is lost", file->name)
                         : MPI_SUCCESS;
}

int io_shared_advance_ordered(struct io_file *file, MPI_Offset etypes, MPI_Offset *position)
{
    struct sched_team team = sched_local_team(file->owner.comm);
    MPI_Offset *lengths = opal_resize(NULL, (size_t)team.size, sizeof *lengths), before = 0, total = 0;
    struct convertor all = convertor_of_bytes(lengths, (size_t)team.size * sizeof *lengths);
    lengths[team.rank] = etypes;
    struct sched sched;
    sched_begin(&sched, file->owner.comm, SCHED_BLOCKING);
    coll_allgather(&sched, &team, &all);
    int error = sched_end(&sched, NULL);
    for (int rank = 0; rank < team.size && !error; rank++) {
        before = rank == team.rank ? total : before;
        total += OPAL_MIN(lengths[rank], IO_OFFSET_LIMIT - total);
    }
    free(lengths);
    OPAL_TRY(error ?: io_shared_update(file, MPI_SUM, total, position));
    *position = OPAL_MIN(*position, IO_OFFSET_LIMIT - before) + before;
    return MPI_SUCCESS;
}

/* ---- Seeking and telling ---- */

static int tell(struct io_file *file, bool shared, MPI_Offset *position)
{
    *position = file->position;
    return shared ? osc_counter_update(file->shared_position, MPI_NO_OP, 0, position) : MPI_SUCCESS;
}

static int find_target(struct io_file *file, bool shared, MPI_Offset offset, int whence, MPI_Offset *target)
{
    MPI_Offset origin = 0, size;
    OPAL_TRY(io_check_seekable(file));
    if (whence == MPI_SEEK_CUR)
        OPAL_TRY(tell(file, shared, &origin));
    else if (whence == MPI_SEEK_END)
        OPAL_TRY(io_system_size(file, &size) ?: io_view_position(&file->view, size, &origin));
    else if (whence != MPI_SEEK_SET)
        return OPAL_ERROR(MPI_ERR_ARG, "whence is %d, which is no MPI_SEEK_ constant", whence);
    if (offset < -origin || offset > IO_OFFSET_LIMIT - origin)
        return OPAL_ERROR(MPI_ERR_ARG, "offset is %" PRId64 ", which from %" PRId64 " leads outside the view",
                          offset, origin);
    *target = origin + offset;
    return MPI_SUCCESS;
}

/* A pointer stays lost until a seek succeeds that does not start from it. */
static int note_seek(struct io_failure *lost, int whence, int error)
{
    if (error || whence != MPI_SEEK_CUR)
        lost->error = MPI_SUCCESS;
    io_failure_note(lost, error);
    return error;
}

static int seek(MPI_File fh, MPI_Offset offset, int whence)
{
    struct io_file *file;
    OPAL_TRY(io_file_get(fh, &file));
    return note_seek(&file->lost.pointer, whence, find_target(file, false, offset, whence, &file->position));
}

static int move_shared(struct io_file *file, MPI_Offset offset, int whence)
{
    MPI_Offset target = 0;
    struct ompi_comm *comm = file->owner.comm;
    OPAL_TRY(io_agree_on(comm, MPI_SUCCESS, "whence", whence));
    int error = comm->rank == 0 ? find_target(file, true, offset, whence, &target) : MPI_SUCCESS;
    OPAL_TRY(io_agree_on(comm, error, "offset", offset));
    return io_shared_update(file, MPI_REPLACE, target, &(MPI_Offset){0});
}

static int seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    struct io_file *file;
    OPAL_TRY(io_file_get(fh, &file));
    return note_seek(&file->lost.shared_pointer, whence, move_shared(file, offset, whence));
}

static int get_position(MPI_File fh, bool shared, MPI_Offset *offset)
{
    struct io_file *file;
    OPAL_TRY(io_file_get(fh, &file));
    OPAL_TRY(ompi_check_pointer("offset", offset));
    OPAL_TRY(io_check_seekable(file));
    return tell(file, shared, offset);
}

OMPI_API(File_seek, MPI_File fh, MPI_Offset offset, int whence)
{
    return OMPI_COMMUNICATE(fh, seek(fh, offset, whence));
}

OMPI_API(File_seek_shared, MPI_File fh, MPI_Offset offset, int whence)
{
    return OMPI_COMMUNICATE(fh, seek_shared(fh, offset, whence));
}

OMPI_API(File_get_position, MPI_File fh, MPI_Offset *offset)
{
    return OMPI_COMMUNICATE(fh, get_position(fh, false, offset));
}

OMPI_API(File_get_position_shared, MPI_File fh, MPI_Offset *offset)
{
    return OMPI_COMMUNICATE(fh, get_position(fh, true, offset));
}
