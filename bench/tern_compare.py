#!/usr/bin/env python3
"""Builds tern_bench with Tern and with other MPIs, runs them in turn, and prints the ratios.

The rows and their targets are in targets.csv. Times are compared only between rounds that saw the
same distance between the two cores.
"""
import argparse
import bisect
import csv
import dataclasses
import fnmatch
import hashlib
import html
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections import defaultdict, namedtuple
from pathlib import Path
from statistics import geometric_mean, median

HERE = Path(__file__).resolve().parent
SOURCES = HERE if (HERE / "targets.csv").exists() else HERE / "@benchdir@"

FLOOR_MARGIN_US = 0.04  # a single crossing this close to the bare cache line's cannot be improved
SAME_DISTANCE = 1.5  # cache-line times within this factor are one distance
OTHER_DISTANCE = 1.8  # distances are at least this factor apart
LAUNCH_TIMEOUT_S = 120

Row = namedtuple("Row", "name workload ranks target one_crossing")
Sample = namedtuple("Sample", "row mpi time before after")  # before and after are None without a distance


class Failure(Exception):
    """An error to show to the user."""


@dataclasses.dataclass
class Mpi:
    name: str
    family: str
    compiler: list  # goes before the sources
    libraries: list  # goes after them
    launcher: list
    bound: list  # launcher options for one rank per core
    unbound: list
    environment: dict
    program: Path = None


