/* The protocols of mca/btl/sm, with every load and store of shared memory as a step of its own. Ranks 0 and 1
 * have rings to each other and a baton. Ranks 1 and 2 also write to rank 0's inbox, if INBOX is defined. Every packet
 * must arrive once and in order, and nobody may be stuck. Each BREAK_ macro removes one precaution. */
#define SLOTS 2
#define LAPS 3 /* a lap number is narrow, and wraps */
#define PACKETS 7 /* enough to go through all laps */
#define LAP(position) (((position) / SLOTS + 1) % LAPS)

typedef slot { byte mark; byte number; byte payload }
typedef ring { slot slots[SLOTS]; byte consumed }

#ifndef INBOX

ring rings[2]; /* by receiver */
slot baton;

active [2] proctype rank()
{
    byte peer = 1 - _pid, sent, received, written, read, returned;
    bool holds_baton = _pid == 1, in_ring, in_baton;
    do
    :: sent < PACKETS && holds_baton ->
        holds_baton = false;
        baton.payload = sent;
        atomic { baton.mark = 1 + _pid; baton.number = written; sent++ }
    :: sent < PACKETS && !holds_baton && written - returned < SLOTS ->
        rings[peer].slots[written % SLOTS].payload = sent;
        atomic { rings[peer].slots[written % SLOTS].mark = LAP(written); written++; sent++ }
    :: atomic { written - returned == SLOTS && rings[peer].consumed != returned -> returned = rings[peer].consumed }
#define RING_READY (rings[_pid].slots[read % SLOTS].mark == LAP(read))
#define BATON_READY (!holds_baton && baton.mark == 1 + peer && baton.number == read)
    :: RING_READY || BATON_READY || received < PACKETS && sent < PACKETS ->
#ifdef BREAK_ORDER
        in_baton = BATON_READY;
        in_ring = RING_READY;
#else
        in_ring = RING_READY;
        in_baton = BATON_READY;
#endif
        if
        :: in_baton -> atomic { assert(baton.payload == received); received++; holds_baton = true }
        :: !in_baton && in_ring ->
            atomic { assert(rings[_pid].slots[read % SLOTS].payload == received); received++; read++ }
            rings[_pid].slots[(read - 1) % SLOTS].mark = LAP(read - 1);
            rings[_pid].consumed = read
        :: else
        fi;
        atomic { in_ring = false; in_baton = false }
    :: sent == PACKETS && received == PACKETS -> break
    od
}

#else

ring inbox;
byte reserved;

active [2] proctype sender()
{
    byte sent, start;
    do
    :: sent < PACKETS / 2 + 1 ->
        start = reserved;
        start < inbox.consumed + SLOTS;
#ifdef BREAK_RESERVE
        reserved = start + 1;
#else
        if
        :: atomic { reserved == start -> reserved = start + 1 }
        :: reserved != start -> goto again
        fi;
#endif
        inbox.slots[start % SLOTS].payload = sent;
        atomic { inbox.slots[start % SLOTS].mark = LAP(start); inbox.slots[start % SLOTS].number = _pid; sent++ }
again:  start = 0
    :: else -> break
    od
}

active proctype receiver()
{
    byte read, received[2], from;
    do
    :: atomic { inbox.slots[read % SLOTS].mark == LAP(read) -> from = inbox.slots[read % SLOTS].number }
        atomic { assert(inbox.slots[read % SLOTS].payload == received[from]); received[from]++; read++ }
        inbox.slots[(read - 1) % SLOTS].mark = LAP(read - 1);
        inbox.consumed = read
    :: read == 2 * (PACKETS / 2 + 1) -> break
    od
}

#endif
