// The case browser. It draws one page of the embedded cases at a time, and text only ever becomes text nodes.
"use strict";

const PAGE_SIZE = 20;
const SIDES = ["Baseline", "Candidate"];
const SIGNS = { good: "✓", bad: "✕", unscored: "?", worse: "▼", better: "▲" };
const STEPS = { user: "User", reply: "Reply", call: "Calls", result: "Result of" };
const RECHECKS = { confirmed: "stayed changed", flaky: "flaky" };
const OUTCOMES = {
  all: "All cases",
  changed: "Changed",
  worse: "Worse",
  better: "Better",
  confirmed: "Stayed changed",
  flaky: "Flaky",
  failing: "Failing in the candidate",
  unchanged: "Unchanged",
  unscored: "Unscored",
  unpaired: "In one run only",
};

const byId = (id) => document.getElementById(id);
const number = (count) => count.toLocaleString("en");

/** `element("p.quiet", "text", child)`. Empty children are skipped. */
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

function text(kind, label, content) {
  if (!content) return null;
  const body = element("p.text");
  body.textContent = content;
  body.dir = "auto";
  return element(`div.${kind}`, label && element("h5", label), body);
}

function drawStep(step, side) {
  if (!step) return element("div.step.none");
  const isFolded = step.kind === "result" && step.text?.length > 200;
  const label = element(isFolded ? "summary" : "p", element("small", side && element("span", `${side}: `), STEPS[step.kind]), " ", step.name && element("code", step.name));
  const body = text(step.name ? "calls" : "reply", null, step.text);
  return element(`div.step.${step.kind}-step`, isFolded ? element("details", label, body) : [label, body]);
}

/** A row for each step of the two leading samples. A step that both took is drawn once, across the row. */
function drawPaired({ parts, how, steps }, sides) {
  const [old, now] = sides.map(([first], index) => first.turns[0].steps ?? steps[index]);
  const rows = Array.from({ length: Math.max(old.length, now.length) }, (_, index) => {
    const isShared = !(index + 1 >= parts) && JSON.stringify(old[index]) === JSON.stringify(now[index]);
    const row = isShared
      ? element("div.shared", drawStep(old[index]))
      : element("div.sides", drawStep(old[index], SIDES[0]), drawStep(now[index], SIDES[1]));
    return index + 1 === parts ? element("div.parting", element("p", `The versions part at step ${parts}: ${how}`), row) : row;
  });
  const fold = (some, words) => (some.length > 3 ? element("details", element("summary", `${some.length} ${words}`), some) : some);
  if (!parts) return element("div.steps", fold(rows, "steps, the same in both versions"));
  const [start, end] = [Math.max(0, parts - 3), parts + 5];
  return element("div.steps", fold(rows.slice(0, start), "earlier steps"), rows.slice(start, end), fold(rows.slice(end), "later steps"));
}

function drawTurn(turn, isPaired) {
  return element(
    turn.turn ? "div.turn" : "div",
    turn.turn && element("p", element("b", `Turn ${turn.turn}: ${turn.label}`), " ", element("small", turn.patterns)),
    text("why", "Tactic", turn.tactic),
    text("message", "Sent", turn.message),
    !isPaired && [text("reply", turn.message && "Reply", turn.reply), text("calls", "Tool calls", turn.calls)],
    !isPaired && turn.steps?.map((step) => drawStep(step)),
    text("calls", "Retrieved", turn.context),
    text("why", null, [turn.finish && `Finish: ${turn.finish}`, turn.reason].filter(Boolean).join(" · ")),
  );
}

function drawSample(sample, side, isPaired) {
  const outcome = element(`span.outcome.${sample.state}`, `${SIGNS[sample.state]} ${sample.outcome}`);
  const head = element("div.head", element("h4", sample.fresh ? "Recheck" : side), outcome);
  return element("div.sample", head, sample.turns.map((turn) => drawTurn(turn, isPaired)));
}

function drawSide([first, ...others], index, isPaired) {
  const side = SIDES[index];
  if (!first) return element("div.side", element("div.head", element("h4", side), element("small", "not in this run")));
  const bad = [first, ...others].filter((sample) => sample.state === "bad").length;
  const summary = element("summary", `${others.length} more; bad in ${bad} of all ${others.length + 1} samples`);
  const more = others.length && element("details", summary, others.map((sample) => drawSample(sample, "Repeat")));
  return element("div.side", drawSample(first, side, isPaired), more);
}

