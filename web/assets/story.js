// The story of the chosen job or eviction.

const MOST_LINKS = 12;

const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\"'\"'")}'`);

function whyCommand(run, ...words) {
  const command = ["lahar", "why", ...words, ...(run.log ? ["--log", run.log] : [])];
  return aside(element("code", {}, command.map(quoted).join(" ")));
}

// Other jobs and their pods become links.
function linked(run, own, text) {
  return text.split(/((?:[\w.-]+\/)?\w[\w.-]*\w)/).map((word, index) => {
    const job = index % 2 && /[/-]/.test(word) && (run.byName.get(word) ?? run.byName.get(`${own?.namespace}/${word}`));
    return job && job !== own ? link(run, word, "job", job.subject) : word;
  });
}

// `between` goes under the headline.
function account(run, own, { headline, statements }, between) {
  const note = ({ basis, sources }) => element("small", { title: sources.join("\n") }, ` ${[basis, ...sources.slice(0, 2)].join(", ")}`);
  const item = (fact) => element("li", {}, linked(run, own, fact.text), note(fact),
    fact.details.length > 0 && element("ul", {}, fact.details.map((detail) => element("li", {}, linked(run, own, detail)))));
  return [element("h3", {}, linked(run, own, headline.text), note(headline)), between, element("ul", {}, statements.map(item))];
}

function lacking(answer) {
  if (!answer) return paragraph("This page holds no more on it. This command does:");
  return answer.error ? element("p", { className: "trouble" }, answer.error.message) : element("p", { className: "faint pending" }, "Working it out…");
}

function tellEviction(run, eviction, source) {
  const { victim, preemptor, at } = eviction;
  const answer = source.eviction(run, eviction);
  const together = victim?.evictions.filter((other) => other !== eviction && Math.abs(other.at - at) < 1000) ?? [];
  return {
    title: `Why ${eviction.pod} was evicted`,
    parts: [
      element("p", { className: "parties" }, joined([victim && element("span", {}, "Victim: ", jobLink(run, victim, at)),
        preemptor && element("span", {}, `For${eviction.inferred ? " (inferred)" : ""}: `, jobLink(run, preemptor, at))], " · ")),
      answer?.value ? account(run, victim, answer.value.accounts[0]) : lacking(answer),
      together.length > 0 && paragraph("Under the same mark: ", joined(together.map((other) => evictionLink(run, other, other.pod)), ", ")),
      whyCommand(run, "pod", eviction.pod, "--uid", eviction.uid),
      victim && lifeOf(run, victim),
    ],
  };
}

function tellJob(run, job, at, source) {
  const span = spanAt(job, at);
  const lasts = span && at <= span.end;
  const isWaiting = lasts && WAITS.has(span.state);
  const wait = (at >= run.end || (isWaiting && span.end >= run.end && !source.isLive)) && job.wait;
  const state = lasts ? joined([STATE_WORDS[span.state], period(run, wait?.since ?? span.start, span.end, span.end >= run.end)], " ") : wait ? "waiting" : job.spans.length ? "no pod waiting or running" : "not on the timeline";
  const answer = isWaiting || wait || (source.isLive && !(at < job.spans[0]?.start)) ? source.job(run, job, at) : undefined;
  const moment = answer?.value?.at ?? isoTime(at);
  const told = answer?.value ?? wait;
  const outlook = [told && told.cause !== "none" && paragraph("Cause: ", causeOf(told)), wait && startRange(run, job, source.start(run, job)),
    wait && answer?.value && remedyOffer(run, job, answer)];
  const evicted = job.evictions.slice(-3).map((each) => evictionLink(run, each, `${each.pod} ${period(run, each.at, each.at)}`));
  return {
    title: [`${job.label}: `, state],
    parts: [
      evicted.length > 0 && element("p", { className: "parties" }, "Evicted: ", joined(evicted, ", ")),
      answer?.value && Date.parse(moment) < run.end - 1 && aside(`As it stood at ${clock(run, Date.parse(moment))}:`),
      answer?.value ? account(run, job, answer.value.accounts[0], outlook) : [
        wait && [element("h3", {}, sentence(wait.summary)), outlook, wait.remedy && paragraph(linked(run, job, wait.remedy)),
          wait.to_settle && paragraph("This would settle it: ", element("code", {}, wait.to_settle))],
        answer !== undefined && lacking(answer),
      ],
      whyCommand(run, job.subject, ...(source.isLive && at >= run.end ? [] : ["--at", moment])),
      job.findings.map((finding) => element("p", { className: `item finding ${finding.verdict}` },
        element("span", { className: "verdict" }, finding.verdict), " ", element("time", {}, period(run, finding.since, finding.until, finding.ongoing)), ` ${finding.summary}`)),
      lifeOf(run, job),
    ],
  };
}

