"""PLSA: a step against enstop, scaling, the paper's scheduler study, and held-out perplexity."""

import itertools
from functools import cache, partial

import numpy as np
import pytest
from joblib import cpu_count
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.preprocessing import normalize

from bench.harness import SEEDS, best_in_turn, sized, study_case, timed
from bench.peers import enstop
from bench.replay import sweep_seconds
from bench.rows import Row
from bench.workloads.topics import NEW3, corpus, zipf_corpus
from javelina import PLSA
from tests.memory import peak_memory
from tests.reference import plsa as reference

OUR_STEPS = sized(tiny=(1, 3), usual=(5, 45))
THEIR_STEPS = 1, 9  # At 128 topics, the time to set up varies by more than a few steps take.
CORPORA = sized(tiny=["cranmed"], usual=["cranmed", "la12", NEW3])
FLOORS = {
    ("la12", 32): 15,
    ("la12", 128): 15,
    ("la12", 50): 8,
    ("cranmed", 32): 8,
    ("cranmed", 128): 8,
}
ALIKE = [(1, 7, 16), (32,), (50, 64), (128,)]  # topic counts that are padded to the last
VARIANTS = list(itertools.product(["fair", "even"], ["two_forward", "search_all"]))


def fit(X, n_topics, steps, **parameters):
    fixed = {"tempered": False, "validation_fraction": 0, "tol": 0, "random_state": 0}
    return PLSA(n_topics, max_iter=steps, **fixed | parameters).fit(X)


def step_seconds(fits, steps=OUR_STEPS):
    """The difference of two fits of different length, a step. enstop gets shorter fits."""
    lengths = {name: THEIR_STEPS if name.startswith("enstop") else steps for name in fits}
    calls = {(name, n): partial(fits[name], n) for name in fits for n in lengths[name]}
    best = best_in_turn(calls)
    return {
        name: (best[name, long][0] - best[name, short][0]) / (long - short)
        for name, (short, long) in lengths.items()
    }


def error_of_a_step(X, n_topics):
    before, after = fit(X, n_topics, 3), fit(X, n_topics, 4)
    start = before.components_, before.doc_given_topic_, before.topic_prior_
    return np.abs(after.components_ - reference.sparse_step(X, *start)).sum(axis=1).max()


def wasted(profile):
    """Overhead and idle time, as shares of all threads' time."""
    whole = profile["n_threads"] * profile["seconds"]
    return profile["overhead_seconds"] / whole, profile["idle_seconds"] / whole


@cache
def measured(name, counts):
    """Seconds a step of every variant, from one set of turns: all rows share a workload's time."""
    X = corpus(name)
    fits = {f"{k} topics": partial(fit, X, k) for k in counts}
    if counts == (32,):
        fits["tempered"] = partial(fit, X, 32, tempered=True, beta=0.8)
        fits["one thread"] = partial(fit, X, 32, n_jobs=1)
    if (name, counts[0]) in sized(tiny=[], usual=FLOORS):  # enstop compiles in every process
        fits |= enstop.fits(X, counts[0])
    if name == "la12" and not sized(tiny=False, usual=False, full=True):
        fits.pop("enstop", None)  # its slower variant on this corpus
    return step_seconds(fits)


def step_times(name, n_topics):
    return measured(name, next(counts for counts in ALIKE if n_topics in counts))


@pytest.mark.parametrize(
    ("name", "n_topics"), [study_case(*case) if 128 in case else case for case in FLOORS]
)
def test_step(report, name, n_topics):
    X, seconds = corpus(name), step_times(name, n_topics)
    peer = min((key for key in seconds if "enstop" in key), key=seconds.get, default="enstop")
    ours, error = seconds[f"{n_topics} topics"], error_of_a_step(X, n_topics)
    work, quality = f"PLSA step, {name}, {n_topics} topics", f"L1 error of a topic {error:.0e}"
    floor, peak = FLOORS[name, n_topics], peak_memory(lambda: fit(X, n_topics, 2))
    report.add(Row(work, ours, peer, seconds.get(peer), floor, quality, bool(error < 1e-5), peak))


