"""Compare a night with its history: a verdict for every shape, and what there is to say about the whole."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from statistics import median

from airflow_rocprof.core.judging.describe import describe_night
from airflow_rocprof.core.judging.kernels import of_kernels
from airflow_rocprof.core.judging.whole import name_parts, with_failed_shards, with_wholes
from airflow_rocprof.core.model.comparisons import NightResult
from airflow_rocprof.core.model.measurements import Timing
from airflow_rocprof.core.model.subjects import Kernel, command_of
from airflow_rocprof.core.model.timings import Series, Setup
from airflow_rocprof.core.model.verdicts import Criteria, NightVerdict, WholeVerdict
from airflow_rocprof.core.nightly.baseline import Baseline
from airflow_rocprof.core.nightly.rules import NIGHTS_FOR_OWN_NOISE, NIGHTS_IN_A_ROW
from airflow_rocprof.core.nightly.verdicts import NightVerdicts
from airflow_rocprof.core.runs.history import History
from airflow_rocprof.core.runs.run import Run
from airflow_rocprof.core.util.locations import name_of

_SHARE_ON_ONE_CARD = 0.9


def compare(current: Run, history: History, criteria: Criteria, rechecks: Sequence[Run] = ()) -> NightResult:
    """``rechecks`` are second measurements, oldest first. They count only for the suspects."""
    if not current.label.name:  # Shard results take the name of the package that they are going into.
        current = current.named(name_of(history.own))
    series = _series_of(current, history.nights, criteria)
    if not series:
        return _without_timings(current, history, criteria)
    every_series = dict.fromkeys([*series, *(each for night in history.nights for each in night.timings)])
    baseline = Baseline(list(every_series), current.of, criteria)
    for night in history.nights:
        baseline.add(night)
    comparison = _compare(current, NightVerdicts(series, current, baseline), history, criteria, rechecks)
    describe_night(comparison, current, history.nights)
    return comparison


def replay(nights: Sequence[Run], criteria: Criteria) -> Iterator[NightResult]:
    """Judge each night against those before it, in one pass. Verdicts that a night has stored stand."""
    every_series = dict.fromkeys(series for night in nights for series in _series_of(night, [], criteria))
    baseline = Baseline(list(every_series), nights[0].of if nights else "shapes", criteria)
    for number, night in enumerate(nights):
        history = History(list(nights[max(0, number - criteria.window) : number]))
        series = _series_of(night, history.nights, criteria)
        if not series:
            yield _without_timings(night, history, criteria)
        elif isinstance(night.comparison, NightResult):
            yield night.comparison
            baseline.add(night)
        else:
            verdicts = NightVerdicts(series, night, baseline)
            yield _compare(night, verdicts, history, criteria, ())
            baseline.add(night, verdicts.rules)


def _series_of(night: Run, earlier: Sequence[Run], criteria: Criteria) -> list[Series]:
    return [*night.timings, *_missing_series(night, earlier[-criteria.window :])]


def _without_timings(current: Run, history: History, criteria: Criteria) -> NightResult:
    reason = "This run has no timings to compare."
    comparison = NightResult(
        verdicts=[],
        notes=[reason, *history.notes],
        uncompared=1,
        uncompared_reasons=[reason],
        strict=criteria.strict,
        package=history.own,
    )
    return _completed(comparison, current, history)


def _compare(
    current: Run, verdicts: NightVerdicts, history: History, criteria: Criteria, rechecks: Sequence[Run]
) -> NightResult:
    slow_elsewhere = verdicts.apply_rechecks(rechecks, criteria)
    verdicts.explain()
    card = _blame_card(verdicts.entries, current, slow_elsewhere, criteria.min_change)
    judged = {series for series, entry in verdicts.entries.items() if entry.change is not None}
    is_compared = current.of == "kernels" and verdicts.overall
    uncompared = (
        _of_unlike_commands(current, history) if is_compared else _uncompared_series(current, history, judged)
    )
    why = list(_reasons(uncompared, history, judged))
    entries, disturbed = list(verdicts.entries.values()), current.disturbed_subjects()
    for entry in entries:  # A second measurement counts only if it had the GPU to itself.
        entry.disturbed = entry.subject in disturbed and entry.recheck != "confirmed"
    comparison = NightResult(
        verdicts=entries,
        notes=[*why, *([card] if card else []), *history.notes, *_caveats(verdicts, current.of)],
        uncompared=len(uncompared),
        uncompared_reasons=why,
        strict=criteria.strict,
        first_night=history.starts_here,
        package=history.own,
        disturbed=current.disturbances(),
    )
    overall = verdicts.overall if judged or is_compared else None
    for whole in filter(None, (overall, verdicts.span)) if current.of == "kernels" else ():
        name_parts(whole, _like_the_baseline(whole, current, history), current.rows)
    comparison = with_wholes(_completed(comparison, current, history), overall, verdicts.span, criteria)
    return with_failed_shards(comparison, current.failed_shards)


def _like_the_baseline(whole: WholeVerdict, current: Run, history: History) -> Collection[Timing]:
    """The timings of the night that is closest to a whole's baseline. The last night may be slow as well."""

    def distance(night: Run) -> float:
        times = night.commands.values()
        ns = sum(each.span_ns if whole.of == "span" else each.total_ns for each in times)
        return abs(ns - (whole.baseline_ns or 0))

    if whole.verdict != "regressed":
        return ()
    alike = [
        night for night in history.nights if night.commands and night.setups()[:1] == current.setups()[:1]
    ]
    return min(reversed(alike), key=distance).timings.values() if alike else ()


