/* A type's signature: the sequence of scalars in its packed stream, which the compiled layout has
 * forgotten. It is kept as the list of the types that the type was made from. A complex number is
 * one scalar, and a pair such as MPI_DOUBLE_INT is two. */
#pragma once

#include "ompi/base/argument.h"
#include "ompi/base/handle.h"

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
    struct ompi_type *type;     /* which counts this among its heirs */
    int64_t before[OMPI_UNITS]; /* the members before this one */
};

struct ompi_signature {
    int64_t length[OMPI_UNITS];
    int64_t external_size;
    const struct ompi_scalar *only; /* if all the scalars are of one kind */
    /* If all the data comes from one member: the signature that this one repeats, which repeats no other. */
    const struct ompi_signature *repeated;
    int64_t member_count;
    struct ompi_member *members; /* one for each datatype argument of the constructor */
};

/* Appends `count` elements of `member` to the signature of `type`, which has room for the member
 * and whose layout already includes them. Keeps `type->element` up to date. */
void ompi_signature_append(struct ompi_type *type, struct ompi_type *member, int64_t count);

/* How many elements of one of its members a signature has. 0 if they have no data. */
int64_t ompi_signature_copies(const struct ompi_signature *signature, int64_t index);

/* A place in the packed stream of any number of elements. */
struct ompi_place {
    int64_t before[OMPI_UNITS]; /* the whole scalars before the place */
};

/* Finds the scalar at `offset` units into the stream of a type that is not empty. */
struct ompi_place ompi_signature_seek(const struct ompi_type *type, enum ompi_unit unit, int64_t offset);

/* Reads the stream of any number of elements from its start, in constant time a step on average. */
struct ompi_signature_reader {
    size_t depth, capacity;
    struct ompi_signature_level {
        const struct ompi_signature *signature;
        int64_t scalars; /* that this level has yet to give */
        int64_t member;  /* the next one */
    } * levels;
};

/* The type is not empty. */
struct ompi_signature_reader ompi_signature_open(const struct ompi_type *type);
/* Sets the kind of the next scalars, and returns how many of them follow, which is at least 1. */
int64_t ompi_signature_read(struct ompi_signature_reader *reader, const struct ompi_scalar **scalar);
void ompi_signature_close(struct ompi_signature_reader *reader);
