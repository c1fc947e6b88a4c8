/* MPI_Pack and MPI_Unpack, whose format is the convertor's stream, and their external32 forms. */
#include "ompi/api.h"
#include "ompi/datatype/datarep.h"
#include "ompi/datatype/output.h"
#include "ompi/object/comm.h"

enum direction { PACK, UNPACK };

/* A call names either a communicator or a representation. */
struct format {
    bool external;
    MPI_Comm comm;
    const char *datarep;
};

static struct format native_format(MPI_Comm comm)
{
    return (struct format){.comm = comm};
}

static struct format external_format(const char *datarep)
{
    return (struct format){.external = true, .datarep = datarep};
}

static int check_format(struct format format)
{
    struct ompi_comm *comm;
    if (!format.external)
        return ompi_comm_get_early("comm", format.comm, &comm);
    OPAL_TRY(ompi_check_pointer("datarep", format.datarep));
    if (strcasecmp(format.datarep, "external32") != 0)
        return OPAL_ERROR(MPI_ERR_UNSUPPORTED_DATAREP, "datarep is \"%.64s\", but must be \"external32\"",
                          format.datarep);
    return MPI_SUCCESS;
}

static int64_t element_size(struct format format, const struct ompi_type *type)
{
    return format.external ? type->signature.external_size : type->layout.size;
}

static int pack_size(struct format format, MPI_Count incount, MPI_Datatype datatype, struct ompi_output size)
{
    struct ompi_type *type;
    int64_t bytes;
    OPAL_TRY(check_format(format));
    OPAL_TRY(ompi_check_count("incount", incount));
    OPAL_TRY(ompi_type_get("datatype", incount == 0 ? MPI_BYTE : datatype, &type));
    if (__builtin_mul_overflow(incount, element_size(format, type), &bytes))
        bytes = MPI_UNDEFINED;
    return ompi_output_set(size, bytes);
}

static int move_native(enum direction direction, const struct convertor *data, const struct convertor *stream)
{
    return opal_cuda_error(direction == PACK ? convertor_copy(data, stream) : convertor_copy(stream, data));
}

static int move(enum direction direction, struct format format, const void *buffer, MPI_Count count,
                MPI_Datatype datatype, const void *packed, MPI_Count packed_size, struct ompi_output position)
{
    static const struct {
        struct ompi_buffer_names typed;
        const char *packed, *packed_size;
    } names[] = {[PACK] = {{"inbuf", "incount", "datatype"}, "outbuf", "outsize"},
                 [UNPACK] = {{"outbuf", "outcount", "datatype"}, "inbuf", "insize"}};
    struct ompi_type *type;
    OPAL_TRY(check_format(format));
    OPAL_TRY(ompi_buffer_check(&names[direction].typed, buffer, count, datatype, &type));
    OPAL_TRY(ompi_check_count(names[direction].packed_size, packed_size));
    OPAL_TRY(ompi_check_pointer("position", position.address));
    MPI_Count start = ompi_integer_at((struct ompi_integers){position.address, position.width}, 0);
    MPI_Count size = count * element_size(format, type);
    if (start < 0)
        return OPAL_ERROR(MPI_ERR_ARG, "position is %" PRId64 ", but must not be negative", start);
    if (size == 0)
        return MPI_SUCCESS;
    if (size > packed_size - start)
        return OPAL_ERROR(MPI_ERR_TRUNCATE,
                          "%s is %" PRId64 ", too small for %" PRId64 " bytes at position %" PRId64,
                          names[direction].packed_size, packed_size, size, start);
    if (!packed)
        return OPAL_ERROR(MPI_ERR_BUFFER, "%s is NULL", names[direction].packed);
    struct convertor data = convertor_of(buffer, count, &type->layout);
    struct convertor stream =
        convertor_of((const char *)packed + start, size, &ompi_type_find(MPI_BYTE)->layout);
    OPAL_TRY(format.external ? ompi_external32_move(direction == PACK, type, &data, &stream)
                             : move_native(direction, &data, &stream));
    return ompi_output_set(position, start + size);
}

