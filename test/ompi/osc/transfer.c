/* Every operation in every form, on each kind of window and epoch, with different layouts on all three sides.
 * Whole buffers are compared with a model, so a write into a gap shows. */
// run: -n 3
// run: -n 1
// run: -n 2 --mca btl_sm_direct false --mca pml_eager_limit 0
// run: -n 2 --mca btl self,tcp -x TERN_TEST_TRANSPORT=tcp
// run: -n 2 -x TERN_TEST_MEMORY=mixed
#include "test/ompi/osc/windows.h"

enum { MOST = 40000, ROOM = 3 * MOST + 2 };

/* Where the ints of a buffer lie. */
enum layout { BLOCK, STRIDED, BACKWARDS, IRREGULAR, LAYOUTS };

static int place_of(enum layout layout, int index, int count)
{
    return layout == BLOCK       ? index
           : layout == STRIDED   ? index / 4 * 9 + index % 4
           : layout == BACKWARDS ? 2 * (count - index)
                                 : 2 * index + index * index % 7 / 4;
}

struct side {
    enum layout layout;
    MPI_Datatype type;
    int count;
    int *host, *memory;
};

/* `elements` is below 4 or a multiple of it. The type is committed. */
static struct side side_of(enum layout layout, int elements)
{
    struct side side = {layout, MPI_INT, elements, NULL, NULL};
    if (layout == BLOCK)
        return side;
    side.count = 1;
    if (layout == STRIDED) {
        MPI_Type_vector((elements + 3) / 4, elements < 4 ? elements : 4, 9, MPI_INT, &side.type);
    } else {
        int *places = malloc(elements * sizeof *places);
        for (int i = 0; i < elements; i++)
            places[i] = place_of(layout, i, elements);
        MPI_Type_create_indexed_block(elements, 1, places, MPI_INT, &side.type);
        free(places);
    }
    MPI_Type_commit(&side.type);
    return side;
}

static int value_of(int owner, int role, int round, int index)
{
    return (index * 31 + round * 7 + role * 1009 + owner * 100003) & 0xffffff;
}

enum role { TARGET, ORIGIN, RESULT };

static void fill(struct side *side, enum role role, int round, int room)
{
    for (int i = 0; i < room; i++)
        side->host[i] = value_of(rank, role, round, i);
    mirror_write(side->memory, side->host, room * sizeof(int));
}

enum verb { PUT, GET, ACCUMULATE, REPLACE, GET_ACCUMULATE, GET_NO_OP, VERBS };

