/* MPI_Pack and MPI_Unpack, whose format is the convertor's stream, and their external32 forms, which
 * convert that stream scalar by scalar. external32 is big-endian, with IEEE floating point. */
#include "ompi/comm/comm.h"
#include "ompi/datatype/datarep.h"
#include "ompi/datatype/recipe.h"

#include <float.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 is made by reversing bytes");

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#else
typedef __float128 binary128;
#endif

enum direction { PACK, UNPACK };

/* ---- external32. A number is a scalar, or half of a complex one. ---- */

OPAL_INLINE void reverse_each(char *restrict to, const char *restrict from, size_t count, size_t size)
{
    for (; count > 0; count--, to += size, from += size)
#pragma GCC unroll 16
        for (size_t i = 0; i < size; i++)
            to[i] = from[size - 1 - i];
}

static void reverse(char *to, const char *from, size_t count, size_t size)
{
    if (size == 4)
        reverse_each(to, from, count, 4);
    else if (size == 8)
        reverse_each(to, from, count, 8);
    else
        reverse_each(to, from, count, size);
}

/* The integer that is the low `size` bytes of `bits`. */
static uint64_t extend(const struct ompi_scalar *scalar, uint64_t bits, size_t size)
{
    size_t unused = 64 - 8 * size;
    bits <<= unused;
    return scalar->encoding == OMPI_AS_SIGNED ? (uint64_t)((int64_t)bits >> unused) : bits >> unused;
}

static int encode(const struct ompi_scalar *scalar, const char *native, char *external)
{
    if (scalar->encoding == OMPI_AS_LONG_DOUBLE) {
        long double value;
        memcpy(&value, native, sizeof value);
        reverse(external, (const char *)&(binary128){value}, 1, sizeof(binary128));
        return MPI_SUCCESS;
    }
    uint64_t value = 0;
    memcpy(&value, native, scalar->size);
    if (extend(scalar, value, scalar->external_size) != value)
        return OPAL_ERROR(MPI_ERR_CONVERSION,
                          "the buffer holds %#" PRIx64
                          ", which does not fit the %d bytes that external32 gives its type",
                          value, scalar->external_size);
    reverse(external, native, 1, scalar->external_size);
    return MPI_SUCCESS;
}

static void decode(const struct ompi_scalar *scalar, const char *external, char *native)
{
    if (scalar->encoding == OMPI_AS_LONG_DOUBLE) {
        binary128 value;
        reverse((char *)&value, external, 1, sizeof value);
        /* The x87 format has padding, which must not be filled from the stack. */
        memset(native, 0, sizeof(long double));
        memcpy(native, &(long double){(long double)value}, LDBL_MANT_DIG == 64 ? 10 : sizeof(long double));
        return;
    }
    uint64_t value = 0;
    reverse((char *)&value, external, 1, scalar->external_size);
    value = extend(scalar, value, scalar->external_size);
    memcpy(native, &value, scalar->size);
}

static int convert(enum direction direction, const struct ompi_scalar *scalar, size_t count, char *native,
                   char *external)
{
    if (scalar->encoding == OMPI_AS_BITS && scalar->size == scalar->external_size) {
        reverse(direction == PACK ? external : native, direction == PACK ? native : external, count,
                scalar->size);
        return MPI_SUCCESS;
    }
    for (; count > 0; count--, native += scalar->size, external += scalar->external_size)
        if (direction == PACK)
            OPAL_TRY(encode(scalar, native, external));
        else
            decode(scalar, external, native);
    return MPI_SUCCESS;
}

/* Works through the stream in chunks that end between scalars. Both sides are host memory. */
static int move_external(enum direction direction, const struct ompi_type *type, const struct convertor *data,
                         char *external)
{
    char native[4096];
    for (size_t offset = 0, size; offset < data->size; offset += size) {
        size_t limit = OPAL_MIN(offset + sizeof native, data->size);
        size = (size_t)ompi_signature_seek(type, OMPI_BYTES, (int64_t)limit).before[OMPI_BYTES] - offset;
        if (direction == PACK)
            convertor_pack(data, offset, size, native);
        for (size_t done = 0; done < size;) {
            struct ompi_place place = ompi_signature_seek(type, OMPI_BYTES, (int64_t)(offset + done));
            const struct ompi_scalar *scalar = place.scalar;
            size_t numbers = OPAL_MIN((size_t)place.run * scalar->parts, (size - done) / scalar->size);
            OPAL_TRY(convert(direction, scalar, numbers, native + done, external));
            done += numbers * scalar->size;
            external += numbers * scalar->external_size;
        }
        if (direction == UNPACK)
            convertor_unpack(data, offset, size, native);
    }
    return MPI_SUCCESS;
}

static int move_native(enum direction direction, const struct convertor *data, const struct convertor *stream)
{
    return opal_cuda_error(direction == PACK ? convertor_copy(data, stream) : convertor_copy(stream, data));
}

/* The conversion needs the CPU, so each side that is on a device moves through host memory as a whole. */
static int move_external_staged(enum direction direction, const struct ompi_type *type,
                                const struct convertor *data, const struct convertor *stream)
{
    char *host = malloc(data->size + stream->size);
    if (!host)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "no memory to convert %zu bytes of device memory", data->size);
    struct convertor native = convertor_of_bytes(host, data->size);
    struct convertor external = convertor_of_bytes(host + data->size, stream->size);
    int error = opal_cuda_error(direction == PACK ? convertor_copy(data, &native)
                                                  : convertor_copy(stream, &external));
    error = error ?: move_external(direction, type, &native, external.base);
    error = error
                ?: opal_cuda_error(direction == PACK ? convertor_copy(&external, stream)
                                                     : convertor_copy(&native, data));
    free(host);
    return error;
}

int ompi_external32_move(bool packing, const struct ompi_type *type, const struct convertor *data,
                         const struct convertor *stream)
{
    enum direction direction = packing ? PACK : UNPACK;
    if (data->needs_staging || stream->needs_staging)
        return move_external_staged(direction, type, data, stream);
    return move_external(direction, type, data, stream->base);
}

/* ---- The calls ---- */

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
        return ompi_comm_get("comm", format.comm, &comm);
    OPAL_TRY(ompi_check_pointer("datarep", format.datarep));
    if (strcmp(format.datarep, "external32") != 0)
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
    OPAL_TRY(ompi_type_get("datatype", datatype, &type));
    if (__builtin_mul_overflow(incount, element_size(format, type), &bytes))
        bytes = MPI_UNDEFINED;
    return ompi_output_set(size, bytes);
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
    if (size > packed_size - start)
        return OPAL_ERROR(MPI_ERR_TRUNCATE,
                          "%s is %" PRId64 ", too small for %" PRId64 " bytes at position %" PRId64,
                          names[direction].packed_size, packed_size, size, start);
    if (size == 0)
        return MPI_SUCCESS;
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
