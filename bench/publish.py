"""`python -m bench.publish` merges saved runs into the manual's figures.

A run replaces the rows and tables of the cases that it ran, and leaves the others as they are.
"""

import argparse
import csv
import json
import re
from pathlib import Path

from matplotlib.figure import Figure

from bench.rows import Row, format_seconds, markdown

ROOT = Path(__file__).parents[1]
COLUMNS = [
    *("family", "case", "ours_s", "peer", "peer_s", "ratio", "floor", "limit_s"),
    *("verdict", "peak_mb", "quality", "cpu"),
]
FAMILIES = {
    "bayes": "Naive Bayes",
    "linear": "Linear models",
    "linear_tables": "Linear models on tables",
    "multinomial": "Logistic regression on hard tables",
    "linear_options": "Linear models' options",
    "regression": "Linear regression",
    "bayes_sgd_tables": "Naive Bayes and SGD on tables",
    "tagging": "Tagging",
    "label_tree": "Label trees",
    "ensembles": "Multi-label ensembles",
    "evaluation": "Evaluation",
    "io": "Files",
    "rvm": "RVM",
    "rvm_tables": "RVM on tables",
    "topics": "PLSA",
    "topics_for_users": "PLSA against LDA",
    "sgd": "SGD",
    "streams": "SGD streams",
    "neighbors": "Neighbours",
    "neighbors_tree": "Neighbours, with the fit",
    "neighbors_service": "Neighbours in a service",
    "mpi": "MPI",
    "mpi_rvm": "RVM on MPI",
    "mpi_read": "Files on MPI",
    "wait_all": "Wait-all period",
    "spark": "Spark",
    "interfaces": "Frames, streams and single rows",
    "small": "Small inputs",
    "startup": "Start-up",
    "shipped": "Shipped kernels",
    "interrupt": "Ctrl-C",
    "scaling": "Scaling",
    "cores": "Many cores",
}
# The pages of the tables that replicate no paper.
PAGES = {
    "multi-label learners": "ensembles.md",
    **dict.fromkeys(("cores-fits", "cores-predictions"), "performance.md"),
}
HEADLINES = {
    "Gaussian NB, 81 labels, 269,648 × 128 (generated)",
    "Linear SVM, bibtex, 4,880 rows, 159 labels",
    "Logistic regression, bibtex, 4,880 rows, 159 labels",
    "LogisticRegression, everyday tables, geometric mean",
    "LabelTree, fitting Debian dependencies",
    "10-fold Gaussian NB, generated 30,000 × 128, 81 labels",
    "Loading IMDB, plain",
    "RVC fit, a fifth of Indian Pines",
    "RVC fit, Indian Pines",
    "PLSA step, la12, 32 topics",
    "SGD defaults, to scikit-learn's five-epoch objective, generated 700,000 × 47,236",
    "10-NN, generated 1M × 28, 2,000 queries",
    "10-NN, Fashion-MNIST as float32",
    "Spark barrier, hinge objective within 0.1%, generated 10,000,000 × 28",
}
CHARTED = {
    "bayes": "Naive Bayes",
    **dict.fromkeys(("linear", "linear_tables", "linear_options"), "Linear models"),
    "regression": "Linear regression",
    **dict.fromkeys(("sgd", "streams"), "SGD"),
    **dict.fromkeys(("tagging", "label_tree", "ensembles"), "Tagging and label trees"),
    "evaluation": "Evaluation",
    "io": "Files",
    **dict.fromkeys(("rvm", "rvm_tables"), "Relevance vectors"),
    **dict.fromkeys(("topics", "topics_for_users"), "PLSA"),
    **dict.fromkeys(("neighbors", "neighbors_tree", "neighbors_service"), "Neighbours"),
}


def as_record(family, row, cpu):
    def rounded(value):
        return "" if value is None else f"{value:.3g}"

    peak = "" if row.peak_bytes is None else f"{row.peak_bytes / 1e6:.1f}"
    cells = [family, row.work, rounded(row.ours), row.peer]
    cells += map(rounded, (row.theirs, row.ratio, row.floor, row.limit))
    return dict(zip(COLUMNS, [*cells, row.verdict, peak, row.quality, cpu], strict=True))


def merged(old, new):
    """A new record takes the place of its case's old one, or else ends its family."""
    by_case = {(record["family"], record["case"]): record for record in [*old, *new]}
    return sorted(by_case.values(), key=lambda record: list(FAMILIES).index(record["family"]))


def with_block(page, key, text):
    """`page` with `text` between the comments `<!-- key -->` and `<!-- end -->`."""
    block = f"<!-- {key} -->\n\n{text}\n\n<!-- end -->"
    place = re.compile(f"<!-- {re.escape(key)} -->.*?<!-- end -->", re.DOTALL)
    return place.sub(lambda _: block, page) if place.search(page) else f"{page}\n{block}\n"


def _rivals(records):
    return [each for each in records if each["ratio"] and not each["peer"].startswith("our")]


def summary(records):
    """Each family's headlines, its worst ratio to another library, and every loss and miss."""
    rivals = _rivals(records)
    falling = sorted(rivals, key=lambda record: -float(record["ratio"]))
    worst = {record["family"]: record for record in falling}.values()
    losses = [
        each
        for each in records
        if each["verdict"].startswith("MISSED") or (each in rivals and float(each["ratio"]) < 1)
        if each["family"] != "cores"  # its own table shows them
    ]
    rest = [each for each in records if each not in losses]
    headlines = [each for each in rest if each["case"] in HEADLINES]
    lowest = [each for each in rest if each in worst and each not in headlines]
    return {
        "headlines": _table(headlines),
        "worst": _table(lowest),
        "losses": _table(_fold(losses)),
    }


