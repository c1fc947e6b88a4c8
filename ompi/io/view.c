/* Views. A view's stream is its filetype, laid out as in the file, and repeated from `disp` on. */
#include "ompi/api.h"
#include "ompi/io/file.h"

#include <stdio.h>

typedef __int128 wide_int;

struct io_view io_view_default(void)
{
    struct ompi_type *byte = ompi_type_find(MPI_BYTE);
    return (struct io_view){0, ompi_type_retain(byte), ompi_type_retain(byte), &io_native, 1, byte->layout};
}

/* The tile of a native view is its filetype's layout, and owns nothing. */
void io_view_destroy(struct io_view *view)
{
    if (io_datarep_converts(view->datarep))
        datatype_destroy(&view->tile);
    ompi_type_release(view->etype);
    ompi_type_release(view->filetype);
}

int io_view_region(const struct io_view *view, MPI_Offset position, size_t size, struct convertor *region)
{
    const struct datatype *tile = &view->tile;
    *region = convertor_of_bytes(NULL, 0);
    if (size == 0)
        return MPI_SUCCESS;
    if (tile->size == 0)
        return OPAL_ERROR(MPI_ERR_TYPE, "the view's filetype is empty, so there is no place for %zu bytes",
                          size);
    wide_int first = (wide_int)position * view->etype_size, end = first + (wide_int)size;
    wide_int last_tile = (end - 1) / tile->size;
    if (position < 0 || end > IO_OFFSET_LIMIT ||
        last_tile * tile->extent + view->disp + tile->true_lb + tile->true_extent > IO_OFFSET_LIMIT)
        return OPAL_ERROR(MPI_ERR_ARG, "%zu bytes at offset %" PRId64 " of the view reach past byte 2^62",
                          size, position);
    struct convertor stream =
        convertor_of_host((const void *)(uintptr_t)view->disp, (int64_t)last_tile + 1, tile);
    *region = convertor_slice(&stream, (size_t)first, size);
    return MPI_SUCCESS;
}

int io_view_position(const struct io_view *view, MPI_Offset offset, MPI_Offset *position)
{
    const struct datatype *tile = &view->tile;
    wide_int tiles = offset > view->disp && tile->extent > 0 ? (offset - view->disp) / tile->extent + 1 : 1;
    struct convertor region;
    OPAL_TRY(io_view_region(view, 0, (size_t)OPAL_MIN(tiles * tile->size, INT64_MAX), &region));
    *position = ((int64_t)io_region_before(&region, offset) + view->etype_size - 1) / view->etype_size;
    return MPI_SUCCESS;
}

static int byte_offset(const struct io_view *view, MPI_Offset position, MPI_Offset *offset)
{
    struct convertor region;
    OPAL_TRY(io_view_region(view, position, view->tile.size > 0, &region));
    *offset = region.size > 0 ? io_region_offset(&region, 0) : view->disp;
    return MPI_SUCCESS;
}

/* Gives the size and bounds alone. */
static int measure(const struct io_datarep *datarep, const struct ompi_type *type, struct datatype *layout)
{
    *layout = type->layout;
    if (!io_datarep_converts(datarep))
        return MPI_SUCCESS;
    int error = ompi_datarep_layout(&datarep->sizes, type, layout);
    datatype_destroy(layout);
    return error;
}

static int get_committed(const char *argument, MPI_Datatype handle, struct ompi_type **type)
{
    OPAL_TRY(ompi_type_get(argument, handle, type));
    if (!(*type)->committed && (*type)->layout.size > 0)
        return OPAL_ERROR(MPI_ERR_TYPE, "%s (%p) has not been committed", argument, (void *)handle);
    return MPI_SUCCESS;
}

static int check_disp(const struct io_file *file, MPI_Offset disp)
{
    bool sequential = file->amode & MPI_MODE_SEQUENTIAL;
    if (sequential != (disp == MPI_DISPLACEMENT_CURRENT))
        return OPAL_ERROR(MPI_ERR_ARG,
                          "disp is %" PRId64 ", but must be MPI_DISPLACEMENT_CURRENT if and only if the file "
                          "was opened with MPI_MODE_SEQUENTIAL",
                          disp);
    return sequential ? MPI_SUCCESS : io_check_offset("disp", disp);
}

struct order {
    int64_t start, end; /* of the latest block */
    bool descends, overlaps;
};

static void follow_piece(const struct convertor_piece *piece, void *context)
{
    struct order *order = context;
    int64_t first = (intptr_t)piece->address, length = (int64_t)piece->length;
    order->descends |= first < order->start || (piece->count > 1 && piece->stride < 0);
    order->overlaps |= first < order->end || (piece->count > 1 && piece->stride < length);
    order->start = first + (int64_t)(piece->count - 1) * piece->stride;
    order->end = order->start + length;
}

/* The standard names no class for these; MPI_ERR_IO is what programs written for MPICH expect. */
static int check_displacements(const struct datatype *tile, bool writable)
{
    struct order order = {0};
    struct convertor blocks = convertor_of_host(NULL, 1, tile);
    if (tile->size > 0 && (tile->true_lb < 0 || tile->extent < 0))
        return OPAL_ERROR(MPI_ERR_IO,
                          "filetype starts at %" PRId64 " and has extent %" PRId64
                          ", but neither may be negative",
                          tile->true_lb, tile->extent);
    convertor_walk(&blocks, 0, blocks.size, CONVERTOR_IN_ORDER, follow_piece, &order);
    if (order.descends)
        return OPAL_ERROR(MPI_ERR_IO, "filetype has a displacement that is lower than the one before it");
    if (order.overlaps && writable)
        return OPAL_ERROR(MPI_ERR_IO, "filetype has blocks that overlap, and the file is open for writing");
    return MPI_SUCCESS;
}