def execute(command, environment=None, cpus=None, timeout=LAUNCH_TIMEOUT_S):
    """Returns the command's output."""
    command = [str(word) for word in command]
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus or allowed)
    try:
        process = subprocess.Popen(command, env={**os.environ, **(environment or {})}, text=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    finally:
        os.sched_setaffinity(0, allowed)
    try:
        output, errors = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired as error:
        process.terminate()  # not kill: a launcher must end its ranks
        raise Failure(f"{' '.join(command)} took more than {timeout} s") from error
    if process.returncode:
        raise Failure(f"{' '.join(command)} ended with status {process.returncode}\n{errors.strip()}")
    return output


# ---- Finding and building


def identify(mpicc, mpirun):
    version = execute([mpirun, "--version"], {"I_MPI_ROOT": str(mpirun.parent.parent)})
    for family, mark in ("tern", "Tern"), ("openmpi", "Open ?(MPI|RTE)"), ("intel", "Intel.R. MPI"):
        if re.search(mark, version):
            return family
    if "HYDRA" not in version:
        raise Failure(f"{mpirun} is not the launcher of Tern, Open MPI, MPICH, MVAPICH or Intel MPI")
    about = mpicc.with_name("mpichversion")
    return "mvapich" if about.exists() and "MVAPICH" in execute([about]) else "mpich"


def locate(text):
    """Turns [NAME=]PREFIX or [NAME=]MPICC,MPIRUN into (name, family, mpicc, mpirun)."""
    name, place = re.fullmatch(r"(?:([\w.+-]+)=)?(.*)", text, re.S).groups()
    pair = place.split(",", 1) if "," in place else [f"{place}/bin/mpicc", f"{place}/bin/mpiexec"]
    mpicc, mpirun = (Path(shutil.which(path) or path).absolute() for path in pair)
    if not mpirun.is_file():
        raise Failure(f"no MPI at '{place}': {mpirun} does not exist")
    family = identify(mpicc, mpirun)
    return name or family, family, mpicc, mpirun


def discover():
    """The MPIs on PATH, under Debian's names too, and the one that I_MPI_ROOT names."""
    found = {}
    for folder in os.get_exec_path():
        for suffix in "", ".openmpi", ".mpich":
            mpicc, mpirun = Path(folder, "mpicc" + suffix), Path(folder, "mpiexec" + suffix)
            if mpicc.exists() and mpirun.exists():
                found.setdefault(mpirun.resolve(), f"{mpicc},{mpirun}")
    intel = os.environ.get("I_MPI_ROOT")
    if intel:
        found.setdefault(Path(intel, "bin/mpiexec").resolve(), intel)
    return list(found.values())


def intel_compiler(prefix, located):
    """Intel's run-time package has no headers, but it has MPICH's ABI."""
    roots = [prefix] + [mpicc.parent.parent for _, family, mpicc, _ in located if family == "mpich"]
    for root in roots:
        for header in [*root.glob("include/mpi.h"), *root.glob("include/*/mpich/mpi.h")]:
            return ["cc", f"-I{header.parent}"]
    raise Failure(f"Intel MPI at {prefix} has no mpi.h; name an MPICH too, whose headers fit")


def recipes(name, family, mpicc, mpirun, located):
    """Yields each way of running one installation."""
    prefix = mpirun.parent.parent
    rpath = [f"-Wl,-rpath,{prefix}/lib"]
    bound, unbound = ["--bind-to", "core", "--map-by", "core"], ["--bind-to", "none"]
    if family == "tern":
        yield Mpi(name, family, [mpicc], [], [mpirun], bound, unbound, {})
    elif family == "openmpi":
        # Two slots tell it when ranks outnumber cores, so that it yields.
        launcher = [mpirun, "--allow-run-as-root", "--oversubscribe", "--host", "localhost:2", "--mca", "pml"]
        layers = {name: [os.environ.get("OMPI_MCA_pml", "ob1")]}
        about = mpirun.with_name("ompi_info")
        if about.exists() and "pml: ucx" in execute([about]):
            layers[name + "-ucx"] = "ucx --mca pml_ucx_tls any --mca pml_ucx_devices any".split()
        for label, layer in layers.items():
            yield Mpi(label, family, [mpicc], rpath, launcher + layer, bound, unbound, {"OMPI_CC": "cc"})
    elif family == "intel":
        environment = {"I_MPI_ROOT": str(prefix), "FI_PROVIDER_PATH": f"{prefix}/lib", "I_MPI_FABRICS": "shm"}
        yield Mpi(name, family, intel_compiler(prefix, located), [f"-L{prefix}/lib", "-lmpi", *rpath],
                  [mpirun], "-genv I_MPI_PIN_DOMAIN core -genv I_MPI_PIN_ORDER compact".split(),
                  "-genv I_MPI_PIN off".split(), environment)
    else:
        yield Mpi(name, family, [mpicc], rpath, [mpirun], ["-bind-to", "core"], ["-bind-to", "none"],
                  {"MPICH_CC": "cc"})


def find_mpis(places, only):
    """Tern comes first: the one that was named, or else the one installed beside this program."""
    located = [locate(place) for place in places or discover()]
    if all(family != "tern" for _, family, _, _ in located) and (HERE / "tern_info").exists():
        located.append(locate(f"{HERE}/mpicc,{HERE}/mpiexec"))
    mpis = [mpi for entry in located for mpi in recipes(*entry, located)]
    if not mpis:
        raise Failure("found no MPI; name one by its prefix")
    mpis.sort(key=lambda mpi: mpi.family != "tern")
    seen = defaultdict(int)
    for mpi in mpis:
        seen[mpi.name] += 1
        mpi.name += f"#{seen[mpi.name]}" if seen[mpi.name] > 1 else ""
    return select("MPI", mpis, only)


def select(kind, items, patterns):
    """Keeps the items whose names match one of the comma-separated shell patterns."""
    names, chosen = [item.name for item in items], set()
    for pattern in patterns.split(","):
        matches = fnmatch.filter(names, pattern)
        if not matches:
            raise Failure(f"no {kind} matches '{pattern}'; there are: {', '.join(names)}")
        chosen.update(matches)
    return [item for item in items if item.name in chosen]


def build(mpi, cache):
    command = [*mpi.compiler, "-O2", *sorted(SOURCES.glob("*.c")), *mpi.libraries]
    # Tern's ABI is fixed, so reinstalling it needs no new build; another MPI's upgrade does.
    installed = None if mpi.family == "tern" else mpi.launcher[0].stat().st_mtime
    digest = hashlib.sha256(repr((command, installed)).encode())
    for source in sorted(SOURCES.glob("*.[ch]")):
        digest.update(source.read_bytes())
    mpi.program = cache / f"tern_bench-{mpi.family}-{digest.hexdigest()[:16]}"
    if not mpi.program.exists():
        cache.mkdir(parents=True, exist_ok=True)
        partial = mpi.program.with_suffix(f".{os.getpid()}")
        execute([*command, "-o", partial], mpi.environment)
        partial.rename(mpi.program)


# ---- Running


def read_rows(patterns, extra):
    with open(SOURCES / "targets.csv", encoding="utf-8") as file:
        rows = [Row(line["row"], line["workload"], int(line["ranks"]), float(line["target"]),
                    line["one_crossing"] == "yes") for line in csv.DictReader(file)]
    rows = select("row", rows, patterns or "*") if patterns or not extra else []
    return rows + [Row(workload, workload, 2, None, False) for workload in dict.fromkeys(extra)]


def two_cores():
    """One CPU of each of the first two cores that this process may use."""
    cores = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores.setdefault(siblings.read_text(encoding="ascii"), cpu)
    return set(list(cores.values())[:2])


def launch(mpi, rows, options):
    """Runs rows that have the same number of ranks as one job, and returns their samples."""
    ranks, starting = rows[0].ranks, rows[0].workload == "launch"
    crowded = ranks > 2
    command = [*mpi.launcher, *(mpi.unbound if crowded else mpi.bound), "-n", ranks, mpi.program, "--csv",
               "-r", options.repeats, "-t", options.round_time, *["-c"] * options.validate,
               *(row.workload for row in rows)]
    start = time.perf_counter()
    output = execute(command, mpi.environment, two_cores() if crowded else None)
    elapsed_us = (time.perf_counter() - start) * 1e6
    lines = list(csv.DictReader(line for line in output.splitlines() if re.fullmatch(r"\w+,[\w,.]+", line)))
    repeats = 1 if starting else options.repeats
    if len(lines) != repeats * len(rows) or any(line["ranks"] != str(ranks) for line in lines):
        raise Failure(f"expected {repeats} rounds of one size for each workload, on {ranks} ranks:\n{output}")
    if starting:
        return [Sample(rows[0], mpi.name, elapsed_us, None, None)]
    if not crowded and not lines[0]["line_before_us"] and len(two_cores()) == 2:
        raise Failure("the launcher did not bind the ranks to different cores")
    return [Sample(rows[i // repeats], mpi.name, float(line["time_us"]),
                   *(float(line[key]) if line[key] and not crowded else None
                     for key in ("line_before_us", "line_after_us")))
            for i, line in enumerate(lines)]


def measure(mpis, rows, options):
    """Returns the samples, and whether every launch worked. One that fails is not tried again."""
    jobs = defaultdict(list)
    for row in rows:
        jobs[row.ranks, row.workload == "launch"].append(row)
    samples, failed = [], set()
    for turn in range(options.rounds):
        if sys.stderr.isatty():
            print(f"round {turn + 1} of {options.rounds}", end="\r", file=sys.stderr)
        first = turn % len(mpis)
        for job, job_rows in jobs.items():
            if job_rows[0].ranks > 2 and turn % 3:  # these take seconds, and have no distances to fill
                continue
            for mpi in mpis[first:] + mpis[:first]:
                try:
                    samples += [] if (mpi.name, job) in failed else launch(mpi, job_rows, options)
                except Failure as failure:
                    print(f"tern_compare: {mpi.name}: {failure}", file=sys.stderr)
                    failed.add((mpi.name, job))
    return samples, not failed


# ---- Reporting


def alike(a, b, factor=SAME_DISTANCE):
    return max(a, b) <= factor * min(a, b)


def find_distances(times):
    """Returns the cache-line times around which the measurements gather, in ascending order."""
    remaining, centres = sorted(times), []
    while remaining:
        spans = [(i, bisect.bisect_right(remaining, low * SAME_DISTANCE)) for i, low in enumerate(remaining)]
        start, end = max(spans, key=lambda span: span[1] - span[0])
        if centres and end - start < max(3, len(times) / 50):
            break
        centre = median(remaining[start:end])
        centres.append(centre)
        remaining = [value for value in remaining if not alike(value, centre, OTHER_DISTANCE)]
    return sorted(centres)


def classify(samples):
    """Returns {label: cache-line time}, and {(row, label): {mpi: samples}} without the doubtful rounds."""
    steady = [sample for sample in samples if sample.before and alike(sample.before, sample.after)]
    centres = find_distances([(sample.before + sample.after) / 2 for sample in steady])
    middle = [f"mid{i}" for i in range(1, len(centres) - 1)]
    labels = ["near", *middle, "far"] if len(centres) > 1 else ["only"]
    distances = dict(zip(labels, centres))
    groups = defaultdict(lambda: defaultdict(list))
    for sample in samples:
        if not sample.before:
            groups[sample.row, "-"][sample.mpi].append(sample)
    for sample in steady:
        for label, centre in distances.items():
            if alike(sample.before, centre) and alike(sample.after, centre):
                groups[sample.row, label][sample.mpi].append(sample)
                break
    return distances, groups


def figure(value):
    return "-" if value is None else f"{value:.{0 if value >= 100 else 1 if value >= 10 else 3}f}"


def judge(row, times, line, tern, peers):
    """Returns the best peer, the ratio, the target and the verdict."""
    target = f"{row.target:g}" if row.target else "-"
    best = min((peer for peer in peers if peer in times), key=times.get, default=None)
    if not best or tern not in times:
        return [best or "-", "-", target, "-"]
    ratio = times[best] / times[tern]
    if not row.target:
        verdict = "-"
    elif row.one_crossing and line and times[tern] <= line + FLOOR_MARGIN_US and ratio < row.target:
        verdict = "floor"
    elif ratio < row.target:
        verdict = "NO"
    else:
        verdict = "yes" if all(peer in times for peer in peers) else "yes?"
    return [best, f"{ratio:.2f}", target, verdict]


def tabulate(mpis, rows, distances, groups):
    names = [mpi.name for mpi in mpis]
    peers = [mpi.name for mpi in mpis if mpi.family != "tern"]
    tern = names[0] if mpis[0].family == "tern" else None
    table = [["row", "distance", "line", "n", *names] + ["best", "ratio", "target", "met"] * bool(peers)]
    for row in rows:
        labels = [label for label in [*distances, "-"] if (row, label) in groups]
        for label in labels or ["-"]:
            group = groups.get((row, label), {})
            times = {name: median(sample.time for sample in samples) for name, samples in group.items()}
            # The floor is the one that Tern's own rounds saw.
            own = group.get(tern) or next(iter(group.values()), [])
            line = median((s.before + s.after) / 2 for s in own) if label != "-" else None
            cells = [row.name, label, figure(line), str(min(map(len, group.values()), default=0))]
            cells += [figure(times.get(name)) for name in names]
            table.append(cells + (judge(row, times, line, tern, peers) if peers else []))
    return table


def ratios_of(table):
    """Returns (row, distance, ratio) for each line that has a ratio."""
    lines = [dict(zip(table[0], cells)) for cells in table[1:]]
    return [(line["row"], line["distance"], float(line["ratio"])) for line in lines
            if line.get("ratio", "-") != "-" and float(line["ratio"]) > 0]


def plot(ratios):
    """Returns an SVG picture with a bar for each ratio, on a logarithmic scale."""
    def place(ratio):
        return 310 + 70 * math.log2(min(max(ratio, 0.4), 40))

    bottom = 44 + 15 * len(ratios)
    shapes = ['<rect width="100%" height="100%" fill="white"/>',
              '<text x="380" y="16" text-anchor="middle">The best other MPI\'s time over Tern\'s</text>']
    for tick in 0.5, 1, 2, 4, 8, 16, 32:
        shapes += [f'<path d="M{place(tick):.0f} 38V{bottom}" stroke="{"black" if tick == 1 else "#ddd"}"/>',
                   f'<text x="{place(tick):.0f}" y="34" text-anchor="middle">{tick}x</text>']
    for line, (row, distance, ratio) in enumerate(ratios):
        left, right = sorted((place(1), place(ratio)))
        top, label = 42 + 15 * line, row if distance == "-" else f"{row}, {distance}"
        shapes += [f'<text x="200" y="{top + 10}" text-anchor="end">{html.escape(label)}</text>',
                   f'<rect x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="11" '
                   f'fill="{"#2b6cb0" if ratio >= 1 else "#dd6b20"}"/>',
                   f'<text x="{right + 4:.0f}" y="{top + 10}">{ratio:.2f}</text>']
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" width="740" height="{bottom + 6}" '
                      'font-family="sans-serif" font-size="11">', *shapes, "</svg>\n"])


