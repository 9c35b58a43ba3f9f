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

/** With a check chosen, a case is worse, better or unchanged by that check alone. */
function hasOutcome({ tags, checks }, outcome, check) {
  const change = checks[check];
  const byCheck = check ? { changed: change !== 0, worse: change > 0, better: change < 0, unchanged: change === 0 } : {};
  return outcome === "all" || (byCheck[outcome] ?? tags.includes(outcome));
}

/** Text as a reader would type it: in one line, in lower case, with plain quotes and dashes. */
function typed(words) {
  if (/[^\0-~]/.test(words)) {
    words = words.normalize("NFKC").replace(/\p{Cf}/gu, "").replace(/[‘’]/g, "'").replace(/[“”]/g, '"').replace(/[‐–—−]/g, "-");
  }
  return words.toLowerCase().replace(/ \s+|[^\S ]\s*/g, " ").trim();
}

/** A case is drawn to be searched, so whatever it shows can be found. */
function shownText(one) {
  if (one.shownText === undefined) {
    const [walker, pieces] = [document.createTreeWalker(drawCase(one), NodeFilter.SHOW_TEXT), []];
    while (walker.nextNode()) pieces.push(typed(walker.currentNode.data));
    one.shownText = pieces.filter(Boolean).join(" ");
  }
  return one.shownText;
}

/** A few cases at a time, so that neither the page nor the first search waits for them all. */
function prepareSearch(cases, start = 0) {
  cases.slice(start, start + 100).forEach(shownText);
  if (start + 100 < cases.length) setTimeout(prepareSearch, 0, cases, start + 100);
}

/** The cases that show the phrase. If none does, and it is not in quotes, those that show all of its words. */
function search(cases, query) {
  const phrase = typed(query);
  const having = (parts) => cases.filter((one) => parts.every((part) => shownText(one).includes(part)));
  const exact = phrase ? having([phrase]) : cases;
  if (exact.length) return { matches: exact };
  if (/^".+"$/.test(phrase)) return { matches: having([phrase.slice(1, -1)]) };
  const matches = having(phrase.split(" "));
  return { matches, isLoose: matches.length > 0 };
}

function fragment(state) {
  return `#cases?${new URLSearchParams(Object.entries(state).filter(([, value]) => value !== undefined))}`;
}

/** Gives the function that shows a state, such as `{ outcome: "worse", category: "billing", page: 2 }`. */
function browse(cases, omitted) {
  const [outcome, check, category, query] = ["outcome", "check", "category", "search"].map(byId);
  const every = [...cases, ...omitted];
  const categories = [...new Set(every.map((one) => one.category))].sort();
  const total = (some) => some.reduce((sum, one) => sum + (one.count ?? 1), 0);
  const occurs = (name) => (one) => ["", ...Object.keys(one.checks)].some((metric) => hasOutcome(one, name, metric));
  const outcomes = Object.keys(OUTCOMES).filter((name) => name === "all" || every.some(occurs(name)));
  let state, searched;

  function withLink(one) {
    const article = drawCase(one);
    const link = element("a", one.id);
    Object.assign(link, { href: fragment({ case: one.id, suite: one.suite }), title: "A link to this case" });
    article.querySelector("h3").replaceChildren(link);
    article.querySelector("header").append(reviewButton(one));
    return article;
  }

  function show(wanted) {
    const usual = wanted.case === undefined && outcomes.includes("changed") ? "changed" : "all";
    state = { ...wanted, outcome: outcomes.includes(wanted.outcome) ? wanted.outcome : usual };
    const words = state.search?.trim() ?? "";
    if (searched?.words !== words) searched = { words, ...search(cases, words) };
    const isInScope = (one) =>
      (!state.check || Object.hasOwn(one.checks, state.check)) &&
      ["category", "suite"].every((key) => state[key] === undefined || one[key] === state[key]) &&
      (state.case === undefined || one.id === state.case);
    const inScope = searched.matches.filter(isInScope);
    const having = (some, name) => some.filter((one) => hasOutcome(one, name, state.check));
    const found = having(inScope, state.outcome);

    for (const option of outcome.options) option.text = `${OUTCOMES[option.value]} (${number(having(inScope, option.value).length)})`;
    outcome.value = state.outcome;
    check.value = state.check ?? "";
    category.value = state.category === undefined ? "" : categories.indexOf(state.category);
    if (query.value !== (state.search ?? "")) query.value = state.search ?? "";

    const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
    const page = Math.min(Math.max(1, parseInt(state.page) || 1), pages);
    const start = (page - 1) * PAGE_SIZE;
    const shown = found.slice(start, start + PAGE_SIZE);
    const chosen = state.case === undefined ? [OUTCOMES[state.outcome], state.check, state.category, words] : [`Case ${state.case}`];
    const missing = total(state.case === undefined ? having(omitted.filter(isInScope), state.outcome) : found.length ? [] : omitted);
    const notes = [
      found.length ? `${number(start + 1)}–${number(start + shown.length)} of ${number(found.length)}` : "no case matches",
      !found.length && inScope.length && `${number(inScope.length)} with another outcome`,
      searched.isLoose && "no case has this phrase, so its words are matched apart",
      missing && `${number(missing)} more ${words || state.case ? "were not searched, as they are" : "are"} left out of this file`,
    ];
    state.page = page;
    byId("list").replaceChildren(...shown.map(withLink));
    byId("showing").textContent = `${chosen.filter(Boolean).join(" · ")}: ${notes.filter(Boolean).join("; ")}`;
    byId("back").hidden = state.case === undefined;
    byId("place").textContent = `Page ${number(page)} of ${number(pages)}`;
    byId("place").parentElement.hidden = pages < 2;
    byId("previous").disabled = page === 1;
    byId("next").disabled = page === pages;
  }

  const controls = () => ({
    outcome: outcome.value,
    check: check.value || undefined,
    category: categories[category.value],
    search: query.value || undefined,
  });

  outcome.append(...outcomes.map((name) => new Option("", name)));
  category.append(new Option("All categories", ""), ...categories.map((name, index) => new Option(name, index)));
  for (const control of [outcome, check, category, query]) {
    control.addEventListener("input", () => {
      const isStillTyping = control === query && state.search !== undefined;
      show(controls());
      remember(fragment(controls()), isStillTyping);
    });
  }
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).addEventListener("click", () => go(fragment({ ...state, page: state.page + step })));
  }
  show({});
  setTimeout(prepareSearch, 500, cases);
  return show;
}

function remember(hash, replace = false) {
  try {
    history[replace ? "replaceState" : "pushState"](null, "", hash);
  } catch {
    // A sandboxed frame, such as MLflow's, has no address of its own to change.
  }
}

/** `#checks` names a section, and `#cases?…` also says which cases to show. */
function follow(hash) {
  const [, section, state] = hash.match(/^#?([^?]*)(?:\?(.*))?/s);
  if (state !== undefined || !section) showCases?.(Object.fromEntries(new URLSearchParams(state)));
  if (section) byId(section)?.scrollIntoView();
}

function go(hash) {
  remember(hash);
  follow(hash);
}

// Paper cannot be clicked, so folded reasons and tables open for it.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll(":is(.verdict, section) > details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

const data = byId("data");
const embeddedCases = data && JSON.parse(data.textContent);
const showCases = data && browse(embeddedCases, JSON.parse(data.dataset.omitted));

// Links are followed here, since in a frame the browser would resolve them against another page.
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
addEventListener("hashchange", () => follow(location.hash));
if (location.hash) follow(location.hash);
