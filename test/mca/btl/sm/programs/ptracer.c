/* Prints whom the library lets trace this process. The kernel need not have Yama. */
#include <mpi.h>

#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int prctl(int option, ...)
{
    va_list arguments;
    va_start(arguments, option);
    long first = va_arg(arguments, long), second = va_arg(arguments, long), third = va_arg(arguments, long),
         fourth = va_arg(arguments, long);
    va_end(arguments);
    if (option == PR_SET_PTRACER)
        printf("%ld\n", first);
    return (int)syscall(SYS_prctl, option, first, second, third, fourth);
}

int main(void)
{
    MPI_Init(NULL, NULL);
    return MPI_Finalize();
}
