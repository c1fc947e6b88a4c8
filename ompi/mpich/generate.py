"""Writes the library with MPICH's ABI from mpi.h and values.txt: generate.py h|c >FILE

A parameter's type and name say how it is translated. The tables below hold the rest."""
import collections
import pathlib
import re
import sys

FOLDER = pathlib.Path(__file__).parent
MPI_H = (FOLDER.parent / "include/mpi.h").read_text()

# The family of special values that an int parameter has, by its name or by "Call.name".
FAMILIES = {
    "rank": "dest source root target_rank rank rank_source rank_dest ranks1 ranks2 "
            "sources destinations edges neighbors",
    "tag": "tag sendtag recvtag",
    "code": "error errorclass errorcode",
    "keyval": "keyval comm_keyval type_keyval win_keyval",
    "level": "required provided", "order": "order", "distribution": "array_of_distribs",
    "combiner": "combiner", "typeclass": "typeclass", "comparison": "result", "topology": "status",
    "split": "split_type", "lock": "lock_type", "assertion": "assert", "amode": "amode", "whence": "whence",
    "safety": "cb_safety", "ordering": "ordering", "verbosity": "verbosity", "bind": "bind", "scope": "scope",
    "pvar_class": "var_class", "displacement": "File_set_view.disp",
    "address": "buf buffer sendbuf recvbuf inbuf inoutbuf outbuf origin_addr result_addr",
    None: "Abort.errorcode",  # an exit status
}
FAMILY_OF = {name: family for family, names in FAMILIES.items() for name in names.split()}

# What a pointer leads to is only written, except for these.
READ_AND_WRITTEN = re.compile(r"""
    .*(_free|_free_keyval|_commit|_disconnect|_close|_finalize)\..* | Status_set_.*\.status |
    (Wait|Test|Cancel|Start)\.request | (Mrecv|Imrecv)\.message | .*\.array_of_requests""", re.X)

# The number of elements of each array that is translated, by "Call.name". The first match counts.
LENGTHS = {
    r".*some\.array_of_(requests|statuses)": "incount",
    r".*\.array_of_(requests|statuses)": "count",
    r".*eighbor_alltoallw.*\.sendtypes": "mpich_shape(comm).destinations",
    r".*eighbor_alltoallw.*\.recvtypes": "mpich_shape(comm).sources",
    r".*\.sendtypes": "mpich_address_in(sendbuf) == MPI_IN_PLACE ? 0 : mpich_shape(comm).peers",
    r".*\.recvtypes": "mpich_shape(comm).peers",
    r".*\.array_of_info": "mpich_shape(comm).rank == root ? count : 0",
    r".*\.array_of_distribs": "ndims",
    r".*\.ranks[12]|Dist_graph_create\.sources": "n",
    r"Dist_graph_create\.destinations": "mpich_sum(degrees, n)",
    r"Dist_graph_create_adjacent\.sources": "indegree",
    r"Dist_graph_create_adjacent\.destinations": "outdegree",
    r"Dist_graph_neighbors\.sources": "maxindegree",
    r"Dist_graph_neighbors\.destinations": "maxoutdegree",
    r"Graph_(create|map)\.edges": "indx && nnodes > 0 ? indx[nnodes - 1] : 0",
    r"Graph_get\.edges": "maxedges",
    r"Graph_neighbors\.neighbors": "maxneighbors",
    r"Type_get_contents\.array_of_datatypes": "max_datatypes",
    r"T_event_get_info\.array_of_datatypes": "num_elements ? *num_elements : 0",
}

# What follows the success of a call whose results have meanings that their types do not show.
AFTERWARDS = {
    r"(Comm_get_attr|Win_get_attr|Attr_get)": "mpich_attribute_out({1}, attribute_val, *flag)",
    r"Type_get_contents": "mpich_contents_out(datatype, array_of_integers)",
    r"Buffer_detach|.*_detach_buffer": "mpich_address_out(buffer_addr)",
}

BY_HAND = re.compile(r"""
    .*create_keyval | Keyval_create | Grequest_start | Register_datarep | Type_create_struct |
    Open_port | Lookup_name | Pcontrol | Abi_get_version | Status_(c2f|f2c) |
    File_(c2f|f2c|toint|fromint)""", re.X)

# MPICH keeps the names that MPI 3.0 removed.
OLD_NAMES = {"Get_address": "Address", "Comm_create_errhandler": "Errhandler_create",
             "Comm_get_errhandler": "Errhandler_get", "Comm_set_errhandler": "Errhandler_set",
             "Type_create_hindexed": "Type_hindexed", "Type_create_hvector": "Type_hvector"}

# These have their conversions inlined. The others are built for size, which is also quicker.
HOT = re.compile(r"I?s?[sS]end|I?[rR]ecv|Sendrecv|(Wait|Test|Start)(all)?|Allreduce|Put|Get|Win_flush")

Call = collections.namedtuple("Call", "result name parameters")
Parameter = collections.namedtuple("Parameter", "text const type pointers name array")


