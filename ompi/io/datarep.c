/* Data representations. An access converts all of its data at once, through a copy in host memory. */
#include "ompi/api.h"
#include "ompi/io/access.h"

/* Users' conversions get this much at a time, so that their counts fit in an int. */
enum { CONVERSION_BYTES = 1 << 30 };

const struct io_datarep io_native = {.name = "native"};
static const struct io_datarep internal = {.name = "internal", .next = &io_native};
static const struct io_datarep external32 = {{ompi_external32_item_size}, "external32", .next = &internal};
static const struct io_datarep *datareps = &external32;

static const struct io_datarep *find(const char *name)
{
    const struct io_datarep *datarep = datareps;
    while (datarep && strcmp(datarep->name, name) != 0)
        datarep = datarep->next;
    return datarep;
}

int io_datarep_get(const char *name, const struct io_datarep **datarep)
{
    OPAL_TRY(ompi_check_pointer("datarep", name));
    *datarep = find(name);
    for (const struct io_datarep *known = &external32; known && !*datarep; known = known->next)
        if (strcasecmp(known->name, name) == 0) /* programs write the standard's names in capitals too */
            *datarep = known;
    if (!*datarep)
        return OPAL_ERROR(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.128s\", which has not been registered",
                          name);
    return MPI_SUCCESS;
}

/* ---- Users' representations ---- */

static int check_callback(const struct io_datarep *datarep, const char *callback, int code)
{
    if (code != MPI_SUCCESS)
        return OPAL_ERROR(MPI_ERR_CONVERSION, "the %s of \"%s\" returned %d", callback, datarep->name, code);
    return MPI_SUCCESS;
}

static int ask_item_size(const struct ompi_datarep *sizes, const struct ompi_type *item, int64_t *size)
{
    const struct io_datarep *datarep = OPAL_CONTAINER_OF(sizes, const struct io_datarep, sizes);
    MPI_Aint extent = 0;
    opal_unlock();
    int code = datarep->extent_fn(item->handle, &extent, datarep->extra_state);
    opal_lock();
    OPAL_TRY(check_callback(datarep, "dtype_file_extent_fn", code));
    if (extent < 1 || extent > OMPI_LARGEST_ITEM)
        return OPAL_ERROR(extent == MPI_UNDEFINED ? MPI_ERR_VALUE_TOO_LARGE : MPI_ERR_CONVERSION,
                          "the dtype_file_extent_fn of \"%s\" gave %" PRIdPTR ", but must give 1 to %d",
                          datarep->name, extent, OMPI_LARGEST_ITEM);
    *size = extent;
    return MPI_SUCCESS;
}

static int register_datarep(struct io_datarep datarep)
{
    OPAL_TRY(ompi_check_pointer("datarep", datarep.name));
    if (!datarep.extent_fn)
        return OPAL_ERROR(MPI_ERR_ARG, "dtype_file_extent_fn is NULL");
    if (strnlen(datarep.name, MPI_MAX_DATAREP_STRING) == MPI_MAX_DATAREP_STRING)
        return OPAL_ERROR(MPI_ERR_ARG, "datarep has more than %d characters", MPI_MAX_DATAREP_STRING - 1);
    if (find(datarep.name))
        return OPAL_ERROR(MPI_ERR_DUP_DATAREP, "datarep is \"%s\", which exists already", datarep.name);
    datarep.sizes.item_size = ask_item_size;
    datarep.name = opal_strdup(datarep.name);
    datarep.next = datareps;
    datareps = memcpy(opal_alloc(sizeof datarep), &datarep, sizeof datarep);
    return MPI_SUCCESS;
}

#define REGISTER_DATAREP(call, function, field) \
    OMPI_API(call, const char *datarep, function *read_conversion_fn, function *write_conversion_fn, \
             MPI_Datarep_extent_function *dtype_file_extent_fn, void *extra_state) \
    { \
        struct io_datarep given = { \
            .name = datarep, \
            .extent_fn = dtype_file_extent_fn, \
            .field = {[IO_READ] = read_conversion_fn, [IO_WRITE] = write_conversion_fn}, \
            .extra_state = extra_state}; \
        return OMPI_CALL(MPI_FILE_NULL, register_datarep(given)); \
    }

