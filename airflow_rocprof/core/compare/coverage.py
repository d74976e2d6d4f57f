"""What a comparison could not see: shapes that are missing, and timings that have no like in the history."""

from collections.abc import Collection, Iterator, Sequence

from airflow_rocprof.core.history.nights import Night
from airflow_rocprof.core.history.window import History
from airflow_rocprof.core.model.timings import Series, Setup


def missing_series(current: Night, recent: Sequence[Night]) -> list[Series]:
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
    measured = {series.shape for series in current.timings}
    absent = [series for series in expected if series.shape not in measured]
    by_shape = {series.shape: series for series in absent if series.setup in setups or not setups}
    return list(by_shape.values())


def uncompared_series(current: Night, history: History, judged: Collection[Series]) -> list[Series]:
    """The new series, but for the shapes that were merely added to the benchmark."""
    judged_setups = {series.setup for series in judged}
    new = [series for series in current.timings if series not in judged]
    earlier_shapes = {series.shape for night in history.nights for series in night.timings} if new else set()
    return [series for series in new if series.setup not in judged_setups or series.shape in earlier_shapes]


def reasons(uncompared: Sequence[Series], history: History, judged: Collection[Series]) -> Iterator[str]:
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
        if setup in judged_setups:
            yield f"Some shapes were measured on {setup} for the first time. Before: {before}."
        elif setup in known_setups and uncompared[0].shape.launch:
            yield f"{nothing}: the earlier nights have other kernels, or other launch sizes."
        elif setup in known_setups:
            yield f"{nothing}: the earlier nights have other shapes, or another problem_key."
        elif others:
            differs = f"{nothing}: the device model or method differs. This run: {setup}. Before: {before}."
            yield differs + _advice(setup, others)
        else:
            yield f"{nothing}: there are no earlier timings."


def _advice(setup: Setup, earlier: Sequence[Setup]) -> str:
    """The bench programs have two ways of timing. Only the method of the default one names a timer."""
    program = setup.method.partition("+")[0]
    methods = [other.method for other in earlier if other.method.startswith(f"{program}+")]
    if "-timer" not in setup.method or not methods or any("-timer" in method for method in methods):
        return ""
    return (
        " Timings are now taken without the profiler, after a warm-up and with a rotating buffer."
        " The workload option one_pass=true keeps the earlier way, and its history."
    )