def read_values():
    """MPICH's values, as {family: {name: value}}."""
    text = re.sub(r"#.*", "", (FOLDER / "values.txt").read_text())
    return {family: {name: (int(value, 0) + 2**31) % 2**32 - 2**31
                     for name, value in re.findall(r"(\w+)=(\S+)", pairs)}
            for family, pairs in re.findall(r"^(\w+):(.*(?:\n .*)*)", text, re.M)}


def parse_parameter(text):
    match = re.fullmatch(r"(const )?(\w+) (\**) ?(\w+)(\[.*)?", text)
    return Parameter(text, *match.groups()) if match else Parameter(text, *[""] * 5)


THEIRS = read_values()
OURS = {name: int(value, 0) for name, value in
        re.findall(r"\bMPI_(\w+) (?:= |\(\(MPI_\w+\)|\()?(-?\d\w*)", MPI_H)}
HANDLES = [family for family in THEIRS if family[0].isupper()]
BITS = ("assertion", "amode")
CALLS = [Call(result, name, [parse_parameter(each) for each in " ".join(parameters.split()).split(", ")])
         for result, name, parameters in
         re.findall(r"^TERN_DECLARE\((\w+),\s+(\w+),\s+\((.*?)\)\);", MPI_H, re.M | re.S)]
CORE_NAMES = ["PMPI_" + call.name for call in CALLS] + ["PMPIX_Query_cuda_support"]


def look_up(table, key):
    return next((value for pattern, value in table.items() if re.fullmatch(pattern, key)), None)


def permutation(family):
    """{theirs: ours}. A value that only we give a meaning becomes one that only they do, so that no
    invalid argument turns valid, and every int survives the way there and back."""
    pairs = {value: OURS[name] for name, value in THEIRS[family].items()}
    theirs, ours = set(pairs), set(pairs.values())
    pairs.update(zip(sorted(ours - theirs), sorted(theirs - ours)))
    return pairs


def conversions():
    """Yields the prototype and the body of each conversion of values."""
    def switch(pairs, otherwise):
        cases = "".join(f"case {old}: return {new};\n" for old, new in pairs)
        return f"switch (value) {{\n{cases}default: return {otherwise};\n}}"

    for family, values in THEIRS.items():
        if family in HANDLES:
            pairs = [(value, "MPI_" + name) for name, value in values.items()]
            body = switch(pairs, "NULL")
            if family == "Comm":
                body = f"if (OPAL_LIKELY(value == {values['COMM_WORLD']})) return MPI_COMM_WORLD;\n{body}"
            if len(pairs) > 8:  # the low byte tells nearly all of them apart
                slots = {value & 0xff: (value, OURS[name]) for name, value in reversed(values.items())}
                table = "".join(f"[{slot}] = {{{old}, {new}}}," for slot, (old, new) in slots.items())
                rest = [pair for pair in pairs if slots[pair[0] & 0xff][0] != pair[0]]
                body = (f"static const int slots[256][2] = {{{table}}};\n"
                        "if (OPAL_LIKELY(slots[value & 0xff][0] == value))\n"
                        f"return (void *)(intptr_t)slots[value & 0xff][1];\n{switch(rest, 'NULL')}")
            yield (f"MPI_{family} mpich_{family}_in(int value)",
                   f"if (mpich_is_object(value)) return mpich_object_in(value);\n{body}")
        elif family != "named":
            pairs = permutation(family).items()
            for way, each in ("in", pairs), ("out", [pair[::-1] for pair in pairs]):
                moved = "".join(f" | (value & {old} ? {new} : 0)" for old, new in each)
                usual = "if (OPAL_LIKELY(value >= 0)) return value;\n" if max(each)[0] < 0 else ""
                yield (f"int mpich_{family}_{way}(int value)",
                       f"return (value & ~{sum(values.values())}){moved};" if family in BITS
                       else usual + switch(each, "value"))


