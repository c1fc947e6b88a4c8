/* Reading and writing the fields of a status. */
#include "ompi/object/status.h"
#include "ompi/api.h"

enum field { SOURCE, TAG, ERROR, CANCELLED };

static int *field_of(MPI_Status *status, enum field field)
{
    int *const places[] = {&status->MPI_SOURCE, &status->MPI_TAG, &status->MPI_ERROR,
                           &status->MPI_internal[OMPI_STATUS_CANCELLED]};
    return places[field];
}

static int get(const MPI_Status *status, enum field field, const char *argument, int *value)
{
    OPAL_TRY(ompi_check_pointer("status", status));
    OPAL_TRY(ompi_check_pointer(argument, value));
    *value = *field_of((MPI_Status *)status, field);
    return MPI_SUCCESS;
}

static int set(MPI_Status *status, enum field field, int value)
{
    OPAL_TRY(ompi_check_pointer("status", status));
    *field_of(status, field) = value;
    return MPI_SUCCESS;
}

OMPI_API(Status_get_source, const MPI_Status *status, int *source)
{
    return OMPI_CALL(MPI_COMM_SELF, get(status, SOURCE, "source", source));
}

OMPI_API(Status_set_source, MPI_Status *status, int source)
{
    return OMPI_CALL(MPI_COMM_SELF, set(status, SOURCE, source));
}

OMPI_API(Status_get_tag, const MPI_Status *status, int *tag)
{
    return OMPI_CALL(MPI_COMM_SELF, get(status, TAG, "tag", tag));
}

OMPI_API(Status_set_tag, MPI_Status *status, int tag)
{
    return OMPI_CALL(MPI_COMM_SELF, set(status, TAG, tag));
}

OMPI_API(Status_get_error, const MPI_Status *status, int *error)
{
    return OMPI_CALL(MPI_COMM_SELF, get(status, ERROR, "error", error));
}

OMPI_API(Status_set_error, MPI_Status *status, int error)
{
    return OMPI_CALL(MPI_COMM_SELF, set(status, ERROR, error));
}

OMPI_API(Test_cancelled, const MPI_Status *status, int *flag)
{
    return OMPI_CALL(MPI_COMM_SELF, get(status, CANCELLED, "flag", flag));
}

OMPI_API(Status_set_cancelled, MPI_Status *status, int flag)
{
    return OMPI_CALL(MPI_COMM_SELF, set(status, CANCELLED, flag != 0));
}