function drawProbe(probe) {
  const withheld = probe.withheld && `Text is left out: ${probe.withheld}. --include-sensitive shows it.`;
  return element(
    "div.probe",
    probe.name !== "Reply" && element("p.name", probe.name),
    element("div.sides", probe.sides.map((side, index) => drawSide(side, index, Boolean(probe.paired)))),
    probe.paired && drawPaired(probe.paired, probe.sides),
    withheld && element("p.withheld", withheld),
  );
}

function drawMove({ metric, direction, recheck }) {
  const words = `${SIGNS[direction]} ${metric} ${direction}${recheck ? `, ${RECHECKS[recheck]}` : ""}`;
  return element(`span.move.${recheck === "flaky" ? "flaky" : direction}`, words);
}

function drawCase({ id, suite, category, marks = [], moves = [], prompt, given = [], probes = [] }) {
  const where = element("small", [...new Set([category, suite, ...marks])].filter(Boolean).join(" · "));
  const facts = given.map(([name, value]) => element("p.text", element("small", name), " ", value));
  return element(
    "article",
    element("header", element("h3", id), where, moves.map(drawMove)),
    text("prompt", null, prompt),
    facts.length && element("div.given", facts),
    probes.map(drawProbe),
  );
}

function hasOutcome(one, outcome) {
  return outcome === "all" || Boolean(outcome === "changed" ? one.moves : one.tags.includes(outcome));
}

/** Made on the first search, so that opening the page does not wait for it. */
function searchable({ id, category, prompt, given = [], probes = [] }) {
  const turns = probes.flatMap((probe) => probe.sides.flat()).flatMap((sample) => sample.turns);
  const said = turns.flatMap((turn) => [turn.message, turn.reply, turn.calls, turn.context, turn.reason]);
  const steps = turns.flatMap((turn) => turn.steps ?? []).flatMap((step) => [step.name, step.text]);
  return [id, category, prompt, ...given.flat(), ...said, ...steps].join("\n").toLowerCase();
}

function browse(cases) {
  const [outcome, category, search] = ["outcome", "category", "search"].map(byId);
  const categories = [...new Set(cases.map((one) => one.category))].sort();
  let found, page;

  function show(wanted) {
    page = wanted;
    const start = page * PAGE_SIZE;
    const shown = found.slice(start, start + PAGE_SIZE);
    const pages = Math.ceil(found.length / PAGE_SIZE);
    const chosen = [OUTCOMES[outcome.value], categories[category.value], search.value.trim()].filter(Boolean).join(" · ");
    const range = `${number(start + 1)}–${number(start + shown.length)} of ${number(found.length)}`;
    byId("list").replaceChildren(...shown.map(drawCase));
    byId("showing").textContent = `${chosen}: ${found.length ? range : "no case matches"}`;
    byId("place").textContent = `Page ${number(page + 1)} of ${number(pages)}`;
    byId("place").parentElement.hidden = pages < 2;
    byId("previous").disabled = page === 0;
    byId("next").disabled = page + 1 >= pages;
  }

  function filter() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    found = cases.filter(
      (one) =>
        hasOutcome(one, outcome.value) &&
        (!category.value || one.category === categories[category.value]) &&
        words.every((word) => (one.searchable ??= searchable(one)).includes(word)),
    );
    show(0);
  }

  for (const [value, name] of Object.entries(OUTCOMES)) {
    const count = cases.filter((one) => hasOutcome(one, value)).length;
    if (count || value === "all") outcome.add(new Option(`${name} (${number(count)})`, value, false, value === "changed"));
  }
  category.append(new Option("All categories", ""), ...categories.map((name, index) => new Option(name, index)));
  for (const control of [outcome, category, search]) control.addEventListener("input", filter);
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => {
      show(page + step);
      byId("cases").scrollIntoView();
    });
  }
  filter();
}

// Paper cannot be clicked, so folded reasons and tables open for it.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll(":is(.verdict, section) > details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

if (byId("data")) browse(JSON.parse(byId("data").textContent));

// MLflow shows the report in a frame, where the browser refuses to follow even a link within the page.
addEventListener("click", (event) => {
  const link = window !== top && event.target.closest?.('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  byId(link.getAttribute("href").slice(1))?.scrollIntoView();
});