@pytest.mark.parametrize("name", ["la12", "cranmed"])
def test_tempered_step(report, name):
    seconds, work = step_times(name, 32), f"PLSA tempered step, {name}, 32 topics"
    report.add(Row(work, seconds["tempered"], "our plain step", seconds["32 topics"], 1 / 1.5))


@pytest.mark.parametrize(("n_topics", "padded"), [(1, 16), (7, 16), (50, 64)])
@pytest.mark.study
def test_odd_topic_counts(report, n_topics, padded):
    seconds = step_times("la12", n_topics)
    ours, theirs = (seconds[f"{k} topics"] for k in (n_topics, padded))
    work = f"PLSA step, la12, {n_topics} of {padded} padded topics"
    report.add(Row(work, ours, f"ours at {padded} topics", theirs, 0.9))


def test_late_step(report):
    X = corpus("cranmed")
    early, late = fit(X, 32, 5), fit(X, 32, sized(tiny=20, usual=1000))
    turns = [[model.profile(X)["seconds"] for model in (late, early)] for _ in range(5)]
    ours, theirs = np.min(turns, axis=0).tolist()
    work = f"PLSA's sweep of the blocks alone at step {late.n_iter_:,}, cranmed, 32 topics"
    report.add(Row(work, ours, "ours at step 5", theirs, 0.9))


@pytest.mark.parametrize(
    ("name", "floor"), [("la12", 1.7), study_case(NEW3, 1.7), ("cranmed", None)]
)
def test_all_threads(report, name, floor):
    X = corpus(name)
    seconds = step_times(name, 32)
    overhead, idle = wasted(fit(X, 32, 5).profile(X))
    quality = f"overhead {overhead:.1%}, idle {idle:.1%}"
    met = floor is None or overhead + idle < sized(tiny=np.inf, usual=0.05)  # they are times
    work = f"PLSA step on all threads, {name}, 32 topics"
    ours, alone = seconds["32 topics"], seconds["one thread"]
    report.add(Row(work, ours, "ours on one thread", alone, floor, quality, met))


@pytest.mark.study
def test_ten_times_the_documents(report):
    few = sized(tiny=50, usual=5000)
    X = zipf_corpus([120] * (10 * few), 30_000)
    fits = {"few": partial(fit, X[:few], 32), "many": partial(fit, X, 32)}
    seconds = step_seconds(fits, (2, 22))
    work = f"PLSA step, {10 * few:,} generated documents, 32 topics"
    report.add(
        Row(work, seconds["many"], "ours at a tenth, times 10", 10 * seconds["few"], 10 / 12)
    )


def block_seconds(model, X):
    """Each block's best time, so that one interruption does not pass for a slow block."""
    return np.min([model.profile(X)["block_seconds"] for _ in range(3)], axis=0)


@pytest.mark.study
def test_schedulers_measured(report):
    lines = []
    for name in CORPORA:
        X = corpus(name)
        model = fit(X, 32, 5)
        for n, (partition, scheduler) in itertools.product({1, cpu_count()}, VARIANTS):
            model.set_params(n_jobs=n, n_blocks=2 * n, partition=partition, scheduler=scheduler)
            profile = model.profile(X)
            total = f"{n * profile['seconds'] * 1e3:.2f}"
            lines.append(
                [name, n, partition, scheduler, total, *(f"{x:.2%}" for x in wasted(profile))]
            )
    header = ["Corpus", "Threads", "Partition", "Scheduler", "Thread time, ms", "Overhead", "Idle"]
    report.table(
        "schedulers",
        "A PLSA step on 2n × 2n blocks, measured (Hong et al., Table 5)",
        header,
        lines,
    )


