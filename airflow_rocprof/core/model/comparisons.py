"""The result of each question, as ``verdicts.json`` and a manifest store it: a night, an A/B or a tuning."""

import shlex
from collections import Counter
from typing import Any, Generic, Literal, TypeAlias, TypeVar, get_args

import msgspec

from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Shape, Subjects
from airflow_rocprof.core.model.verdicts import (
    AbVerdict,
    NightVerdict,
    SubjectVerdict,
    Verdict,
    WholeVerdict,
    interval_text,
)
from airflow_rocprof.core.util.documents import Document, convert_stored
from airflow_rocprof.core.util.locations import local_path, name_of
from airflow_rocprof.core.util.terminal import count_of, printable_line, shortened

Outcome = Literal["passed", "failed", "undecided"]
TunerName = Literal["hipblaslt", "tunableop"]
TUNING_FILE = "tuning.txt"
TUNING_FILES: dict[TunerName, str] = {"hipblaslt": TUNING_FILE, "tunableop": "tunableop_results.csv"}
_LONGEST_LINE = 1000
"""Room for a shape with its causes. A kernel's name may be longer."""
_NAMED_SUBJECTS = 10
_NAMED_TUNED = 5
_MOST_OF_THE_LOSS = 0.9

V = TypeVar("V", bound=SubjectVerdict)