#define FORMS(Name, Rname, ...) \
    (form == 0   ? MPI_##Name(__VA_ARGS__) \
     : form == 1 ? MPI_##Name##_c(__VA_ARGS__) \
     : form == 2 ? MPI_##Rname(__VA_ARGS__, request) \
                 : MPI_##Rname##_c(__VA_ARGS__, request))

static int issue(enum verb verb, int form, const struct side *sides, MPI_Aint start, MPI_Win win,
                 MPI_Request *request)
{
    const struct side *target = &sides[TARGET], *origin = &sides[ORIGIN], *result = &sides[RESULT];
    if (verb == PUT)
        return FORMS(Put, Rput, origin->memory, origin->count, origin->type, right, start, target->count,
                     target->type, win);
    if (verb == GET)
        return FORMS(Get, Rget, result->memory, result->count, result->type, right, start, target->count,
                     target->type, win);
    if (verb == ACCUMULATE || verb == REPLACE)
        return FORMS(Accumulate, Raccumulate, origin->memory, origin->count, origin->type, right, start,
                     target->count, target->type, verb == REPLACE ? MPI_REPLACE : MPI_SUM, win);
    return FORMS(Get_accumulate, Rget_accumulate, origin->memory, origin->count, origin->type, result->memory,
                 result->count, result->type, right, start, target->count, target->type,
                 verb == GET_NO_OP ? MPI_NO_OP : MPI_SUM, win);
}

static void check_side(const struct side *sides, enum role role, enum verb verb, int elements, int round,
                       int room)
{
    static int expected[ROOM];
    for (int i = 0; i < room; i++)
        expected[i] = value_of(rank, role, round, i);
    for (int i = 0; i < elements; i++) {
        int *place = &expected[place_of(sides[role].layout, i, elements)];
        if (role == RESULT && (verb == GET || verb >= GET_ACCUMULATE))
            *place = value_of(right, TARGET, round, place_of(sides[TARGET].layout, i, elements));
        if (role == TARGET && verb != GET && verb != GET_NO_OP)
            *place = (verb == PUT || verb == REPLACE ? 0 : *place) +
                     value_of(left, ORIGIN, round, place_of(sides[ORIGIN].layout, i, elements));
    }
    mirror_read(sides[role].memory, sides[role].host, room * sizeof(int));
    if (memcmp(sides[role].host, expected, room * sizeof(int)) != 0)
        FAIL("round %d: verb %d of %d elements left side %d wrong", round, verb, elements, role);
}

static void try_once(const struct window *window, enum verb verb, int elements, bool plain)
{
    static int round, buffers[2][ROOM];
    unsigned choices = (unsigned)++round * 2654435761U >> 12;
    enum epoch epoch = choices % EPOCHS;
    int room = 3 * elements + 2, form = (int)(choices / EPOCHS % (epoch >= EXCLUSIVE ? 4 : 2));
    struct side sides[3];
    for (enum role role = TARGET; role <= RESULT; role++) {
        struct side *side = &sides[role];
        *side = side_of(plain ? BLOCK : (choices >> (4 + 2 * role)) % LAYOUTS, elements);
        side->host = role == TARGET ? (int *)window->host : buffers[role - 1];
        side->memory = role == TARGET ? (int *)window->memory : mirror_create(side->host, room * sizeof(int));
        fill(side, role, round, room);
    }
    MPI_Request request = MPI_REQUEST_NULL;
    epoch_begin(epoch, window->win);
    /* An empty access first opens the way, so that the real one may take the quick path. */
    MPI_Put(NULL, 0, MPI_INT, right, window->starts[right], 0, MPI_INT, window->access);
    CHECK_EQUAL(issue(verb, form, sides, window->starts[right], window->access, &request), MPI_SUCCESS);
    for (enum role role = TARGET; role <= RESULT; role++)
        if (sides[role].type != MPI_INT)
            MPI_Type_free(&sides[role].type);
    if (epoch >= EXCLUSIVE) {
        /* After local completion the result is there, and the origin may change. */
        CHECK_EQUAL(request != MPI_REQUEST_NULL, form >= 2);
        if (form >= 2)
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        else if (form == 1)
            MPI_Win_flush_local(right, window->access);
        else
            MPI_Win_flush_local_all(window->win);
        check_side(sides, RESULT, verb, elements, round, room);
        fill(&sides[ORIGIN], RESULT, round + 1, room);
    }
    epoch_end(epoch, window->win);
    check_side(sides, RESULT, verb, elements, round, room);
    check_side(sides, TARGET, verb, elements, round, room);
    for (enum role role = ORIGIN; role <= RESULT; role++)
        mirror_free(sides[role].memory, sides[role].host);
}

int main(void)
{
    static const int counts[] = {1, 3, 64, 1024, 1028, MOST};
    ring_begin(MPI_THREAD_SINGLE);
    for (enum kind kind = 0; kind < KINDS; kind++) {
        if (!kind_is_possible(kind))
            continue;
        struct window window = window_make(kind, ROOM * sizeof(int));
        for (size_t i = 0; i < OPAL_COUNT_OF(counts); i++)
            for (enum verb verb = 0; verb < VERBS; verb++) {
                try_once(&window, verb, counts[i], true);
                /* Over RDMA each block of a target is an operation, which takes an emulator a millisecond. */
                if (counts[i] < 1028 || !transport_is("verbs"))
                    try_once(&window, verb, counts[i], false);
            }
        window_free(&window);
    }
    return MPI_Finalize();
}