def _fold(records):
    """One record, that of the lowest ratio, for the cases whose names agree up to a comma."""
    kinds = {}
    for record in records:
        is_ours = record["peer"].startswith("our")  # such a ratio must not hide one to a peer
        key = record["family"], record["case"].split(",")[0], is_ours
        kinds.setdefault(key, []).append(record)
    lowest = [min(kind, key=lambda each: float(each["ratio"] or "inf")) for kind in kinds.values()]
    return [
        record | {"case": f"{record['case']} (one of {len(kind)})"} if len(kind) > 1 else record
        for record, kind in zip(lowest, kinds.values(), strict=True)
    ]


def _table(records):
    def seconds(text):
        return format_seconds(float(text)) if text else ""

    lines = [
        [
            FAMILIES[record["family"]],
            record["case"],
            seconds(record["ours_s"]),
            record["ratio"] and f"{record['ratio']}× {record['peer']}",
            f"{record['floor']}×" if record["floor"] else seconds(record["limit_s"]),
            record["verdict"],
            record["quality"],
        ]
        for record in records
    ]
    return markdown(["Family", "Case", "Ours", "Ratio", "Aim", "Verdict", "Quality"], lines)


def charted_family(record):
    """Benchmark files of one family of estimators share a line of the chart."""
    if record["family"] == "bayes_sgd_tables":
        return FAMILIES["sgd" if record["case"].startswith("SGD") else "bayes"]
    return CHARTED.get(record["family"])


def draw(records, path):
    """Each family's lowest and highest ratio to another library, over all of its cases."""
    figure = Figure(figsize=(9, 4.4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for family in dict.fromkeys(CHARTED.values()):
        own = [each for each in _rivals(records) if charted_family(each) == family]
        own.sort(key=lambda record: float(record["ratio"]))
        ends = [float(record["ratio"]) for record in (own[0], own[-1])]
        axes.plot(ends, [family] * 2, "o-", color="C0", linewidth=3)
        for record, shift, side in ((own[0], -8, "right"), (own[-1], 8, "left")):
            peer = re.match(r"[\w-]+", record["peer"])[0]
            place, offset = (float(record["ratio"]), family), {"textcoords": "offset points"}
            text = f"{record['ratio']}× {peer}"
            axes.annotate(text, place, (shift, 0), ha=side, va="center", fontsize=9, **offset)
    axes.axvline(1, color="grey", linewidth=0.8, zorder=0)
    label = "The peer's time ÷ javelina's: the worst case and the best"
    axes.set(xscale="log", xlabel=label, xlim=(0.02, 4000))
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)


def draw_cores(table, path):
    """Each fit's speed-up from its Markdown `table`: a dot where measured, and a line of bounds."""
    header, _, *lines = (line[2:-2].split(" | ") for line in table.splitlines()[2:])
    columns = {int(cell.split()[-1]): at for at, cell in enumerate(header) if "Bound" in cell}
    figure = Figure(figsize=(11, 5.5), dpi=100, layout="constrained")
    axes = figure.subplots()
    for number, line in enumerate(lines):
        style = {"color": f"C{number % 10}", "linestyle": ("--", "-.", ":")[number // 10 % 3]}
        axes.plot(
            list(columns), [float(line[at]) for at in columns.values()], label=line[0], **style
        )
        axes.plot(2, float(line[header.index("Measured on 2")]), "o", color=style["color"])
    axes.plot(list(columns), list(columns), color="grey", linewidth=0.8)
    axes.set(xscale="log", yscale="log", xlabel="Cores", ylabel="Speed-up over one thread")
    axes.set_title("Dots are measured; lines are bounds")
    for axis, ticks in ((axes.xaxis, list(columns)), (axes.yaxis, [1, 2, 4, 8, 16, 32, 64])):
        axis.set_ticks(ticks, map(str, ticks))
        axis.set_ticks([], minor=True)
    figure.legend(loc="outside right center", fontsize=8, frameon=False)
    figure.savefig(path)


def _fill(path, blocks):
    page = path.read_text(encoding="utf-8")
    for key, text in blocks.items():
        page = with_block(page, key, text)
    path.write_text(page, encoding="utf-8")


def publish(runs, docs):
    with open(docs / "benchmarks.csv", encoding="utf-8", newline="") as file:
        records = list(csv.DictReader(file))
    for run in runs:
        new = [as_record(row.pop("family"), Row(**row), run["cpu"]) for row in run["rows"]]
        records = merged(records, new)
        for key, table in run["tables"].items():
            _fill(docs / PAGES.get(key, "replications.md"), {key: table})
            if key == "cores-fits":
                draw_cores(table, docs / "pictures" / "cores.png")
    with open(docs / "benchmarks.csv", "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    _fill(docs / "performance.md", summary(records))
    draw(records, docs / "pictures" / "ratios.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    last = ROOT / ".benchmarks" / "ratios.json"
    parser.add_argument("runs", nargs="*", type=Path, default=[last], help="files from --save")
    paths = parser.parse_args().runs
    publish([json.loads(path.read_text(encoding="utf-8")) for path in paths], ROOT / "docs")


if __name__ == "__main__":
    main()
