// The history page: the overall time, the nights with steps, and the subjects.

const PAGE_ROWS = 40;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("history-data").textContent);
const { nights, overall, subjects } = data;
const titles = nights.map((night) => night.day || night.name);

const steps = data.steps.map(([night, subject, change]) => ({ night, subject: subjects[subject], change }));
const stepsByNight = Map.groupBy(steps, (step) => step.night);
const stepsBySubject = Map.groupBy(steps, (step) => step.subject);
const stepsOf = (subject) => stepsBySubject.get(subject) ?? [];
const largestFirst = (some) => some.toSorted((a, b) => Math.abs(b.change) - Math.abs(a.change));

const timesOf = (series) => series.times.split(",").map(Number); // 0 stands for no time.
const verdictOf = (subject, night) => data.verdicts[subject.verdicts.at(night)] ?? "";
const buildOf = (night) => [nights[night].build, ...nights[night].labels].filter(Boolean).join(", ");
const toneOfChange = (change) => (change > 0 ? "regressed" : "improved");
const changeOver = (times) => times.findLast(Boolean) / times.find(Boolean) - 1;

// What has regressed now comes first, and then what has the largest step.
const urgency = (subject) =>
  (verdictOf(subject, -1) === "regressed" ? 1e9 : 0) + Math.abs(largestFirst(stepsOf(subject))[0]?.change ?? 0);
const urgencies = new Map(subjects.map((subject) => [subject, urgency(subject)]));
const ranked = subjects.toSorted((a, b) => urgencies.get(b) - urgencies.get(a));
const view = { listed: ranked, subject: ranked[0], night: null };

// Charts

// What tells a night's build from the one before, or all of it if nothing does.
function newInBuild(night) {
  const parts = (place) => [nights[place]?.build, ...(nights[place]?.labels ?? [])].filter(Boolean);
  const changed = parts(night).filter((part) => !parts(night - 1).includes(part));
  return changed.join(", ") || buildOf(night) || titles[night];
}

function describe(night, times, remark) {
  const accepted = nights[night].accepted && "accepted";
  const time = times[night] ? duration(times[night], 4) : "no time";
  const parts = [nights[night].day, time, remark, accepted, buildOf(night), nights[night].name];
  return parts.filter(Boolean).join(" \u00b7 ");
}

function summarise(times) {
  if (!times.some(Boolean)) return "";
  const since = titles[times.findIndex(Boolean)];
  return `${duration(times.findLast(Boolean))}, ${signed(changeOver(times))} since ${since}`;
}

function showOverall() {
  const series = overall[byId("setup").selectedIndex] ?? { times: "" };
  const times = timesOf(series);
  const ofSetup = Map.groupBy(steps.filter((step) => step.subject.setup === series.name), (step) => step.night);
  // The nights in which the line moves most get their builds written out first.
  const moveAt = (night) => times[night] / times.slice(0, night).findLast(Boolean) - 1 || 0;
  const marks = [...ofSetup.keys()].map((night) => {
    const change = moveAt(night);
    return { night, change, tone: toneOfChange(change), text: newInBuild(night) };
  });
  byId("overall-change").textContent = summarise(times);
  drawChart(byId("overall-chart"), {
    name: "The overall time by night",
    times,
    titles,
    marks: largestFirst(marks),
    toneOf: (night) => (nights[night].missing ? "missing" : ""),
    describe: (night) => describe(night, times, nights[night].missing && `${nights[night].missing} missing`),
  });
}

function showSubject() {
  const { subject } = view;
  const times = timesOf(subject);
  const toned = ["regressed", "improved"];
  byId("subject-name").textContent = subject.name;
  byId("subject-change").textContent = `${summarise(times)} \u00b7 ${subject.setup}`;
  drawChart(byId("subject-chart"), {
    name: `The time of ${subject.name} by night`,
    times,
    titles,
    marks: largestFirst(stepsOf(subject)).map(({ night, change }) => ({
      night,
      tone: toneOfChange(change),
      text: `${signed(change)} ${newInBuild(night)}`,
    })),
    toneOf: (night) => toned.find((tone) => tone === verdictOf(subject, night)) ?? "",
    describe: (night) => describe(night, times, verdictOf(subject, night)),
  });
  for (const row of byId("subject-rows").rows) row.ariaSelected = view.listed[row.sectionRowIndex] === subject;
}

