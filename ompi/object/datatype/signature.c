/* Builds, searches and reads signatures. */
#include "ompi/object/datatype/type.h"

static const struct ompi_signature *unrepeated(const struct ompi_signature *signature)
{
    return signature->repeated ?: signature;
}

void ompi_signature_append(struct ompi_type *type, struct ompi_type *member, int64_t count)
{
    struct ompi_signature *signature = &type->signature;
    const struct ompi_signature *added = &member->signature;
    if (signature->length[OMPI_BYTES] == 0) {
        signature->only = added->only;
        signature->repeated = unrepeated(added);
        type->element = member->element;
    } else if (count > 0 && added->length[OMPI_BYTES] > 0) {
        signature->repeated = NULL;
        if (signature->only != added->only)
            signature->only = NULL;
        if (type->element != member->element)
            type->element = MPI_DATATYPE_NULL;
    }
    struct ompi_member *entry = &signature->members[signature->member_count++];
    entry->type = member;
    member->heirs++;
    for (int unit = 0; unit < OMPI_UNITS; unit++) {
        entry->before[unit] = signature->length[unit];
        signature->length[unit] += count * added->length[unit];
    }
    signature->external_size += count * added->external_size;
}

static int64_t member_scalars(const struct ompi_signature *signature, int64_t index)
{
    const struct ompi_member *member = &signature->members[index];
    const int64_t *end = index + 1 < signature->member_count ? member[1].before : signature->length;
    return end[OMPI_SCALARS] - member->before[OMPI_SCALARS];
}

int64_t ompi_signature_copies(const struct ompi_signature *signature, int64_t index)
{
    int64_t scalars = member_scalars(signature, index);
    return scalars > 0 ? scalars / signature->members[index].type->signature.length[OMPI_SCALARS] : 0;
}

/* The last member that starts at or before `offset`, which is never an empty one. */
static const struct ompi_member *member_at(const struct ompi_signature *signature, enum ompi_unit unit,
                                           int64_t offset)
{
    const struct ompi_member *member = signature->members;
    for (int64_t count = signature->member_count; count > 1; count -= count / 2)
        if (member[count / 2].before[unit] <= offset)
            member += count / 2;
    return member;
}

struct ompi_place ompi_signature_seek(const struct ompi_type *type, enum ompi_unit unit, int64_t offset)
{
    const struct ompi_signature *signature = unrepeated(&type->signature);
    int64_t bytes = 0, scalars = 0;
    while (!signature->only) {
        int64_t elements = offset / signature->length[unit];
        offset %= signature->length[unit];
        const struct ompi_member *member = member_at(signature, unit, offset);
        bytes += elements * signature->length[OMPI_BYTES] + member->before[OMPI_BYTES];
        scalars += elements * signature->length[OMPI_SCALARS] + member->before[OMPI_SCALARS];
        offset -= member->before[unit];
        signature = unrepeated(&member->type->signature);
    }
    int64_t size = (int64_t)signature->only->size * signature->only->parts;
    int64_t index = unit == OMPI_BYTES ? offset / size : offset;
    return (struct ompi_place){{bytes + index * size, scalars + index}};
}

/* ---- Reading in order. The levels are on the heap, since types nest to any depth. ---- */

static void descend(struct ompi_signature_reader *reader, const struct ompi_type *type, int64_t scalars)
{
    if (reader->depth == reader->capacity) {
        reader->capacity = OPAL_MAX(2 * reader->capacity, 8);
        reader->levels = opal_resize(reader->levels, reader->capacity, sizeof *reader->levels);
    }
    reader->levels[reader->depth++] = (struct ompi_signature_level){unrepeated(&type->signature), scalars, 0};
}

struct ompi_signature_reader ompi_signature_open(const struct ompi_type *type)
{
    struct ompi_signature_reader reader = {0};
    descend(&reader, type, INT64_MAX);
    return reader;
}

int64_t ompi_signature_read(struct ompi_signature_reader *reader, const struct ompi_scalar **scalar)
{
    for (;;) {
        struct ompi_signature_level *level = &reader->levels[reader->depth - 1];
        const struct ompi_signature *signature = level->signature;
        if (level->scalars == 0) {
            reader->depth--;
        } else if (signature->only) {
            reader->depth--;
            *scalar = signature->only;
            return level->scalars;
        } else {
            int64_t index = level->member, scalars = member_scalars(signature, index);
            level->member = index + 1 < signature->member_count ? index + 1 : 0;
            level->scalars -= scalars;
            descend(reader, signature->members[index].type, scalars);
        }
    }
}

void ompi_signature_close(struct ompi_signature_reader *reader)
{
    free(reader->levels);
}
