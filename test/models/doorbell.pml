/* Sleeping and waking, as in opal/progress.c, for two senders and two waiting threads. No sleep has a time limit
 * here, so a lost wake-up leaves a waiter stuck.
 *
 * A sender does not fence, so its packet may sit in a store buffer while it reads the doorbell. The library assumes
 * that such a store drains during the system call between arming and the last poll, and falls back on the time limit
 * if not. BREAK_DRAIN drops that assumption, and BREAK_COUNT has a ring clear the bit without counting. */
#define PACKETS 2

byte doorbell;
byte buffered[2], visible[2];
bool unfenced[2]; /* the sender has read the doorbell, and its store is still buffered */
bool asleep[2];

inline drain(sender)
{
    atomic { visible[sender] = visible[sender] + buffered[sender]; buffered[sender] = 0; unfenced[sender] = false }
}

proctype store_buffer(byte sender)
{
end: do
    :: atomic { buffered[sender] -> drain(sender) }
    od
}

proctype send(byte sender)
{
    byte sent, armed;
    do
    :: sent < PACKETS ->
        atomic { buffered[sender]++; sent++ }
        if
        :: atomic { !(doorbell & 1) -> unfenced[sender] = buffered[sender] > 0 }
        :: atomic { doorbell & 1 -> unfenced[sender] = buffered[sender] > 0 }
            armed = doorbell | 1;
            drain(sender); /* a compare-and-swap is a fence */
            if
            :: atomic {
                    doorbell == armed ->
#ifdef BREAK_COUNT
                    doorbell = armed - 1
#else
                    doorbell = armed + 1
#endif
                }
                atomic { asleep[0] = false; asleep[1] = false }
            :: doorbell != armed
            fi;
            armed = 0
        fi
    :: else -> break
    od
}

/* Waiter i wants the packets of sender i. */
proctype wait(byte waiter)
{
    byte taken, armed, now;
    do
    :: atomic { visible[waiter] > taken -> taken++; armed = 0 }
    :: taken < PACKETS && visible[waiter] == taken ->
        atomic { doorbell = doorbell | 1; now = doorbell }
        if
        :: now != armed ->
            armed = now;
#ifndef BREAK_DRAIN
            !unfenced[waiter]
#endif
        :: else ->
            asleep[waiter] = doorbell == armed;
            !asleep[waiter]
        fi;
        now = 0
    :: taken == PACKETS -> break
    od
}

init
{
    atomic { run store_buffer(0); run store_buffer(1); run send(0); run send(1); run wait(0); run wait(1) }
}
