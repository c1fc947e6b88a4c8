#!/usr/bin/env python3
"""Runs layers.py on small trees, to show that it passes a sound one and names each kind of fault."""
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SOUND = {
    "ompi/README.md": "| `p2p` | |\n| `api` | |\n| `object` | |\n\n## Another table\n| `kind` | |\n",
    "ompi/p2p/send.c": '#include "ompi/api.h"\n#include "mca/pml/pml.h"\n#include <stdio.h>\n',
    "ompi/api.h": '#include "ompi/object/comm.h"\n',
    "ompi/object/comm.h": '#include "opal/base.h"\n',
    "mca/mtl/mtl.h": '#include "mca/btl/btl.h"\n',
    "opal/base.h": '#include "mpi.h"\n',
}


class Layers(unittest.TestCase):
    def expect(self, changes: dict[str, str], message: str) -> None:
        with tempfile.TemporaryDirectory() as root:
            for name, text in (SOUND | changes).items():
                Path(root, name).parent.mkdir(parents=True, exist_ok=True)
                Path(root, name).write_text(text)
            result = subprocess.run([sys.executable, Path(__file__).with_name("layers.py"), root],
                                    capture_output=True, text=True, check=False)
        self.assertEqual((result.returncode, result.stderr.strip()), (1 if message else 0, message))

    def test_sound_tree(self) -> None:
        self.expect({}, "")

    def test_each_top_layer(self) -> None:
        for lower, upper in (("opal", "datatype"), ("datatype", "mca/btl"), ("datatype", "mca/mtl"),
                             ("mca/btl", "mca/pml"), ("mca/mtl", "mca/pml"), ("mca/pml", "ompi/object"),
                             ("ompi/p2p", "tools")):
            with self.subTest(lower=lower, upper=upper):
                self.expect({f"{lower}/a.c": f'\n#include "{upper}/b.h"\n'},
                            f"{lower}/a.c:2: includes {upper}/b.h, but {upper} lies above {lower}")

    def test_object_includes_calls_however_it_is_spelt(self) -> None:
        for line in '#include "ompi/api.h"', '#  include <ompi/api.h>', '#include "../api.h"':
            with self.subTest(line=line):
                self.expect({"ompi/object/comm.c": line},
                            "ompi/object/comm.c:1: includes ompi/api.h, but ompi/api lies above ompi/object")

    def test_unlisted_folder(self) -> None:
        for name in "ompi/new/a.c", "mca/new/a.c":
            with self.subTest(name=name):
                self.expect({name: ""}, f"{name}: lies in no layer; "
                                        "list its folder in ompi/README.md or in .ci/layers.py")

    def test_part_that_is_gone(self) -> None:
        self.expect({"ompi/README.md": "| `old` | |\n" + SOUND["ompi/README.md"]},
                    "ompi/README.md: lists old, which has no C file")


if __name__ == "__main__":
    unittest.main()