function startRange(run, job, answer) {
  const start = (...parts) => element("p", { className: "start" }, "Start: ", parts);
  const ask = (text) => run.isLive && link(run, text, "wish", job.subject, "start");
  if (!answer) return start(ask("work it out") || "add --start to the command below.");
  if (!answer.value) return answer.error ? start(`${answer.error.message} `, ask("Try again")) : start(element("span", { className: "pending" }, "working it out…"));
  const { at, start: range, reason, reason_code: code, ahead = [], waits_for: awaited = [], start_assumptions: assumptions = [] } = answer.value;
  const time = (text, rounding = 0) => clock(run, Date.parse(text) + rounding);
  const names = (lead, all) => all.length > 0 && linked(run, job, ` ${lead} ${all.slice(0, NAMES_IN_VIEW).join(", ")}${all.length > NAMES_IN_VIEW ? ` and ${all.length - NAMES_IN_VIEW} more` : ""}.`);
  const doubts = assumptions.filter((each) => each.affects !== "nothing");
  return (code !== "not-waiting" || run.isLive) && [
    start(range ? [element("b", {}, `between ${time(range.earliest)} and ${time(range.latest, 999)}`), ", in about four simulated runs of five."] : `unknown. ${reason ?? ""}`,
      names("Ahead of it:", ahead), names("It waits for the end of", awaited.map((each) => each.name)),
      run.isLive && Date.parse(at) < run.end - 1 && [` As of ${time(at)}: `, ask("work it out again")]),
    range && doubts.length > 0 && folded("doubts", "What the range takes on trust", doubts.map((each) => aside(each.text))),
  ];
}

// For an answer that was too quick to try any. Those tried on request stay, with their time, while the story goes on.
function remedyOffer(run, job, { value, remedied }) {
  const search = (text) => link(run, text, "wish", job.subject, "remedies");
  if (!value.remedies_untried) return null;
  if (remedied?.value) {
    const { at, remedies, accounts } = remedied.value;
    const [advice] = accounts[0].statements;
    const lines = remedies.length ? [advice.text, ...advice.details] : ["No change that was tried starts it."];
    return [lines.map((line) => paragraph(linked(run, job, line))), aside(`Tried at ${clock(run, Date.parse(at))}. `, search("Try again"))];
  }
  const isKnown = value.accounts[0].statements.some((fact) => fact.text === job.wait.remedy);
  const offer = !run.isLive ? aside("The command below also tries out remedies.")
    : remedied?.isPending ? lacking(remedied) : paragraph(remedied && `${remedied.error.message} `, search("Try out remedies"));
  return [job.wait.remedy && !isKnown && paragraph(linked(run, job, job.wait.remedy)), offer];
}

function lifeOf(run, job) {
  const steps = [
    ...job.spans.filter((span) => span.end - span.start >= 500 || span.end >= run.end).map((span) => [span.start, link(run, `${STATE_WORDS[span.state]} for ${span.start === run.cut ? "over " : ""}${duration(span.end - span.start)}`, "job", job.subject, middleOf(run, span))]),
    ...job.evictions.map((each) => [each.at, evictionLink(run, each, `${each.pod} evicted`)]),
    ...job.gains.map((each) => [each.at, evictionLink(run, each, `${each.pod} evicted for it`)]),
  ].filter(([at]) => at !== run.undated).sort(([a], [b]) => a - b);
  return steps.length > 1 && [
    element("h3", {}, steps.length > MOST_LINKS ? `The last ${MOST_LINKS} of its ${steps.length} steps` : "Step by step"),
    element("ul", { className: "life" }, steps.slice(-MOST_LINKS).map(([at, step]) => element("li", {}, element("time", {}, clock(run, at)), " ", step))),
  ];
}

function drawStory(run, view, source) {
  const [eviction, panel] = [run.byUid.get(view.eviction), byId("explanation")];
  const mayAsk = run.isLive && /^\w+(\/[^./][^/]*){1,2}$/.test(view.job);
  const job = run.bySubject.get(view.job) ?? (mayAsk && newJob([view.job, view.job]));
  const { title, parts } = eviction ? tellEviction(run, eviction, source) : job ? tellJob(run, job, view.at, source)
    : { title: "Why?", parts: aside(view.job ? "The page does not have that job." : "Choose a job, a wait or an eviction (✕) for its story.") };
  refill(panel.querySelector("h2"), title);
  refill(panel.querySelector(".story"), parts);
  const chosen = JSON.stringify([run.index, view.eviction, view.job, !eviction && job && spanAt(job, view.at)?.start]);
  if (panel.chosen !== chosen) Object.assign(panel, { chosen, scrollTop: 0 });
}
