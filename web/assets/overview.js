// The top of the page: who suffers, what waits and why, and the findings.

const [QUEUES_IN_VIEW, ITEMS_IN_VIEW, NAMES_IN_VIEW, MOST_ITEMS, MOST_MATCHES] = [4, 3, 4, 300, 10];

function firstOf(items, shown, key, draw, join = (parts) => parts) {
  const rest = items.length - shown;
  return [
    join(items.slice(0, shown).map(draw)),
    rest > 0 && folded(key, `${rest.toLocaleString("en")} more`, join(items.slice(shown, MOST_ITEMS).map(draw)),
      items.length > MOST_ITEMS && aside(`The first ${MOST_ITEMS} are shown. Search or filter for the rest.`)),
  ];
}

function drawOverview(run, view, card, isCompared) {
  const shown = isCompared ? 1 : ITEMS_IN_VIEW;
  const heading = (text) => element("h2", {}, text, isCompared && `: ${run.label}`);
  const impact = run.impact.filter((each) => !view.queue || each.queue === view.queue);
  const harm = ({ queue, text, since, until }) => paragraph(link(run, `Queue ${queue}`, "queue", queue),
    since != null && [" ", element("time", {}, `(${period(run, since, until, until >= run.end)})`)], `: ${text}.`);
  card.querySelector(".impact").hidden = !impact.length;
  refill(card.querySelector(".impact"), heading("Who suffers"), firstOf(impact, QUEUES_IN_VIEW, "queues", harm));
  refill(card.querySelector(".waits"), listWaits(run, view, heading, shown));
  refill(card.querySelector(".findings"), heading("Findings"), listFindings(run, view, shown));
}

const causeOf = ({ cause, confidence }) => [element("b", { className: "cause" }, cause), confidence && element("span", { className: "faint" }, ` ${confidence}`)];

// The longest wait of each cause and queue speaks for the rest.
function listWaits(run, view, heading, shown) {
  const waits = run.waits.filter((wait) => matches(wait.job, view));
  const groups = new Map();
  for (const wait of waits) {
    const key = `${wait.cause} ${wait.confidence} ${wait.queue}`;
    (groups.get(key) ?? groups.set(key, []).get(key)).push(wait);
  }
  const name = (wait) => element("span", { className: "waiter" }, jobLink(run, wait.job), wait.seconds > 0 && [" ", element("time", {}, duration(1000 * wait.seconds))]);
  const group = ([key, own]) => element("div", { className: "item" },
    paragraph(causeOf(own[0]), own[0].queue && ` in queue ${own[0].queue}`, own[0].since != null && [" ", element("time", {}, period(run, own[0].since, run.end, true))]),
    paragraph(sentence(own[0].summary)),
    firstOf(own, NAMES_IN_VIEW, key, name, (names) => paragraph(joined(names, ", "))));
  const count = waits.length < run.waits.length ? `${waits.length} of ${counted(run.waits.length, "job")}` : counted(waits.length, "job");
  return [
    heading(`Waiting ${run.isLive ? "now" : "at the end"}${run.waits.length ? `, ${count}` : ""}`),
    !run.waits.length && paragraph("The log shows no job that waits."),
    firstOf([...groups], shown, "causes", group),
  ];
}

function listFindings(run, view, shown) {
  const concerns = (finding) => (finding.job ? matches(finding.job, view)
    : (!view.queue || !finding.subject.startsWith("queue/") || finding.subject === `queue/${view.queue}`) && hasTerms(finding.words, view.search));
  const findings = run.findings.filter(concerns);
  const verdict = (text) => element("span", { className: "verdict" }, text);
  const crash = ({ cause, since, until, sources }) => element("div", { className: "item finding defect" },
    paragraph(verdict("crash"), " ", element("time", {}, period(run, since, until))), paragraph(`The scheduler crashed: ${cause}`), aside(sources.join(", ")));
  const finding = (each) => element("div", { className: `item finding ${each.verdict}` },
    paragraph(joined([verdict(each.verdict), element("span", { className: "faint" }, each.rule), link(run, each.label, "finding", each.id),
      element("time", {}, period(run, each.since, each.until, each.ongoing))], " ")),
    paragraph(each.summary),
    folded(each.id, "Evidence and remedy", each.details.map((detail) => paragraph(detail)), paragraph(element("b", {}, "Remedy: "), each.remedy), aside(each.sources.join(", "))));
  const gap = ({ rule, needs, command }) => paragraph(`${rule} needs ${needs}`, command && [": ", element("code", {}, command)]);
  const none = run.findings.length ? "None matches the search and the filters." : run.without_findings;
  return [
    firstOf(run.crashes, shown, "crashes", crash),
    findings.length ? firstOf(findings, Math.max(shown - 1, 1), "findings", finding) : paragraph(none),
    run.unchecked.length > 0 && folded("unchecked", `${counted(new Set(run.unchecked.map((each) => each.rule)).size, "rule")} lacked evidence`, run.unchecked.map(gap)),
  ];
}

function drawMatches(run, view) {
  const found = view.search.trim() && jobsInView(run, view);
  refill(byId("matches"), found && [
    found.length ? `${counted(found.length, "job")}: ` : `No job matches${view.queue || view.namespace ? " within the filters" : ""}.`,
    !found.length && run.isLive && [" ", link(run, "Ask the whole log", "ask")],
    joined(found.slice(0, MOST_MATCHES).map((job) => jobLink(run, job)), ", "), found.length > MOST_MATCHES && ", …",
  ]);
}
