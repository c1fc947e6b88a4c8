/* The calls that explain, add and remove error classes and codes. */
#include "ompi/object/code.h"
#include "ompi/api.h"

OMPI_API(Error_class, int errorcode, int *errorclass)
{
    return OMPI_CALL_ANYTIME(ompi_code_class(errorcode, errorclass));
}

OMPI_API(Error_string, int errorcode, char *string, int *resultlen)
{
    return OMPI_CALL_ANYTIME(ompi_code_string(errorcode, string, resultlen));
}

OMPI_API(Add_error_class, int *errorclass)
{
    return OMPI_CALL_ANYTIME(ompi_code_add_class(errorclass));
}

OMPI_API(Add_error_code, int errorclass, int *errorcode)
{
    return OMPI_CALL_ANYTIME(ompi_code_add(errorclass, errorcode));
}

OMPI_API(Add_error_string, int errorcode, const char *string)
{
    return OMPI_CALL_ANYTIME(ompi_code_add_string(errorcode, string));
}

OMPI_API(Remove_error_string, int errorcode)
{
    return OMPI_CALL_ANYTIME(ompi_code_remove_string(errorcode));
}

OMPI_API(Remove_error_class, int errorclass)
{
    return OMPI_CALL_ANYTIME(ompi_code_remove(errorclass, true));
}

OMPI_API(Remove_error_code, int errorcode)
{
    return OMPI_CALL_ANYTIME(ompi_code_remove(errorcode, false));
}