class Comparison(Document, Generic[V], kw_only=True):
    """What all three have: a verdict for each subject and for the whole, an outcome and a message."""

    format_version: int = 1
    of: Subjects = "shapes"
    verdicts: list[V]
    failure: str = ""
    """Why the run fails whatever its verdicts are: a shard failed, or no kernel was recorded."""
    overall: WholeVerdict | None = None
    """None if nothing was compared."""
    span: WholeVerdict | None = None
    """Of an application."""
    geomean_change: float | None = None
    """Geometric mean of the changes of all subjects that have one."""
    weighted_change: float | None = None
    """That of ``overall``, if there are call counts."""
    notes: list[str] = []
    """A sentence each: why nothing is comparable, which packages were skipped, which card is slow."""
    uncompared: int = 0
    """How many subjects were measured in a way that the baseline was not. No timings at all count as 1."""
    uncompared_reasons: list[str] = []
    """Those of the notes that say why."""
    strict: bool = False
    """Whether it is a failure that something could not be compared."""
    disturbed: list[str] = []
    """A sentence for each shard whose timings were taken beside another process."""

    @classmethod
    def from_stored(cls, fields: dict[str, Any]) -> Any:
        """All questions share one format, in which a field tells them apart."""
        kind = TuningResult if fields.get("tuning") else AbResult if fields.get("paired") else NightResult
        return convert_stored(fields, kind)

    def stored(self) -> object:
        verdicts = [msgspec.structs.replace(entry, subject=entry.subject.stored()) for entry in self.verdicts]
        fields = msgspec.structs.asdict(self) | {"verdicts": verdicts}
        of_other_questions = {"paired": None, "tuning": None, "first_night": False, "package": ""}
        return fields | {name: empty for name, empty in of_other_questions.items() if name not in fields}

    @property
    def outcome(self) -> Outcome:
        """The one rule, for commands, operators, pages and exports."""
        if self.failure or self.fails_on_timings or any(each.verdict == "missing" for each in self.verdicts):
            return "failed"
        return "undecided" if self.undecided_reasons() else "passed"

    @property
    def passed(self) -> bool:
        return self.outcome == "passed"

    @property
    def fails_on_timings(self) -> bool:
        """Whether the timings fail the run. Missing shapes and failed shards are not counted here."""
        return self.fails_strictly or self.is_proved_slower

    @property
    def is_slower(self) -> bool:
        return bool(self.slower_wholes()) or any(entry.fails for entry in self.verdicts)

    @property
    def is_proved_slower(self) -> bool:
        """If another process used a GPU, only a subject that regressed on an idle one counts."""
        if self.disturbed:
            return any(entry.fails and not entry.disturbed for entry in self.verdicts)
        return self.is_slower

    @property
    def lacks_baseline(self) -> bool:
        return self.uncompared > 0

    @property
    def fails_strictly(self) -> bool:
        return self.strict and self.lacks_baseline

    def undecided_reasons(self) -> list[str]:
        """Why a run that did not fail has not passed either, and what would decide it."""
        return self._disturbances() + ([self._how_to_compare()] if self.lacks_baseline else [])

    def _disturbances(self) -> list[str]:
        return [f"{why} Measure again on an idle GPU." for why in self.disturbed]

    def _how_to_compare(self) -> str:
        raise NotImplementedError

    def builds(self) -> tuple[BuildRecord, BuildRecord] | None:
        """The baseline's build, and the one that was judged."""
        raise NotImplementedError

    def reproducible(self) -> list[V]:
        """The subjects that make the run slower, as far as a bench program timed them."""
        return [entry for entry in self.losers() if entry.run]

    def wholes(self) -> list[WholeVerdict]:
        """The overall time, and an application's span."""
        return [each for each in (self.overall or self._unjudged_overall(), self.span) if each]

    def _unjudged_overall(self) -> WholeVerdict | None:
        """Earlier releases stored only the change, and each kernel's total time."""
        if not self.failure and (before := sum(entry.baseline_total_ns or 0 for entry in self.verdicts)):
            now = sum(entry.total_ns or 0 for entry in self.verdicts)
            return WholeVerdict(of="calls", change=now / before - 1, ns=now, baseline_ns=before)
        low, high = self.interval or (None, None)
        if self.weighted_change is not None:
            return WholeVerdict(of="calls", change=self.weighted_change, low=low, high=high)
        if self.geomean_change is not None:
            return WholeVerdict(of="geomean", change=self.geomean_change, low=low, high=high)
        return None

    def slower_wholes(self) -> list[WholeVerdict]:
        return [each for each in self.wholes() if each.verdict == "regressed"]

    def losers(self) -> list[V]:
        """The subjects that make the run slower, by the time that they lose.

        These are the regressed ones. Where only the whole is slower, they are ``losing_most``.
        """
        regressed = [entry for entry in self.ranked("regressed") if entry.fails]
        is_slower = self.overall is not None and self.overall.verdict == "regressed"
        return regressed or (self.losing_most() if is_slower else [])

    def losing_most(self) -> list[V]:
        """The fewest subjects that have nine tenths of all the time that is lost, whatever their verdicts."""
        by_change = self.overall is not None and self.overall.of == "geomean"  # There all weigh the same.
        losses = [((each.change or 0) if by_change else each.lost_ns, each) for each in self.verdicts]
        left, entries = _MOST_OF_THE_LOSS * sum(loss for loss, _ in losses if loss > 0), []
        for loss, entry in sorted(losses, key=lambda pair: -pair[0]):
            if left <= 0:
                break
            entries.append(entry)
            left -= loss
        return entries

    @property
    def noun(self) -> str:
        """What one of its subjects is called."""
        return self.of.removesuffix("s")

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of the overall change."""
        low, high = (self.overall.low, self.overall.high) if self.overall else (None, None)
        return None if low is None or high is None else (low, high)

    def counts(self) -> dict[str, int]:
        """The number of subjects for every verdict, even 0, and of those ``uncompared`` if there are any."""
        counts = self._verdict_counts()
        return counts | {"uncompared": self.uncompared} if self.uncompared else counts

    def _verdict_counts(self) -> dict[str, int]:
        found = Counter(entry.verdict for entry in self.verdicts)
        possible = (each for each in get_args(Verdict) if each != "vanished" or self.of == "kernels")
        return {verdict: found[verdict] for verdict in possible}

    def ranked(self, verdict: Verdict) -> list[V]:
        """The subjects with one verdict, largest change first. Regressions go by the time that they lose."""
        entries = (entry for entry in self.verdicts if entry.verdict == verdict)
        if verdict == "regressed":
            return sorted(entries, key=lambda entry: (-entry.lost_ns, -(entry.change or 0)))
        return sorted(entries, key=lambda entry: -abs(entry.change or 0))

    def other_calls(self, verdict: Verdict) -> list[V]:
        """The kernels with one verdict whose number of calls changed, by the time that this took or saved."""
        entries = (entry for entry in self.verdicts if entry.verdict == verdict and entry.has_other_calls)
        return sorted(entries, key=lambda entry: -abs((entry.total_ns or 0) - (entry.baseline_total_ns or 0)))

    def title(self) -> str:
        """The outcome in a few words."""
        counts = self.counts()
        if self.disturbed and self.outcome == "undecided":
            return "Another process used the GPU"
        if failing := sum(entry.fails and not entry.disturbed for entry in self.verdicts):
            return self._title_of_regressions(failing)
        if slower := self.slower_wholes():
            what = "time from the first kernel to the last" if slower[0].of == "span" else "overall time"
            return f"The {what} grew by {slower[0].change:.1%}"
        if counts["missing"]:
            return f"{self._of_all(counts['missing'])} {'is' if counts['missing'] == 1 else 'are'} missing"
        if self.failure:
            return "Not everything was measured" if self.of == "kernels" else "A shard failed"
        if self.uncompared or counts["new"] == len(self.verdicts):
            return "Not everything could be compared"
        if counts["regressed"] and self.passed:
            return f"{self._of_all(counts['regressed'])} regressed, by too little time to matter"
        return self._title_without_regressions()

    def _title_of_regressions(self, count: int) -> str:
        raise NotImplementedError

    def _title_without_regressions(self) -> str:
        raise NotImplementedError

    def _of_all(self, count: int) -> str:
        return f"{count:,} of {count_of(len(self.verdicts), self.noun)}"

    def headline(self) -> str:
        """The counts and the overall change, in one line."""
        counts = [f"{count} {verdict}" for verdict, count in self._verdict_counts().items() if count]
        sentences = [f"{self.of.capitalize()}: {', '.join(counts) or 'none'}", *map(str, self.wholes())]
        calls_before = sum(entry.baseline_call_count or 0 for entry in self.verdicts)
        if calls_before and not self.failure:
            calls = sum(entry.call_count or 0 for entry in self.verdicts)
            sentences.append(f"Calls: {calls_before:,} -> {calls:,}")
        return ". ".join(sentences) + "."

    def alert(self) -> str:
        """Why the verdicts may say less than they seem to. It comes before all else, and is mostly empty."""
        if not self.uncompared:
            return printable_line(self.failure)
        is_measured = any(entry.verdict not in ("missing", "vanished") for entry in self.verdicts)
        what = f"{self.uncompared} of {len(self.verdicts)} {self.of}" if is_measured else "the whole run"
        strictly = "In a strict comparison that is a failure." if self.fails_strictly else ""
        sentences = (f"NOT COMPARED: {what}.", *self.uncompared_reasons, strictly, self.failure)
        return printable_line(" ".join(filter(None, sentences)))

    def undecided_text(self) -> str:
        """Empty unless the run is undecided."""
        return (
            printable_line(f"Undecided. {' '.join(self.undecided_reasons())}")
            if self.outcome == "undecided"
            else ""
        )

    def other_notes(self) -> list[str]:
        """Those that neither the alert nor ``undecided_text`` gives."""
        notes = [*self.disturbed, *self.notes] if self.outcome == "failed" else self.notes
        return [printable_line(note) for note in notes if note not in self.uncompared_reasons]

    def advice(self) -> str:
        """What to do next, if there is a usual step."""
        return ""

    def message(self) -> str:
        """The answer in a few lines, for a log or a notification. It names the worst subjects."""
        groups = self._slower() | {
            "loses most": [entry for entry in self.losers() if not entry.fails],
            "missing": self.ranked("missing"),
            "new": self.other_calls("new"),
            "vanished": self.other_calls("vanished"),
            "with other calls": self.other_calls("unchanged"),
        }
        lines = [self.alert(), self.undecided_text(), self.headline()]
        for label, entries in groups.items():
            lines += [
                f"{label}: {shortened(str(entry), _LONGEST_LINE)}" for entry in entries[:_NAMED_SUBJECTS]
            ]
            if len(entries) > _NAMED_SUBJECTS:
                lines.append(f"... and {len(entries) - _NAMED_SUBJECTS} more {label}.")
        return "\n".join(filter(None, [*lines, *self.other_notes(), self.advice()]))

    def _slower(self) -> dict[str, list[V]]:
        return {"regressed": self.ranked("regressed")}


AnyComparison: TypeAlias = Comparison[Any]


class NightResult(Comparison[NightVerdict], kw_only=True):
    """A night against its history."""

    first_night: bool = False
    """True for the run that starts a history, which passes even when strict."""
    package: str = ""
    """Where the package or CSV that was judged lies, or is going to."""
    slowed_between: tuple[BuildRecord, BuildRecord] | None = None
    """If a bench program timed a slowdown, the builds of the last good night and of this one."""

    def builds(self) -> tuple[BuildRecord, BuildRecord] | None:
        return self.slowed_between

    @property
    def lacks_baseline(self) -> bool:
        return super().lacks_baseline and not self.first_night

    def _how_to_compare(self) -> str:
        return "No earlier night was measured in the same way. Later runs can be compared with this one."

    def suspects(self) -> list[NightVerdict]:
        """The subjects to measure again, by the time that they lose. Standing regressions come last."""
        entries = [entry for entry in self.verdicts if entry.is_suspect]
        entries.sort(key=lambda entry: (entry.standing, -entry.lost_ns))
        if self.overall and self.overall.is_suspect:
            entries += [entry for entry in self.losing_most() if not entry.is_suspect]
        return entries

    def on_slower_machine(self) -> list[NightVerdict]:
        return [entry for entry in self.ranked("noisy") if entry.is_machine_slower]

    def advice(self) -> str:
        if not self.package or not self.is_slower or self.disturbed:  # Spoiled times are not to be accepted.
            return ""
        ways = []
        if local_path(self.package):
            ways.append(f"run `airflow-rocprof accept {shlex.quote(self.package)}`")
        if self.package.endswith(".rpdb"):
            ways.append(f"trigger the DAG rocprof_accept with the package {name_of(self.package)}")
        return printable_line(f"To accept the slowdown, {', or '.join(ways)}.") if ways else ""

    def _slower(self) -> dict[str, list[NightVerdict]]:
        regressed = self.ranked("regressed")
        return {
            "regressed": [entry for entry in regressed if not entry.standing],
            "still regressed": [entry for entry in regressed if entry.standing],
            "on a slower machine": self.on_slower_machine(),
        }

    def _title_of_regressions(self, count: int) -> str:
        return f"{self._of_all(count)} regressed"

    def _title_without_regressions(self) -> str:
        if slowed := len(self.on_slower_machine()):
            return f"No shape regressed, but the machine is slower on {self._of_all(slowed)}"
        return f"No {self.noun} regressed"


class Pairing(msgspec.Struct, kw_only=True):
    a: BuildRecord
    b: BuildRecord
    low: float | None = None
    high: float | None = None
    """The interval of the overall change."""
    min_change: float | None = None
    """The smallest change that counted."""
    named_twice: bool = False
    """True if the user gave one build as both A and B, to see the noise."""

    def warning(self) -> str:
        """Empty unless the two builds are one and the same."""
        if not self.a.digest or self.a.digest != self.b.digest:
            return ""
        return printable_line(
            f"SAME BUILD TWICE: {self.a.name} and {self.b.name} have the same programs, libraries and "
            "variables, as far as we can see. This A/B shows only the noise."
        )


class AbResult(Comparison[AbVerdict], kw_only=True):
    """Build B against build A."""

    paired: Pairing

    @property
    def interval(self) -> tuple[float, float] | None:
        low, high = self.paired.low, self.paired.high
        return None if low is None or high is None else (low, high)

    def builds(self) -> tuple[BuildRecord, BuildRecord]:
        return self.paired.a, self.paired.b

    def undecided_reasons(self) -> list[str]:
        reasons = super().undecided_reasons()
        # An A/B of an earlier release has no ``overall``, and does not say how its builds were given.
        if self.overall and self.paired.warning() and not self.paired.named_twice:
            reasons.append("A and B ran the same software. Check the paths in both builds.")
        if self.overall and self.overall.needs:
            reasons.append(
                f"B may be up to {self.overall.high or 0:.1%} slower overall. It takes {self.overall.needs}."
            )
        return reasons

    def _how_to_compare(self) -> str:
        return "It takes two or more rounds in which both builds were measured in the same way."

    def alert(self) -> str:
        return f"{self.paired.warning()} {super().alert()}".strip()

    def title(self) -> str:
        is_same = self.outcome != "failed" and self.paired.warning()
        return "A and B are the same build" if is_same else super().title()

    def _title_of_regressions(self, count: int) -> str:
        return f"B is slower on {self._of_all(count)}"

    def _title_without_regressions(self) -> str:
        if self.overall and self.overall.needs:
            return "A slowdown of the whole cannot be ruled out"
        if self.overall and self.overall.verdict == "improved":
            return f"B takes {-self.overall.change:.1%} less time overall"
        counts = self.counts()
        if counts["noisy"]:
            return f"No slowdown found, but {self._of_all(counts['noisy'])} too noisy to tell"
        if counts["improved"]:
            return f"B is faster on {self._of_all(counts['improved'])}, and slower on none"
        return f"B is slower on no {self.noun}"


class TunedShape(msgspec.Struct, kw_only=True, omit_defaults=True):
    shape: Shape
    call_count: int
    before_ns: float
    after_ns: float
    low: float | None = None
    high: float | None = None
    """The interval of the change, for a shape that the file has an entry for."""
    solution_before: str = ""
    solution_after: str = ""
    reason: str = ""
    """Why the file has no entry for it. Empty if it has one."""
    label: str = ""
    verified: bool = False
    """Whether its result with the entry was found to be right. An entry with a wrong result is not kept."""
    apis: dict[str, bool] = {}
    """For each of the library's APIs that was tried, whether it ran the entry."""
    own_kernels: str = ""
    """Those in which a server runs this layer of a model, so that no entry reaches it."""

    @property
    def saved_ns(self) -> float:
        return 0.0 if self.own_kernels else self.call_count * (self.before_ns - self.after_ns)

    @property
    def ignored_by(self) -> list[str]:
        """The APIs that did not run an entry which another did."""
        return [api for api, took in self.apis.items() if not took] if any(self.apis.values()) else []


