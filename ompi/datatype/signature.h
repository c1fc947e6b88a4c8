/* A type's signature: the sequence of scalars in its packed stream, which the compiled layout has
 * forgotten. It is kept as the list of the types that the type was made from. A complex number is
 * one scalar, and a pair such as MPI_DOUBLE_INT is two. */
#pragma once

#include "ompi/api.h"

struct ompi_type;

/* The measures of a stretch of a signature. */
enum ompi_unit { OMPI_BYTES, OMPI_SCALARS, OMPI_UNITS };

/* How a scalar is converted to external32. */
enum ompi_encoding { OMPI_AS_BITS, OMPI_AS_SIGNED, OMPI_AS_LONG_DOUBLE };

struct ompi_scalar {
    uint8_t size, external_size; /* of one part */
    uint8_t parts;               /* 2 for a complex number */
    uint8_t encoding;            /* an enum ompi_encoding */
};

struct ompi_member {
    struct ompi_type *type;     /* retained */
    int64_t before[OMPI_UNITS]; /* the members before this one */
};

struct ompi_signature {
    int64_t length[OMPI_UNITS];
    int64_t external_size;
    const struct ompi_scalar *only; /* if all the scalars are of one kind */
    int64_t member_count;
    struct ompi_member *members; /* one for each datatype argument of the constructor */
};

/* Appends `count` elements of `member` to the signature of `type`, which has room for the member
 * and whose layout already includes them. Keeps `type->element` up to date. */
void ompi_signature_append(struct ompi_type *type, struct ompi_type *member, int64_t count);

/* A place in the packed stream of any number of elements. */
struct ompi_place {
    const struct ompi_scalar *scalar;
    int64_t before[OMPI_UNITS]; /* the whole scalars before the place */
    int64_t run;                /* this many scalars from there on are alike; at least 1 */
};

/* Finds the scalar at `offset` units into the stream of a type that is not empty. */
struct ompi_place ompi_signature_seek(const struct ompi_type *type, enum ompi_unit unit, int64_t offset);
