"""A comparison as JUnit XML, which CI servers show as test results: a test case for each shape."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from airflow_rocprof.core.model.timings import series_of
from airflow_rocprof.core.model.verdicts import Comparison
from airflow_rocprof.core.util.printable import printable_line

_OUTCOMES = {
    "regressed": "failure",
    "missing": "error",
    "noisy": "skipped",
    "new": "skipped",
    "vanished": "skipped",
}
_TOTALS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def as_junit(comparison: Comparison) -> str:
    name = "airflow-rocprof ab" if comparison.paired else "airflow-rocprof compare"
    root = Element("testsuites", name=name)
    suite = SubElement(root, "testsuite", name=name)
    if alert := comparison.alert():
        case = SubElement(suite, "testcase", classname=name, name="comparable")
        fails = comparison.failure or comparison.fails_strictly
        SubElement(case, "failure" if fails else "skipped", message=alert)
    for entry in comparison.verdicts:
        setup, shape = printable_line(str(series_of(entry).setup)), printable_line(str(entry.shape))
        case = SubElement(suite, "testcase", classname=setup, name=shape)
        description = f"{entry.verdict}: {entry}"
        if outcome := _OUTCOMES.get(entry.verdict):
            SubElement(case, outcome, message=description)
        else:
            SubElement(case, "system-out").text = description
    SubElement(suite, "system-out").text = comparison.message()
    for total, tag in {"tests": "testcase", **_TOTALS}.items():
        root.attrib[total] = suite.attrib[total] = str(len(list(suite.iter(tag))))
    indent(root)
    # ASCII with character references is the same file whatever the terminal's encoding.
    return str(tostring(root, encoding="us-ascii"), "ascii")
