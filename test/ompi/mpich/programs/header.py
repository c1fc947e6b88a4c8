"""Prints an mpi.h with MPICH's ABI, made from Tern's. test/labs/mpich.sh compares it with the real one."""
import re

from generate import HANDLES, MPI_H, THEIRS

text = MPI_H
for kind in HANDLES:
    text = text.replace(f"struct MPI_ABI_{kind} *MPI_{kind};", f"int MPI_{kind};")
for values in THEIRS.values():
    for name, value in values.items():
        text, found = re.subn(rf"(\bMPI_{name} = |#define MPI_{name} (?:\(\([^)]*\)|\()?)-?\w+",
                              rf"\1({value})", text)
        if not found:
            text = text.replace("#undef TERN", f"#define MPI_{name} {value}\n#undef TERN")
for old, new in {
    r"    int MPI_internal.*\n": "",
    r"    int MPI_SOURCE;": r"    int MPI_internal[2];\n\g<0>",
    r"(#define MPI_F_STATUS_SIZE) .*": r"\1 5",
    r"(#define MPI_F_(?:SOURCE|TAG|ERROR)) (.*)": r"\1 (2 + \2)",
    r"#define (MPI_UNWEIGHTED|MPI_WEIGHTS_EMPTY) .*": r"extern int *const \1;",
    r"#define (MPI_T_PVAR_ALL_HANDLES) .*": r"extern const MPI_T_pvar_handle \1;",
    r"(#define MPI_\w*DUP_FN) .*": r"\1 MPIR_Dup_fn",
    r"#undef TERN_DECLARE": r"""MPI_Copy_function MPIR_Dup_fn;
int MPI_Address(void *, MPI_Aint *);
int MPI_Errhandler_create(MPI_Comm_errhandler_function *, MPI_Errhandler *);
int MPI_Errhandler_get(MPI_Comm, MPI_Errhandler *);
int MPI_Errhandler_set(MPI_Comm, MPI_Errhandler);
int MPI_Type_extent(MPI_Datatype, MPI_Aint *);
int MPI_Type_hindexed(int, int *, MPI_Aint *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_hvector(int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *);
int MPI_Type_lb(MPI_Datatype, MPI_Aint *);
int MPI_Type_struct(int, int *, MPI_Aint *, MPI_Datatype *, MPI_Datatype *);
int MPI_Type_ub(MPI_Datatype, MPI_Aint *);
#define MPICH 1""",
}.items():
    text = re.sub(old, new, text)
print(text)
