import json
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from msgspec.structs import replace

from airflow_rocprof.core.model.comparisons import AbResult, NightResult, Pairing
from airflow_rocprof.core.model.shard_result import BuildRecord
from airflow_rocprof.core.model.subjects import Kernel
from airflow_rocprof.core.model.verdicts import AbVerdict, NightLabel, NightVerdict
from airflow_rocprof.core.report.exports import as_json, as_junit, as_markdown, as_table
from tests.two_builds import shapes_of

ODD = "a|b\\|` <img src=x> [l](u) @all\n# \x1b[31m\x00é"


def comparison_of(*verdicts, text="", digests="ab", **fields):
    entries = [
        AbVerdict(subject=replace(shape, problem_key=text), verdict=verdict, change=0.1, causes=(text,))
        for shape, verdict in zip(shapes_of(len(verdicts)), verdicts, strict=True)
    ]
    entries = [replace(entry, low=0.05, high=0.15, rounds=5, device_model=text) for entry in entries]
    a, b = (BuildRecord(name=text or "main", digest=digest) for digest in digests)
    return AbResult(verdicts=entries, paired=Pairing(a=a, b=b), notes=[text] if text else [], **fields)


def html_of(comparison):
    return MarkdownIt("commonmark").enable("table").render(as_markdown(comparison))


def test_markdown_leads_with_the_answer_and_has_the_intervals():
    page = html_of(comparison_of("regressed", "unchanged", "improved"))

    assert page.startswith("<h3>Failed: B is slower on 1 of 3 shapes</h3>")
    assert page.count("+5.0% to +15.0%</td>") == 2


def test_a_comment_stays_within_the_limit_of_a_pull_request():
    comparison = comparison_of(*["regressed", "missing", "improved", "noisy"] * 500, text="x" * 5000)

    assert len(as_markdown(comparison)) < 65536
    assert "and 480 more regressed" in as_markdown(comparison)


def test_users_text_stays_text_in_every_format():
    comparison = comparison_of("regressed", text=ODD)

    page = html_of(comparison)
    assert not any(tag in page for tag in ("<img", "<a ", "<h1"))
    assert page.count("</code></td>") == 2
    assert "<img src=x>" in ElementTree.fromstring(as_junit(comparison)).find(".//testcase").get("name")
    assert not {"\x1b", "\x00"} & set(as_table(comparison) + as_markdown(comparison) + as_json(comparison))


def test_one_build_twice_is_the_first_thing_said():
    comparison = comparison_of("unchanged", digests="aa")

    for export in (as_table, as_markdown):
        assert "SAME BUILD TWICE" in export(comparison).splitlines()[0]
    assert "SAME BUILD" in ElementTree.fromstring(as_junit(comparison)).find(".//skipped").get("message")


def test_json_tells_one_kernel_in_two_commands_apart():
    kernels = [Kernel("softmax", "512x1x1", "256x1x1", command) for command in ("train", "serve")]
    night = NightResult(
        of="kernels", verdicts=[NightVerdict(subject=each, verdict="new") for each in kernels]
    )

    assert [entry["command"] for entry in json.loads(as_json(night))] == ["train", "serve"]


def test_junit_fails_where_the_command_does():
    mixed = comparison_of("regressed", "missing", "noisy", "unchanged", "improved")
    strict = comparison_of("new", uncompared=1, strict=True)

    totals = [ElementTree.fromstring(as_junit(each))[0].attrib for each in (mixed, strict)]

    assert totals[0].items() >= {"tests": "5", "failures": "1", "errors": "1", "skipped": "1"}.items()
    assert totals[1]["failures"] == "1"


def test_a_night_has_no_intervals_and_says_since_when():
    (shape,) = shapes_of(1)
    entry = NightVerdict(subject=shape, verdict="regressed", change=0.1, first_bad=NightLabel(name="n7"))
    night = NightResult(verdicts=[entry])

    (listed,) = json.loads(as_json(night))
    assert "low" not in listed
    assert listed["first_bad"] == {"name": "n7"}
    assert "first slow in n7" in as_markdown(night)
    assert "Nights</th>" in html_of(night)