/* Replaces `view`. */
static int view_build(MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype, const char *datarep,
                      struct io_view *view)
{
    struct io_view built = {.disp = disp};
    struct datatype unit;
    OPAL_TRY(get_committed("etype", etype, &built.etype));
    OPAL_TRY(get_committed("filetype", filetype, &built.filetype));
    OPAL_TRY(io_datarep_get(datarep, &built.datarep));
    OPAL_TRY(measure(built.datarep, built.etype, &unit));
    built.etype_size = OPAL_MAX(unit.size, 1);
    if (built.filetype->layout.outline)
        OPAL_TRY(ompi_type_prepare("filetype", built.filetype));
    built.tile = built.filetype->layout;
    if (io_datarep_converts(built.datarep))
        OPAL_TRY(ompi_datarep_layout(&built.datarep->sizes, built.filetype, &built.tile));
    ompi_type_retain(built.etype);
    ompi_type_retain(built.filetype);
    io_view_destroy(view);
    *view = built;

    const struct datatype *tile = &view->tile;
    if (tile->size > 0 && (unit.size == 0 || tile->size % unit.size != 0))
        return OPAL_ERROR(MPI_ERR_TYPE,
                          "filetype has %" PRId64 " bytes, which are not whole etypes of %" PRId64,
                          tile->size, unit.size);
    return MPI_SUCCESS;
}

/* If any rank's arguments are wrong, all keep the old view, but only for queries. */
static int set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                    const char *datarep, MPI_Info hints)
{
    struct io_file *file;
    struct ompi_info *info = NULL;
    MPI_Offset shared_position;
    OPAL_TRY(io_file_get_idle(fh, &file));
    struct io_view view = io_view_default();
    int error = check_disp(file, disp) ?: ompi_info_get_hints("info", hints, &info);
    error = error ?: view_build(disp, etype, filetype, datarep, &view);
    error = error ?: check_displacements(&view.tile, !(file->amode & MPI_MODE_RDONLY));
    error = io_agree(file->owner.comm, error);
    error = error ?: io_shared_update(file, MPI_REPLACE, 0, &shared_position);
    if (!error && disp == MPI_DISPLACEMENT_CURRENT)
        error = byte_offset(&file->view, shared_position, &view.disp);
    io_view_destroy(error ? &view : &file->view);
    file->lost = (struct io_lost_places){.announced = file->lost.announced};
    io_failure_note(&file->lost.view, error);
    OPAL_TRY(error);
    file->view = view;
    file->position = 0;
    io_hints_set(file, info);
    return MPI_SUCCESS;
}

static int get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype, char *datarep)
{
    struct io_file *file;
    OPAL_TRY(io_file_get(fh, &file));
    OPAL_TRY(ompi_check_pointer("disp", disp));
    OPAL_TRY(ompi_check_pointer("etype", etype));
    OPAL_TRY(ompi_check_pointer("filetype", filetype));
    OPAL_TRY(ompi_check_pointer("datarep", datarep));
    *disp = file->view.disp;
    *etype = ompi_type_hand_out(file->view.etype);
    *filetype = ompi_type_hand_out(file->view.filetype);
    snprintf(datarep, MPI_MAX_DATAREP_STRING, "%s", file->view.datarep->name);
    return MPI_SUCCESS;
}

static int get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    struct io_file *file;
    OPAL_TRY(io_file_get(fh, &file));
    OPAL_TRY(io_check_offset("offset", offset));
    OPAL_TRY(ompi_check_pointer("disp", disp));
    return byte_offset(&file->view, offset, disp);
}

static int get_type_extent(MPI_File fh, MPI_Datatype datatype, int64_t *extent)
{
    struct io_file *file;
    struct ompi_type *type;
    struct datatype layout;
    OPAL_TRY(io_file_get(fh, &file));
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    OPAL_TRY(ompi_check_pointer("extent", extent));
    OPAL_TRY(measure(file->view.datarep, type, &layout));
    *extent = layout.extent;
    return MPI_SUCCESS;
}

OMPI_API(File_set_view, MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
         const char *datarep, MPI_Info info)
{
    return OMPI_CALL(fh, set_view(fh, disp, etype, filetype, datarep, info));
}

OMPI_API(File_get_view, MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
         char *datarep)
{
    return OMPI_CALL(fh, get_view(fh, disp, etype, filetype, datarep));
}

OMPI_API(File_get_byte_offset, MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    return OMPI_CALL(fh, get_byte_offset(fh, offset, disp));
}

OMPI_API(File_get_type_extent, MPI_File fh, MPI_Datatype datatype, MPI_Aint *extent)
{
    return OMPI_CALL(fh, get_type_extent(fh, datatype, extent));
}

OMPI_API(File_get_type_extent_c, MPI_File fh, MPI_Datatype datatype, MPI_Count *extent)
{
    return OMPI_CALL(fh, get_type_extent(fh, datatype, extent));
}