def _completed(comparison: NightResult, current: Run, history: History) -> NightResult:
    """Kernels are also held against the last night that came to its end."""
    if current.of == "shapes":
        return comparison
    # A run that has been accepted is the last night of its own history.
    earlier = [night for night in history.nights if night.timings and night.label is not current.label]
    whole = [night for night in earlier if not night.failed_shards] or earlier
    return of_kernels(
        comparison, NightVerdict, whole[-1].timings if whole else {}, current.timings, current.failed_shards
    )


def _caveats(verdicts: NightVerdicts, subjects: str) -> Iterator[str]:
    entries = verdicts.entries.values()
    if any(whole and whole.unconfirmed for whole in (verdicts.overall, verdicts.span)):
        yield (
            "The whole is slow tonight, but noise or spikes could explain that. "
            f"It counts once a second measurement or {NIGHTS_IN_A_ROW} slow nights confirm it."
        )
    if slowed := sum(entry.is_machine_slower for entry in entries):
        yield (
            f"The machine is slower: on {slowed} of {len(entries)} shapes the reference build is as slow as "
            "this one. These times stay out of the baseline. If the machine stays so, accept this night."
        )
    if weak := sum(entry.weak for entry in entries):
        yield (
            f"The verdicts on {weak} of {len(entries)} {subjects} are weaker: their baseline has fewer than "
            f"{NIGHTS_FOR_OWN_NOISE} nights. A short history borrows its noise from similar {subjects}."
        )
    if unconfirmed := sum(entry.unconfirmed for entry in entries):
        yield (
            f"{unconfirmed} of {len(entries)} {subjects} are slow tonight, but only just, or this history "
            "has had such spikes. "
            f"They count as noisy until a second measurement or {NIGHTS_IN_A_ROW} slow nights confirm them."
        )


def _missing_series(current: Run, recent: Sequence[Run]) -> list[Series]:
    """What the run planned but did not measure. With no plan, what the recent nights have and it lacks."""
    setups = current.setups()
    if current.missing is not None:
        main_setup = setups[0] if setups else Setup("", "")
        return [Series(shape, main_setup) for shape in current.missing]
    expected: dict[Series, None] = {}
    for night in recent:
        if night.accepted:
            expected.clear()  # Accepting a night also accepts what it lacks.
        expected.update(dict.fromkeys(night.timings))
    measured = {series.subject for series in current.timings}
    absent = [series for series in expected if series.subject not in measured]
    by_shape = {series.subject: series for series in absent if series.setup in setups or not setups}
    return list(by_shape.values())


