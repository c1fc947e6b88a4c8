/* The calls that count a message's elements. */
#include "ompi/api.h"
#include "ompi/datatype/output.h"
#include "ompi/object/datatype/type.h"
#include "ompi/object/status.h"

static int check_status(const MPI_Status *status, MPI_Datatype datatype, struct ompi_type **type)
{
    OPAL_TRY(ompi_check_pointer("status", status));
    return ompi_type_get("datatype", datatype, type);
}

static int get_count(const MPI_Status *status, MPI_Datatype datatype, struct ompi_output count)
{
    struct ompi_type *type;
    OPAL_TRY(check_status(status, datatype, &type));
    int64_t bytes = ompi_status_bytes(status), size = type->layout.size;
    if (size == 0)
        return ompi_output_set(count, bytes == 0 ? 0 : MPI_UNDEFINED);
    return ompi_output_set(count, bytes % size == 0 ? bytes / size : MPI_UNDEFINED);
}

static int get_elements(const MPI_Status *status, MPI_Datatype datatype, struct ompi_output count)
{
    struct ompi_type *type;
    OPAL_TRY(check_status(status, datatype, &type));
    int64_t bytes = ompi_status_bytes(status);
    struct ompi_place end = {0};
    if (type->layout.size > 0)
        end = ompi_signature_seek(type, OMPI_BYTES, bytes);
    return ompi_output_set(count, end.before[OMPI_BYTES] == bytes ? end.before[OMPI_SCALARS] : MPI_UNDEFINED);
}

static int set_elements(MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    struct ompi_type *type;
    OPAL_TRY(check_status(status, datatype, &type));
    OPAL_TRY(ompi_check_count("count", count));
    int64_t scalars = type->signature.length[OMPI_SCALARS], bytes = 0;
    if (scalars > 0) {
        int64_t rest = ompi_signature_seek(type, OMPI_SCALARS, count % scalars).before[OMPI_BYTES];
        if (__builtin_mul_overflow(count / scalars, type->layout.size, &bytes) ||
            __builtin_add_overflow(bytes, rest, &bytes))
            return OPAL_ERROR(MPI_ERR_COUNT, "count is %" PRId64 ", which makes more than 2^63 bytes", count);
    }
    ompi_status_set_bytes(status, bytes);
    return MPI_SUCCESS;
}

OMPI_API(Get_count, const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    return OMPI_CALL(MPI_COMM_SELF, get_count(status, datatype, OMPI_OUTPUT(count)));
}

OMPI_API(Get_count_c, const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return OMPI_CALL(MPI_COMM_SELF, get_count(status, datatype, OMPI_OUTPUT(count)));
}

OMPI_API(Get_elements, const MPI_Status *status, MPI_Datatype datatype, int *count)
{
    return OMPI_CALL(MPI_COMM_SELF, get_elements(status, datatype, OMPI_OUTPUT(count)));
}

OMPI_API(Get_elements_c, const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return OMPI_CALL(MPI_COMM_SELF, get_elements(status, datatype, OMPI_OUTPUT(count)));
}

OMPI_API(Get_elements_x, const MPI_Status *status, MPI_Datatype datatype, MPI_Count *count)
{
    return OMPI_CALL(MPI_COMM_SELF, get_elements(status, datatype, OMPI_OUTPUT(count)));
}

OMPI_API(Status_set_elements, MPI_Status *status, MPI_Datatype datatype, int count)
{
    return OMPI_CALL(MPI_COMM_SELF, set_elements(status, datatype, count));
}

OMPI_API(Status_set_elements_c, MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    return OMPI_CALL(MPI_COMM_SELF, set_elements(status, datatype, count));
}

OMPI_API(Status_set_elements_x, MPI_Status *status, MPI_Datatype datatype, MPI_Count count)
{
    return OMPI_CALL(MPI_COMM_SELF, set_elements(status, datatype, count));
}