OMPI_API(Pack, const void *inbuf, int incount, MPI_Datatype datatype, void *outbuf, int outsize,
         int *position, MPI_Comm comm)
{
    return OMPI_CALL(comm, move(PACK, native_format(comm), inbuf, incount, datatype, outbuf, outsize,
                                OMPI_OUTPUT(position)));
}

OMPI_API(Unpack, const void *inbuf, int insize, int *position, void *outbuf, int outcount,
         MPI_Datatype datatype, MPI_Comm comm)
{
    return OMPI_CALL(comm, move(UNPACK, native_format(comm), outbuf, outcount, datatype, inbuf, insize,
                                OMPI_OUTPUT(position)));
}

OMPI_API(Pack_size, int incount, MPI_Datatype datatype, MPI_Comm comm, int *size)
{
    return OMPI_CALL(comm, pack_size(native_format(comm), incount, datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Pack_c, const void *inbuf, MPI_Count incount, MPI_Datatype datatype, void *outbuf, MPI_Count outsize,
         MPI_Count *position, MPI_Comm comm)
{
    return OMPI_CALL(comm, move(PACK, native_format(comm), inbuf, incount, datatype, outbuf, outsize,
                                OMPI_OUTPUT(position)));
}

OMPI_API(Unpack_c, const void *inbuf, MPI_Count insize, MPI_Count *position, void *outbuf, MPI_Count outcount,
         MPI_Datatype datatype, MPI_Comm comm)
{
    return OMPI_CALL(comm, move(UNPACK, native_format(comm), outbuf, outcount, datatype, inbuf, insize,
                                OMPI_OUTPUT(position)));
}

OMPI_API(Pack_size_c, MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, MPI_Count *size)
{
    return OMPI_CALL(comm, pack_size(native_format(comm), incount, datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Pack_external, const char *datarep, const void *inbuf, int incount, MPI_Datatype datatype,
         void *outbuf, MPI_Aint outsize, MPI_Aint *position)
{
    return OMPI_CALL(MPI_COMM_SELF, move(PACK, external_format(datarep), inbuf, incount, datatype, outbuf,
                                         outsize, OMPI_OUTPUT(position)));
}

OMPI_API(Unpack_external, const char datarep[], const void *inbuf, MPI_Aint insize, MPI_Aint *position,
         void *outbuf, int outcount, MPI_Datatype datatype)
{
    return OMPI_CALL(MPI_COMM_SELF, move(UNPACK, external_format(datarep), outbuf, outcount, datatype, inbuf,
                                         insize, OMPI_OUTPUT(position)));
}

OMPI_API(Pack_external_size, const char *datarep, int incount, MPI_Datatype datatype, MPI_Aint *size)
{
    return OMPI_CALL(MPI_COMM_SELF,
                     pack_size(external_format(datarep), incount, datatype, OMPI_OUTPUT(size)));
}

OMPI_API(Pack_external_c, const char *datarep, const void *inbuf, MPI_Count incount, MPI_Datatype datatype,
         void *outbuf, MPI_Count outsize, MPI_Count *position)
{
    return OMPI_CALL(MPI_COMM_SELF, move(PACK, external_format(datarep), inbuf, incount, datatype, outbuf,
                                         outsize, OMPI_OUTPUT(position)));
}

OMPI_API(Unpack_external_c, const char datarep[], const void *inbuf, MPI_Count insize, MPI_Count *position,
         void *outbuf, MPI_Count outcount, MPI_Datatype datatype)
{
    return OMPI_CALL(MPI_COMM_SELF, move(UNPACK, external_format(datarep), outbuf, outcount, datatype, inbuf,
                                         insize, OMPI_OUTPUT(position)));
}

OMPI_API(Pack_external_size_c, const char *datarep, MPI_Count incount, MPI_Datatype datatype, MPI_Count *size)
{
    return OMPI_CALL(MPI_COMM_SELF,
                     pack_size(external_format(datarep), incount, datatype, OMPI_OUTPUT(size)));
}
