"""Coverage-guided fuzzing of the parsers that we wrote. Anything but a clear error is a finding.

pip install atheris; python tests/fuzz/parsers.py csv|libffm|libsvm|tencent2018|tencent2019|targeting -max_total_time=60
"""

import contextlib
import inspect
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

import adcast
from adcast.data.cells.per_cell import BadCell
from adcast.data.readers import delimited, header, quotes, sparse_text, tencent2018
from adcast.exposure import sources, targeting
from adcast.exposure.options import ExposureOptions

# Not at import, since Numba cannot compile an instrumented kernel.
for module in (delimited, header, quotes, sparse_text, tencent2018, sources.tencent2019, targeting):
    for function in map(inspect.unwrap, vars(module).values()):
        if inspect.isfunction(function) and function.__module__ == module.__name__:
            atheris.instrument_func(function)

FOLDER = Path(tempfile.mkdtemp())
SAMPLES = {
    "csv": 'Report\n\na;b\n1,5;"x\ny"\n2;\'=1\n',
    "libffm": "1 0:3:1 1:7:0.5\n0 0:4:1 2:a:1e-3\n",
    "libsvm": "+1 qid:3 3:1 7:0.5 # a\n-1 4:1\n",
    "tencent2018": "uid 7|age 4|LBS 3|interest1 75 29|kw1 5\nuid 8|gender 1|ct 1 3\n",
    "targeting": "age:1,2|area:7\n281474976710655,1,2,3,4,5,6",
    "tencent2019": "\x00".join(
        [
            "1\t1550400000\t3\t9\t5\t30\t80\t1.5\t20\t140\n2\t1550900000\t3\t8\t6\t30\t90\t2.5\t20\t245\n",
            "5\t1550000000\t1\t-1\t3\t4,5\t30\n6\t0\t2\t7\t3\t4\t\n",
            "5\t0\t2\t2\t80\n5\t20190230000000\t1\t3\tage:1,2\n6\t20190218100000\t1\t4\t255\n6\t0\t1\t1\t1\n",
            "9\t1\t2\t3,4\t1\t1\t1\t1\t0\t1\t5,6\n",
            "1\t1550400000\t9\t3\t5,80,0.01,2.5,3.3,0,1;6,70,0.02,1.5,2.9,1,0\n2\t1550900000\t9\t3\t5,80,0.01,2.5,3.3,0,1\n",
        ]
    ),
}


def tencent2019(data):
    names = ("totalExposureLog.out", "ad_static_feature.out", "ad_operation.dat", "user_data", "track_log_20190217.out")
    parts = dict(zip(names, data.split(b"\0"), strict=False))
    for unused in (names[0], names[-1]):
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(adcast.AdcastError):
            for name in parts.keys() - {unused}:
                Path(folder, name).write_bytes(parts[name])
            sources.read_history(folder, ExposureOptions())


def try_input(data):
    if kind == "tencent2019":
        tencent2019(data)
    elif kind == "targeting":
        for parse, line in zip((targeting.clauses_of, targeting.periods_of), data.split(b"\n"), strict=False):
            with contextlib.suppress(BadCell):
                parse(line.decode(errors="replace"))
    else:
        (path := FOLDER / ("userFeature.data" if kind == "tencent2018" else "rows.txt")).write_bytes(data)
        with contextlib.suppress(adcast.AdcastError):
            adcast.inspect(path, format=kind if kind.startswith("lib") else None)


if __name__ == "__main__":
    warnings.simplefilter("ignore", adcast.AdcastWarning)
    kind, corpus = sys.argv[1], tempfile.mkdtemp()
    Path(corpus, "sample").write_text(SAMPLES[kind])
    atheris.Setup([sys.argv[0], corpus, *sys.argv[2:]], try_input)
    atheris.Fuzz()