def _uncompared_series(current: Run, history: History, judged: Collection[Series]) -> list[Series]:
    """The new series, but for the shapes that were merely added to the benchmark."""
    judged_setups = {series.setup for series in judged}
    new = [series for series in current.timings if series not in judged]
    if history.is_partial:  # A kernel's own time says nothing of an application's whole.
        return list(current.timings) if current.of == "kernels" else new
    earlier_shapes = (
        {series.subject for night in history.nights for series in night.timings} if new else set()
    )
    return [series for series in new if series.setup not in judged_setups or series.subject in earlier_shapes]


def _of_unlike_commands(current: Run, history: History) -> list[Series]:
    """The kernels of commands that never ran in tonight's setup. The whole has judged those that came."""
    earlier = {each for night in history.nights for each in night.command_setups}
    names = {name for name, _ in earlier}
    unlike = {(name, setup) for name, setup in current.command_setups - earlier if name in names}
    return [series for series in current.timings if (command_of(series.subject), series.setup) in unlike]


def _reasons(uncompared: Sequence[Series], history: History, judged: Collection[Series]) -> Iterator[str]:
    """A sentence or two for each setup of the uncompared series."""
    if not uncompared:
        return
    judged_setups = {series.setup for series in judged}
    known_setups = dict.fromkeys(setup for night in history.nights for setup in night.setups())
    earlier_setups = known_setups | dict.fromkeys(history.other_setups)
    for setup in dict.fromkeys(series.setup for series in uncompared):
        nothing = f"Nothing measured on {setup} is comparable" if judged else "Nothing is comparable"
        others = [other for other in earlier_setups if other != setup]
        before = " or ".join(map(str, others))
        if history.is_partial and setup in known_setups:
            yield "The baseline is partial: a shard of it failed."
        elif setup in judged_setups:
            yield f"Some shapes were measured on {setup} for the first time. Before: {before}."
        elif setup in known_setups and isinstance(uncompared[0].subject, Kernel):
            yield f"{nothing}: the earlier nights have other kernels, or other launch sizes."
        elif setup in known_setups:
            yield f"{nothing}: the earlier nights have other shapes, or another problem_key."
        elif others:
            yield f"{nothing}: the device model or method differs. This run: {setup}. Before: {before}."
        else:
            yield f"{nothing}: there are no earlier timings."


def _blame_card(
    verdicts: Mapping[Series, NightVerdict], now: Run, slow_elsewhere: Collection[Series], min_change: float
) -> str | None:
    """A note, if one card is slow as a whole, has nearly all of the slowdowns, and the others are fine.

    ``slow_elsewhere`` holds the slowdowns that another card has confirmed, which are not the card's doing.
    """
    changes, slowdowns = defaultdict(list), defaultdict[str, int](int)
    total = 0
    for series, timing in now.timings.items():
        entry = verdicts[series]
        card = now.card_of(timing) or (timing.shard and f"the card that ran {timing.shard}")
        if entry.baseline_ns and card:
            changes[card].append(timing.ns / entry.baseline_ns - 1)
            if entry.verdict == "regressed" or entry.recheck:
                total += 1
                slowdowns[card] += series not in slow_elsewhere
    for card, count in slowdowns.items():
        others = [change for other, found in changes.items() if other != card for change in found]
        shared = count >= max(2, _SHARE_ON_ONE_CARD * total)
        if shared and others and median(others) < min_change <= (typical := median(changes[card])):
            return (
                f"It is the card: {count} of {total} slowdowns were measured on {card}, whose shapes are "
                f"{typical:.1%} slower while those of the other cards are not. Check its clocks and cooling."
            )
    return None