@pytest.mark.study
def test_schedulers_simulated(report):
    lines, threads = [], sized(tiny=[4], usual=[4, 8, 16, 32, 64])
    for name in CORPORA:
        X = corpus(name)
        model = fit(X, 32, 5, n_jobs=1)
        for partition in ("fair", "even"):
            model.set_params(partition=partition)
            times = {n: block_seconds(model.set_params(n_blocks=2 * n), X) for n in threads}
            for scheduler in ("two_forward", "search_all"):
                spans = {n: sweep_seconds(times[n], n, scheduler == "search_all") for n in threads}
                idle = [f"{1 - times[n].sum() / (n * spans[n]):.1%}" for n in threads]
                lines.append([name, partition, scheduler, *idle])
    header = ["Corpus", "Partition", "Scheduler", *(f"{n} threads" for n in threads)]
    title = "PLSA's idle time, simulated from one thread's block times (Hong et al., Figure 3)"
    report.table("schedulers-simulated", title, header, lines)


@pytest.mark.parametrize("name", sized(tiny=["cranmed"], usual=["la12", study_case(NEW3)]))
def test_idle_time_on_the_automatic_grid(report, name):
    X = corpus(name)
    seconds = block_seconds(fit(X, 32, 5, n_jobs=1), X)
    for n_threads, most_idle in ((4, 0.05), (8, 0.05), (16, 0.1)):
        span = sweep_seconds(seconds, n_threads, False)
        idle = 1 - seconds.sum() / (n_threads * span)
        work = f"PLSA step on {n_threads} threads, replayed from one thread's block times, {name}"
        is_met = bool(idle < sized(tiny=1, usual=most_idle))
        report.add(Row(work, span, quality=f"idle {idle:.1%} (simulated)", quality_met=is_met))


def completion_perplexity(model, X, unigram):
    """One protocol for all models. A thousandth of the unigram model keeps NMF's zeros finite."""
    X = X.multiply(unigram > 0).tocsr()
    unseen = X.copy()
    unseen.data = np.random.default_rng(0).binomial(X.data.astype(int), 0.5).astype(float)
    mixtures, topics = model.transform(X - unseen), model.components_
    if isinstance(model, LatentDirichletAllocation):
        topics = normalize(topics, "l1")
    predicted = 0.999 * normalize(mixtures @ topics, "l1") + 0.001 * unigram
    unseen.eliminate_zeros()
    return np.exp(-np.average(np.log(predicted[unseen.tocoo().coords]), weights=unseen.data))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sized(tiny=["kos"], usual=["kos", "la12"]))
@pytest.mark.study
@pytest.mark.parametrize("side", sized(tiny=["ours"], usual=["ours"], full=["ours", "peers"]))
def test_held_out_perplexity(report, name, side):
    X = corpus(name)
    is_unseen = np.arange(X.shape[0]) % 10 == 0
    train = X[~is_unseen]
    models = {
        "PLSA, tempered": PLSA(32),
        "PLSA, plain with early stopping": PLSA(32, tempered=False),
        "PLSA, plain to convergence": PLSA(32, tempered=False, validation_fraction=0),
    }
    if side == "peers":
        models = {
            "scikit-learn KL NMF": NMF(32, beta_loss="kullback-leibler", solver="mu"),
            "scikit-learn LDA, 50 passes": LatentDirichletAllocation(32, max_iter=50, n_jobs=-1),
        }
    PLSA(32, max_iter=4).fit(train)
    lines = []
    for label, model in models.items():
        runs = []
        for seed in SEEDS:
            seconds, _ = timed(partial(model.set_params(random_state=seed).fit, train))
            unigram = train.sum(axis=0) / train.sum()
            runs.append((seconds, completion_perplexity(model, X[is_unseen], unigram)))
        seconds, perplexity = np.mean(runs, axis=0)
        lines.append([label, f"{seconds:.3g}", f"{perplexity:,.0f}"])
    title = f"Perplexity on every tenth document of {name}, 32 topics, mean of three seeds"
    report.table(f"perplexity-{name}-{side}", title, ["Model", "Fit, s", "Perplexity"], lines)