// Tables

function addRow(body, cells, choose) {
  const row = Object.assign(body.insertRow(), { tabIndex: 0, onclick: choose });
  row.onkeydown = (event) => event.key === "Enter" && choose();
  for (const [text, className = ""] of cells) {
    Object.assign(row.insertCell(), { textContent: text, className, title: className === "name" ? text : "" });
  }
  return row;
}

function listSteps() {
  byId("no-steps").hidden = steps.length > 0;
  byId("step-table").hidden = steps.length === 0;
  for (const [night, found] of [...stepsByNight].reverse()) {
    const [largest] = largestFirst(found);
    const slower = found.filter((step) => step.change > 0).length;
    const before = timesOf(largest.subject).slice(0, night).findLastIndex(Boolean);
    const cells = [
      [titles[night]],
      [before < 0 ? "" : buildOf(before), "name"],
      [buildOf(night), "name"],
      [slower || "", "number toned regressed"],
      [found.length - slower || "", "number toned improved"],
      [signed(largest.change), `number toned ${toneOfChange(largest.change)}`],
      [largest.subject.name, "name"],
    ];
    addRow(byId("step-rows"), cells, () => {
      chooseNight(night);
      byId("subject").scrollIntoView();
    });
  }
}

function listMore() {
  const body = byId("subject-rows");
  for (const subject of view.listed.slice(body.rows.length, body.rows.length + PAGE_ROWS)) {
    const times = timesOf(subject);
    const isMeasured = times.some(Boolean);
    const cells = [
      [overall.length > 1 ? `${subject.name} on ${subject.setup}` : subject.name, "wrap"],
      [verdictOf(subject, -1), `toned ${verdictOf(subject, -1)}`],
      [isMeasured ? duration(times.findLast(Boolean)) : "", "number"],
      [isMeasured ? signed(changeOver(times)) : "", "number"],
      [stepsOf(subject).length || "", "number"],
    ];
    const row = addRow(body, cells, () => {
      view.subject = subject;
      showSubject();
    });
    drawSpark(row.insertCell(), times);
  }
  byId("more").hidden = body.rows.length === view.listed.length;
}

// A size or a short word must match whole: m=64 is not m=640, and "s" is part of almost anything.
function hasWord(subject, word) {
  const text = `${subject.name} ${subject.setup} ${verdictOf(subject, -1)}`.toLowerCase();
  return /^(..?|\w+=\d+)$/.test(word) ? text.split(/[\s[\];]/).includes(word) : text.includes(word);
}

function listSubjects() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const stepped = stepsByNight.get(view.night);
  const candidates = stepped ? largestFirst(stepped).map((step) => step.subject) : ranked;
  view.listed = candidates.filter((subject) => words.every((word) => hasWord(subject, word)));
  view.subject = view.listed[0] ?? view.subject;
  byId("all-nights").hidden = !stepped;
  byId("all-nights").textContent = stepped ? `With a step in ${titles[view.night]} \u00d7` : "";
  const counts = [view.listed, subjects].map((some) => some.length.toLocaleString("en"));
  byId("subject-count").textContent = counts.join(" of ");
  byId("subject-rows").replaceChildren();
  listMore();
  showSubject();
}

function chooseNight(night) {
  view.night = night;
  byId("filter").value = "";
  listSubjects();
}

for (const series of overall) byId("setup").add(new Option(series.name));
byId("setup").hidden = overall.length < 2;
byId("setup").addEventListener("change", showOverall);
byId("filter").addEventListener("input", listSubjects);
byId("all-nights").addEventListener("click", () => chooseNight(null));
byId("more").addEventListener("click", listMore);
// Unlike the event "resize", this also tells of the first width, which a frame may get late.
new ResizeObserver(() => {
  showOverall();
  showSubject();
}).observe(document.querySelector("header"));
showOverall();
listSteps();
listSubjects();
