/* Pairing the rails of two processes. */
#include "mca/btl/verbs/port.h"

static bool share_subnet(const struct verbs_port *a, const struct verbs_port *b)
{
    unsigned bits = OPAL_MIN(OPAL_MIN(a->subnet_bits, b->subnet_bits), 8 * sizeof a->gid), whole = bits / 8;
    return memcmp(a->gid, b->gid, whole) == 0 &&
           (bits % 8 == 0 || (a->gid[whole] ^ b->gid[whole]) >> (8 - bits % 8) == 0);
}

verbs_pairs verbs_pairs_plausible(const struct verbs_card *own, const struct verbs_card *remote)
{
    verbs_pairs direct = 0, routed = 0;
    for (unsigned i = 0; i < own->count; i++)
        for (unsigned j = 0; j < remote->count; j++) {
            const struct verbs_port *a = &own->ports[i], *b = &remote->ports[j];
            if (a->network == b->network && share_subnet(a, b))
                direct |= verbs_pair(i, j);
            else if (a->network == b->network && a->network >= VERBS_ROCE_IPV6)
                routed |= verbs_pair(i, j);
        }
    return direct ? direct : routed;
}

static verbs_pairs pairs_sharing_a_rail(unsigned own, unsigned remote)
{
    return UINT64_C(0xff) * verbs_pair(own, 0) | UINT64_C(0x0101010101010101) * verbs_pair(0, remote);
}

/* Like indexes come first, because clusters give each rail its own switches. */
verbs_pairs verbs_pairs_disjoint(verbs_pairs pairs)
{
    verbs_pairs chosen = 0;
    for (unsigned gap = 0; gap < BTL_MAX_RAILS; gap++)
        for (unsigned low = 0, high = gap; high < BTL_MAX_RAILS; low++, high++) {
            if (pairs & verbs_pair(low, high) && !(chosen & pairs_sharing_a_rail(low, high)))
                chosen |= verbs_pair(low, high);
            if (pairs & verbs_pair(high, low) && !(chosen & pairs_sharing_a_rail(high, low)))
                chosen |= verbs_pair(high, low);
        }
    return chosen;
}

verbs_pairs verbs_pairs_primary(verbs_pairs pairs, const struct verbs_card *own,
                                const struct verbs_card *remote, unsigned own_rank, unsigned remote_rank)
{
    verbs_pairs by_distance[3] = {0};
    for (unsigned i = 0; i < own->count; i++)
        for (unsigned j = 0; j < remote->count; j++)
            by_distance[!!own->ports[i].far + !!remote->ports[j].far] |= pairs & verbs_pair(i, j);
    verbs_pairs nearest = by_distance[0] ?: by_distance[1] ?: by_distance[2];
    /* Both count along the rails of the lower rank, so that they share a queue pair, and so that successive
     * peers take successive rails even where the cables cross. */
    bool along_own = own_rank < remote_rank;
    unsigned turn = (own_rank + remote_rank) % (unsigned)__builtin_popcountll(nearest);
    for (unsigned i = 0; i < BTL_MAX_RAILS; i++)
        for (unsigned j = 0; j < BTL_MAX_RAILS; j++) {
            verbs_pairs pair = along_own ? verbs_pair(i, j) : verbs_pair(j, i);
            if (nearest & pair && turn-- == 0)
                return pair;
        }
    return 0;
}
