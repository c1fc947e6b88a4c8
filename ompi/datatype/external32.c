/* Converts the convertor's stream to and from external32, which is big-endian, with IEEE floating point.
 * A number is a scalar, or half of a complex one. */
#include "ompi/datatype/datarep.h"

#include <float.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "external32 is made by reversing bytes");

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#else
typedef __float128 binary128;
#endif

int ompi_external32_item_size(const struct ompi_datarep *datarep, const struct ompi_type *item, int64_t *size)
{
    (void)datarep;
    *size = item->signature.external_size;
    return MPI_SUCCESS;
}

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

static int convert(bool packing, const struct ompi_scalar *scalar, size_t count, char *native, char *external)
{
    if (scalar->encoding == OMPI_AS_BITS && scalar->size == scalar->external_size) {
        reverse(packing ? external : native, packing ? native : external, count, scalar->size);
        return MPI_SUCCESS;
    }
    for (; count > 0; count--, native += scalar->size, external += scalar->external_size)
        if (packing)
            OPAL_TRY(encode(scalar, native, external));
        else
            decode(scalar, external, native);
    return MPI_SUCCESS;
}

/* Works through the stream in chunks. Both sides are host memory. */
static int move_external(bool packing, const struct ompi_type *type, const struct convertor *data,
                         char *external)
{
    char native[4096];
    struct ompi_signature_reader reader = ompi_signature_open(type);
    const struct ompi_scalar *scalar = NULL;
    size_t alike = 0; /* numbers of that kind that come next */
    int error = MPI_SUCCESS;
    for (size_t offset = 0, done; offset < data->size && !error; offset += done) {
        size_t size = OPAL_MIN(sizeof native, data->size - offset);
        if (packing)
            convertor_pack(data, offset, size, native);
        for (done = 0; done < size && !error;) {
            if (alike == 0) {
                alike = (size_t)ompi_signature_read(&reader, &scalar);
                alike *= scalar->parts;
            }
            size_t numbers = OPAL_MIN(alike, (size - done) / scalar->size);
            if (numbers == 0) /* the chunk ends inside a number, with which the next one starts */
                break;
            error = convert(packing, scalar, numbers, native + done, external);
            alike -= numbers;
            done += numbers * scalar->size;
            external += numbers * scalar->external_size;
        }
        if (!packing)
            convertor_unpack(data, offset, done, native);
    }
    ompi_signature_close(&reader);
    return error;
}

/* The conversion needs the CPU, so each side that is on a device moves through host memory as a whole. */
static int move_external_staged(bool packing, const struct ompi_type *type, const struct convertor *data,
                                const struct convertor *stream)
{
    char *host = calloc(1, data->size + stream->size);
    if (!host)
        return OPAL_ERROR(MPI_ERR_NO_MEM, "no memory to convert %zu bytes of device memory", data->size);
    struct convertor native = convertor_of_bytes(host, data->size);
    struct convertor external = convertor_of_bytes(host + data->size, stream->size);
    int error = opal_cuda_error(packing ? convertor_copy(data, &native) : convertor_copy(stream, &external));
    error = error ?: move_external(packing, type, &native, external.base);
    error =
        error ?: opal_cuda_error(packing ? convertor_copy(&external, stream) : convertor_copy(&native, data));
    free(host);
    return error;
}

int ompi_external32_move(bool packing, const struct ompi_type *type, const struct convertor *data,
                         const struct convertor *stream)
{
    if (data->needs_staging || stream->needs_staging)
        return move_external_staged(packing, type, data, stream);
    return move_external(packing, type, data, stream->base);
}