def report(mpis, rows, samples, options):
    distances, groups = classify(samples)
    table = tabulate(mpis, rows, distances, groups)
    ratios = ratios_of(table)
    if options.csv:
        csv.writer(sys.stdout, lineterminator="\n").writerows(table)
    else:
        print_table(table, ratios, len(samples), groups)
    if options.plot:
        options.plot.write_text(plot(ratios), encoding="utf-8")


def print_table(table, ratios, sample_count, groups):
    widths = [max(map(len, column)) for column in zip(*table)]
    for name, *cells in table:
        print(name.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(cells, widths[1:])), sep="  ")
    kept = sum(len(found) for group in groups.values() for found in group.values())
    print(f"\nMedians in microseconds. {sample_count - kept} of {sample_count} timings were dropped because "
          "the distance changed.")
    if ratios:
        print(f"The geometric mean of the ratios is {geometric_mean(ratio for *_, ratio in ratios):.2f}.")


def positive(text):
    if not text.isdecimal() or not 0 < int(text) <= 1000000:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to 1000000, not '{text}'")
    return int(text)


def parse_options():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tern")
    parser = argparse.ArgumentParser(prog="tern_compare", description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("mpis", nargs="*", metavar="MPI",
        help="[NAME=]PREFIX or [NAME=]MPICC,MPIRUN (default: those on PATH)")
    add("--rows", metavar="PATTERNS", help="rows to run, such as 'latency-*,barrier' (default: all)")
    add("-w", "--workload", action="append", default=[], metavar="NAME:SIZE",
        help="a workload of tern_bench to run on two ranks, without a target; may be repeated")
    add("--only", default="*", metavar="PATTERNS", help="MPIs to run, such as 'tern,openmpi*'")
    add("-r", "--rounds", type=positive, default=6, metavar="N", help="launches of each MPI (6)")
    add("--repeats", type=positive, default=4, metavar="N", help="timings of each row in a launch (4)")
    add("-t", "--round-time", type=positive, default=5, metavar="MS", help="length of a timing (5)")
    add("-c", "--validate", action="store_true", help="check the data too")
    add("--csv", action="store_true", help="print the table as CSV")
    add("--plot", type=Path, metavar="FILE", help="also draw the ratios, as SVG")
    add("--list", action="store_true", help="list the rows and their targets")
    add("--build-only", action="store_true", help="fill the cache and print the programs' paths")
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="where builds are kept (%(default)s)")
    return parser.parse_intermixed_args()


def main():
    options = parse_options()
    rows = read_rows(options.rows, options.workload)
    if options.list:
        for row in rows:
            print(f"{row.name:22}{row.workload:24}{row.ranks:3} ranks  {row.target or '-'}")
        return 0
    mpis = find_mpis(options.mpis, options.only)
    for mpi in mpis:
        build(mpi, options.cache.absolute())
        if options.build_only:
            print(mpi.name, mpi.program)
    if options.build_only:
        return 0
    samples, complete = measure(mpis, rows, options)
    report(mpis, rows, samples, options)
    return 0 if complete else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Failure, OSError) as problem:
        sys.exit(f"tern_compare: {problem}")
    except KeyboardInterrupt:
        sys.exit(130)