class Wrapper:
    """The pieces of one entry point."""

    def __init__(self, call):
        self.name = re.sub(r"_c$", "", call.name)
        self.parameters, self.before, self.arguments, self.after = [], [], [], []
        for parameter in call.parameters:
            self.add(parameter)

    def add(self, p):
        key = f"{self.name}.{p.name}"
        kind = p.type[len("MPI_"):]
        family = kind if kind in HANDLES + ["File", "Status"] else FAMILY_OF.get(key, FAMILY_OF.get(p.name))
        their_type = "int" if kind in HANDLES else "struct mpich_status" if kind == "Status" else p.type
        self.parameters.append(p.text.replace(p.type, their_type, 1))
        if not family:
            argument = p.name
        elif family == "address" or not (p.pointers or p.array):
            argument = f"mpich_{family}_in({p.name})"
        else:
            reads = p.const or READ_AND_WRITTEN.fullmatch(key)
            length = look_up(LENGTHS, key)
            assert length or not (p.array or p.name.startswith("array")), f"{key} is not in LENGTHS"
            argument = self.add_array(p, family, reads, length) if length else self.add_one(p, family, reads)
        self.arguments.append(argument)

    @staticmethod
    def element(p, family, reads, theirs, ours):
        """The value that the core starts with, and the statement that passes on what it has changed."""
        if family == "Status":
            return (f"mpich_status_in(&{theirs})" if reads else "MPICH_UNSET_STATUS",
                    f"mpich_status_out(&{ours}, &{theirs});")
        is_handle = family[0].isupper()
        unset = "NULL" if is_handle else "MPICH_UNSET"
        start = f"mpich_{family}_in({theirs})" if reads else unset
        if is_handle and reads:  # a call either keeps such a handle or frees it
            null = "MPI_FILE_NULL" if family == "File" else f"MPI_{family.upper()}_NULL"
            their_null = THEIRS.get(family, THEIRS["named"])[null[len("MPI_"):]]
            return start, f"if ({ours} == {null}) {theirs} = {their_null};"
        out = "handle" if family in HANDLES else family
        return start, f"if ({ours} != {unset}) {theirs} = mpich_{out}_out({ours});"

    @staticmethod
    def is_given(p, family):
        return f"mpich_is_status({p.name})" if family == "Status" else p.name

    def add_one(self, p, family, reads):
        ours, given = f"our_{p.name}", self.is_given(p, family)
        start, finish = self.element(p, family, reads, f"*{p.name}", ours)
        holder = "int" if family[0].islower() else p.type
        self.before.append(f"{holder} {ours}; if ({given}) {ours} = {start};")
        if not p.const:
            self.after.append(f"if ({given}) {{ {finish} }}")
        return f"{given} ? ({p.type} *)&{ours} : NULL"

    def add_array(self, p, family, reads, length):
        ours, room, given = f"our_{p.name}", f"room_{p.name}", self.is_given(p, family)
        start, finish = self.element(p, family, reads, f"{p.name}[i]", f"{ours}[i]")
        loop = f"for (MPI_Count i = 0; i < length_{p.name}; i++)"
        self.before += [f"MPI_Count length_{p.name} = {given} ? {length} : 0; struct mpich_room {room};",
                        f"{p.type} *{ours} = mpich_room_take(&{room}, length_{p.name}, sizeof *{ours});",
                        f"{loop} {ours}[i] = {start};"]
        self.after += [] if p.const else [f"{loop} {{ {finish} }}"]
        self.after.append(f"mpich_room_give(&{room}, {ours});")
        return f"{given} ? {ours} : NULL"


def entry_point(call, name):
    if re.search("_(c2f|f2c|toint|fromint)$", call.name):
        return f"MPICH_API({call.name}, int handle) {{ return handle; }}"
    wrapper = Wrapper(call)
    arguments = ", ".join(wrapper.arguments)
    if afterwards := look_up(AFTERWARDS, wrapper.name):
        wrapper.after.append(f"if (!outcome) {afterwards.format(*(p.name for p in call.parameters))};")
    # The only callbacks left are those that the core calls through ompi_foreign, and MPI_T's.
    assert "_function" not in str(call) or re.search("errhandler|^Op_create|^T_", call.name), call.name
    return "\n".join([
        f"MPICH_DEFINE({'flatten' if HOT.fullmatch(call.name) else 'cold'}, {call.result}, MPI_, {name}, "
        + ", ".join(wrapper.parameters) + ") {", *wrapper.before,
        f"{call.result} outcome = mpich_core.{call.name}({arguments});", *wrapper.after,
        "return mpich_code_out(outcome);" if call.result == "int" else "return outcome;", "}"])


def header():
    yield "#pragma once"
    yield "enum {" + ", ".join(f"MPICH_{name} = {value}" for name, value in THEIRS["named"].items()) + "};"
    yield "struct mpich_core {"
    yield from (f"__typeof__({name}) *{name.partition('_')[2]};" for name in CORE_NAMES)
    yield "};"
    yield from (f"OPAL_INTERNAL {prototype};" for prototype, _ in conversions())


def source():
    yield '#include "ompi/mpich/mpich.h"'
    yield "const char mpich_core_names[] ="
    yield from (f'"{name}\\0"' for name in CORE_NAMES)
    yield ";\nconst int mpich_predefined[] = {"
    yield from (f"[{OURS[name]}] = {value}," for kind in HANDLES for name, value in THEIRS[kind].items())
    yield "};"
    yield from (f"{prototype} {{\n{body}\n}}" for prototype, body in conversions())
    for call in CALLS:
        if not BY_HAND.fullmatch(re.sub(r"_c$", "", call.name)):
            yield entry_point(call, call.name)
        if call.name in OLD_NAMES:
            yield entry_point(call, OLD_NAMES[call.name])


if __name__ == "__main__":
    print("/* Written by ompi/mpich/generate.py. */", *{"h": header, "c": source}[sys.argv[1]](), sep="\n")
