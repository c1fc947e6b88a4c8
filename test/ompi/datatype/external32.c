/* The byte images of external32, in both directions. */
// run: -n 1
#include "test/support/check_mpi.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `native` is static, so that its padding is zero. */
static void check_image(MPI_Datatype type, int count, const void *native, size_t size, const char *expected)
{
    unsigned char packed[64], unpacked[64] = {0};
    char image[2 * sizeof packed + 1] = "";
    MPI_Aint end = 0, position = 0;
    MPI_Pack_external("external32", native, count, type, packed, sizeof packed, &end);
    for (MPI_Aint i = 0; i < end; i++)
        sprintf(&image[2 * i], "%02x", packed[i]);
    if (strcmp(image, expected) != 0)
        FAIL("the image is %s, not %s", image, expected);
    MPI_Unpack_external("external32", packed, end, &position, unpacked, count, type);
    CHECK_EQUAL(position, end);
    if (memcmp(unpacked, native, size) != 0)
        FAIL("%s unpacks to another value", image);
}

#define IMAGE(expected, type, c_type, ...) \
    do { \
        static const c_type values[] = {__VA_ARGS__}; \
        check_image(type, sizeof values / sizeof *values, values, sizeof values, expected); \
    } while (0)

struct long_int {
    long value;
    int index;
};

static void check_images(void)
{
    IMAGE("6162", MPI_CHAR, char, 'a', 'b');
    IMAGE("0100", MPI_C_BOOL, bool, true, false);
    IMAGE("006120acffff", MPI_WCHAR, wchar_t, L'a', 0x20ac, 0xffff);
    IMAGE("0102fffe", MPI_SHORT, short, 0x102, -2);
    IMAGE("01020304fffffffe", MPI_INT, int, 0x1020304, -2);
    IMAGE("7ffffffffffffffe80000000", MPI_LONG, long, INT32_MAX, -2, INT32_MIN);
    IMAGE("fffffffe00000001", MPI_UNSIGNED_LONG, unsigned long, 0xfffffffe, 1);
    IMAGE("0102030405060708", MPI_LONG_LONG, long long, 0x102030405060708);
    IMAGE("fffffffffffffffe", MPI_AINT, MPI_Aint, -2);
    IMAGE("3fc00000", MPI_FLOAT, float, 1.5F);
    IMAGE("c004000000000000", MPI_DOUBLE, double, -2.5);
    IMAGE("3f80000040000000", MPI_C_FLOAT_COMPLEX, float complex, 1 + 2 * I);
    IMAGE("3fff8000000000000002000000000000", MPI_LONG_DOUBLE, long double, 1.5L + 0x1p-63L);
    IMAGE("80000000000000000000000000000000", MPI_LONG_DOUBLE, long double, -0.0L);
    IMAGE("7fff0000000000000000000000000000", MPI_LONG_DOUBLE, long double, INFINITY);
    IMAGE("00008000000000000000000000000000", MPI_LONG_DOUBLE, long double, LDBL_MIN / 2);
    IMAGE("3fff0000000000000000000000000000c0000000000000000000000000000000", MPI_C_LONG_DOUBLE_COMPLEX,
          long double complex, 1 - 2 * I);
    IMAGE("ffffffff000000020000000300000004", MPI_LONG_INT, struct long_int, {-1, 2}, {3, 4});
}

/* Members that shrink, in a stream that is long enough to be converted in several steps. */
static void check_records(void)
{
    enum { COUNT = 1000, EXTERNAL_SIZE = 1 + 2 * 4 + 16 };
    static struct record {
        char letter;
        long numbers[2];
        double complex point;
    } sent[COUNT], received[COUNT];
    static unsigned char packed[COUNT][EXTERNAL_SIZE];
    MPI_Datatype type;
    MPI_Type_create_struct(3, (int[]){1, 2, 1},
                           (MPI_Aint[]){0, offsetof(struct record, numbers), offsetof(struct record, point)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_LONG, MPI_C_DOUBLE_COMPLEX}, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < COUNT; i++)
        sent[i] = (struct record){(char)('a' + i % 26), {-i, i}, i + 2 * I};
    MPI_Aint end = 0, position = 0;
    MPI_Pack_external("external32", sent, COUNT, type, packed, sizeof packed, &end);
    CHECK_EQUAL(end, sizeof packed);
    MPI_Unpack_external("external32", packed, end, &position, received, COUNT, type);
    for (int i = 0; i < COUNT; i++) {
        CHECK(packed[i][0] == 'a' + i % 26 && packed[i][7] * 256 + packed[i][8] == i &&
              packed[i][17] == 0x40);
        CHECK(received[i].letter == sent[i].letter && received[i].point == sent[i].point);
        CHECK(received[i].numbers[0] == -i && received[i].numbers[1] == i);
    }
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    check_images();
    check_records();
    MPI_Finalize();
    return 0;
}