class Tuning(msgspec.Struct, kw_only=True):
    shapes: list[TunedShape]
    """By the time saved, most first."""
    entries: int = 0
    text: str = ""
    """The content of the file. Empty if there is none to hand over."""
    library_version: str = ""
    """What the file is for: one hipBLASLt's git version, or TunableOp's validators."""
    low: float | None = None
    high: float | None = None
    """The interval of ``change``."""
    errors: list[str] = []
    tuner: TunerName = "hipblaslt"
    of_model: bool = False
    """Whether the shapes come from a model's config, and not from calls that reached the library."""

    @property
    def file(self) -> str:
        return TUNING_FILES[self.tuner]

    @property
    def before_ns(self) -> float:
        return sum(each.call_count * each.before_ns for each in self.shapes)

    @property
    def after_ns(self) -> float:
        return self.before_ns - sum(each.saved_ns for each in self.shapes)

    @property
    def change(self) -> float:
        """Of the time that all calls of all shapes take."""
        return self.after_ns / self.before_ns - 1 if self.before_ns else 0.0

    def summary(self) -> str:
        """What the file holds and gains."""
        lines = [f"Entries in {self.file}: {self.entries:,}. Shapes measured: {len(self.shapes):,}."]
        if self.entries:
            times = f"{self.before_ns / 1e6:,.3f} ms before, {self.after_ns / 1e6:,.3f} ms after"
            interval = interval_text(self.low, self.high)
            lines.append(f"Their calls take {times}: {self.change:+.1%} (95% interval: {interval}).")
        return "\n".join(map(printable_line, [*lines, *self.remarks()]))

    def remarks(self) -> list[str]:
        """Whether the entries give right results, and which callers get the gain."""
        tuned, remarks = [each for each in self.shapes if not each.reason], []
        if unchecked := [each for each in tuned if not each.verified]:
            remarks.append(f"NOT CHECKED: the results with the entries of {_named(unchecked)}.")
        elif tuned:
            remarks.append("Every entry's result was checked against a reference.")
        for api in dict.fromkeys(api for each in self.shapes for api in each.apis):
            if ignored := [each for each in self.shapes if api in each.ignored_by]:
                remarks.append(f"Callers of the library's {api} API get no gain on {_named(ignored)}.")
            elif tuned and all(each.apis.get(api) for each in tuned):
                remarks.append(f"Callers of the library's {api} API get every entry.")
        for kernels in dict.fromkeys(each.own_kernels for each in self.shapes if each.own_kernels):
            bypassed = [each for each in self.shapes if each.own_kernels == kernels]
            remarks.append(f"No gain is counted where a server runs {kernels}, on {_named(bypassed)}.")
        if self.of_model and tuned:
            remarks.append(
                "SGLang with SGLANG_USE_AITER=1, as in many ROCm images, and vLLM with VLLM_ROCM_USE_AITER=1 "
                "send layers of any size to aiter. The file reaches only what aiter hands on to PyTorch."
            )
        return remarks


def _named(shapes: list[TunedShape]) -> str:
    names = ", ".join(f"{each.label} {each.shape}".strip() for each in shapes[:_NAMED_TUNED])
    rest = f", and {len(shapes) - _NAMED_TUNED:,} more in the report" if shapes[_NAMED_TUNED:] else ""
    return f"{count_of(len(shapes), 'shape')}: {names}{rest}"


class TuningResult(AbResult, kw_only=True):
    """A tuning file, with the A/B of the build without it and with it."""

    tuning: Tuning

    @property
    def fails_on_timings(self) -> bool:
        """An entry may slow one shape for the sake of another that shares it, which is no regression."""
        return bool(self.tuning.errors)

    def undecided_reasons(self) -> list[str]:
        """The file holds only entries that were proved, unless that was beside another process."""
        return self._disturbances()

    def message(self) -> str:
        errors = map(printable_line, [*self.tuning.errors, self.failure])
        lines = [*errors, self.undecided_text(), self.tuning.summary()]
        return "\n".join(filter(None, lines))