REGISTER_DATAREP(Register_datarep, MPI_Datarep_conversion_function, convert)
REGISTER_DATAREP(Register_datarep_c, MPI_Datarep_conversion_function_c, convert_c)

/* ---- Converting ---- */

static int amount_within(const struct io_access *access, int64_t limit, struct ompi_amount *amount)
{
    return ompi_datarep_amount(&access->file->view.datarep->sizes, access->type, access->count, limit,
                               amount);
}

/* Converts the items from `start` to `end`. The user may have freed the type since a read began. */
static int call_conversion(const struct io_access *access, struct ompi_amount start, struct ompi_amount end)
{
    const struct io_datarep *datarep = access->file->view.datarep;
    enum io_direction direction = access->direction;
    MPI_Datatype type = ompi_type_hand_out(access->type);
    MPI_Count items = end.items - start.items;
    char *bytes = access->converted + start.file_bytes;
    opal_unlock();
    int code = datarep->convert[direction]
                   ? datarep->convert[direction](access->buffer, type, (int)items, bytes, start.items,
                                                 datarep->extra_state)
                   : datarep->convert_c[direction](access->buffer, type, items, bytes, start.items,
                                                   datarep->extra_state);
    opal_lock();
    ompi_type_take_back(access->type);
    return check_callback(datarep, direction == IO_READ ? "read_conversion_fn" : "write_conversion_fn", code);
}

static int convert(const struct io_access *access, struct ompi_amount amount)
{
    if (access->file->view.datarep == &external32) {
        struct convertor native = convertor_of(access->buffer, access->count, &access->type->layout);
        struct convertor stream = convertor_of_bytes(access->converted, (size_t)amount.file_bytes);
        native.size = (size_t)amount.native_bytes;
        return ompi_external32_move(access->direction == IO_WRITE, access->type, &native, &stream);
    }
    for (struct ompi_amount start = {0}, end; start.items < amount.items; start = end) {
        OPAL_TRY(
            amount_within(access, OPAL_MIN(start.file_bytes + CONVERSION_BYTES, amount.file_bytes), &end));
        if (end.items <= start.items)
            return OPAL_ERROR(MPI_ERR_CONVERSION, "the dtype_file_extent_fn of \"%s\" has changed its answer",
                              access->file->view.datarep->name);
        OPAL_TRY(call_conversion(access, start, end));
    }
    return MPI_SUCCESS;
}

int io_convert_before(struct io_access *access)
{
    const struct io_datarep *datarep = access->file->view.datarep;
    struct ompi_amount amount;
    OPAL_TRY(amount_within(access, IO_OFFSET_LIMIT, &amount));
    if (datarep->extent_fn && !datarep->convert[access->direction] &&
        !datarep->convert_c[access->direction]) {
        if (amount.file_bytes == (int64_t)access->data.size)
            return MPI_SUCCESS;
        return OPAL_ERROR(MPI_ERR_CONVERSION,
                          "\"%s\" has no function to convert between %zu bytes in memory and %" PRId64
                          " in the file",
                          datarep->name, access->data.size, amount.file_bytes);
    }
    if (amount.items == 0)
        return MPI_SUCCESS;
    access->converted = malloc((size_t)amount.file_bytes);
    if (!access->converted)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "no memory for %" PRId64 " bytes in the representation \"%s\"",
                          amount.file_bytes, datarep->name);
    access->data = convertor_of_bytes(access->converted, (size_t)amount.file_bytes);
    return access->direction == IO_WRITE ? convert(access, amount) : MPI_SUCCESS;
}

/* An item that the end of the file cuts is not read. */
int io_convert_after(struct io_access *access)
{
    struct ompi_amount amount;
    int error = amount_within(access, (int64_t)access->moved, &amount);
    if (!error && access->direction == IO_READ)
        error = convert(access, amount);
    access->moved = error ? 0 : (size_t)amount.native_bytes;
    return error;
}
