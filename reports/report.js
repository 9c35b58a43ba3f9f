// The case browser. It draws one page of the embedded cases at a time, and text only ever becomes text nodes.
"use strict";

const PAGE_SIZE = 20;
const SIDES = ["Baseline", "Candidate"];
const ANCHOR_SIDES = ["Anchor", "Candidate"];
const SIGNS = { good: "✓", bad: "✕", partial: "◐", unscored: "?", worse: "▼", better: "▲" };
const STEPS = { user: "User", reply: "Reply", call: "Calls", result: "Result of" };
const RECHECKS = { confirmed: "stayed changed", flaky: "flaky" };
const OUTCOMES = {
  all: "All cases",
  changed: "Changed",
  worse: "Worse",
  better: "Better",
  anchor: "Worse than the anchor",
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

/** A row for each step of the two leading samples. A step that both took is drawn once, across the row.
 * The steps around their parting are never folded, nor are those of the turn that failed. */
function drawPaired({ parts, how, steps, failing }, sides, names) {
  const [old, now] = sides.map(([first], index) => first.turns[0].steps ?? steps[index]);
  const failed = new Set([old, now].flatMap((some) => stepsOfTurn(some, failing?.turn)));
  const rows = Array.from({ length: Math.max(old.length, now.length) }, (_, index) => {
    const isShared = !(index + 1 >= parts) && JSON.stringify(old[index]) === JSON.stringify(now[index]);
    let row = isShared
      ? element("div.shared", drawStep(old[index]))
      : element("div.sides", drawStep(old[index], names[0]), drawStep(now[index], names[1]));
    if (index + 1 === parts) row = element("div.parting", element("p", `The versions part at step ${parts}: ${how}`), row);
    return failed.has(index) ? element("div.failing", !failed.has(index - 1) && element("p", failing.title), row) : row;
  });
  const stretches = [];
  for (const [index, row] of rows.entries()) {
    const isOpen = failed.has(index) || (index >= parts - 3 && index < parts + 5);
    if (stretches.at(-1)?.isOpen !== isOpen) stretches.push({ isOpen, start: index, rows: [] });
    stretches.at(-1).rows.push(row);
  }
  const words = (start) => (!parts ? "steps, the same in both versions" : start < parts ? "earlier steps" : "later steps");
  const fold = ({ isOpen, start, rows }) =>
    isOpen || rows.length <= 3 ? rows : element("details", element("summary", `${rows.length} ${words(start)}`), rows);
  return element("div.steps", stretches.flatMap(fold));
}

/** Their places in the list. Turns count from 1, and each starts with the user's message. */
function stepsOfTurn(steps, turn) {
  let current = 0;
  return steps.flatMap((step, index) => ((current += step.kind === "user") === turn ? [index] : []));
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

function drawSide([first, ...others], side, isPaired) {
  if (!first) return element("div.side", element("div.head", element("h4", side), element("small", "not in this run")));
  const bad = [first, ...others].filter((sample) => sample.state === "bad").length;
  const summary = element("summary", `${others.length} more; bad in ${bad} of all ${others.length + 1} samples`);
  const more = others.length && element("details", summary, others.map((sample) => drawSample(sample, "Repeat")));
  return element("div.side", drawSample(first, side, isPaired), more);
}

function drawProbe(probe, names) {
  const withheld = probe.withheld && `Text is left out: ${probe.withheld}. --include-sensitive shows it.`;
  return element(
    "div.probe",
    probe.name !== "Reply" && element("p.name", probe.name),
    element("div.sides", probe.sides.map((side, index) => drawSide(side, names[index], Boolean(probe.paired)))),
    probe.paired && drawPaired(probe.paired, probe.sides, names),
    withheld && element("p.withheld", withheld),
  );
}

function drawMove({ metric, direction, recheck }, against = "") {
  const words = `${SIGNS[direction]} ${metric} ${direction}${against}${recheck ? `, ${RECHECKS[recheck]}` : ""}`;
  return element(`span.move.${recheck === "flaky" ? "flaky" : direction}`, words);
}

function drawCase({ id, suite, category, marks = [], moves = [], prompt, given = [], probes = [], anchor }) {
  const where = element("small", [...new Set([category, suite, ...marks])].filter(Boolean).join(" · "));
  const facts = given.map(([name, value]) => element("p.text", element("small", name), " ", value));
  const beside = probes.map((probe) => drawProbe(probe, SIDES));
  return element(
    "article",
    element("header", element("h3", id), where, moves.map((move) => drawMove(move)), anchor?.moves.map((move) => drawMove(move, " than the anchor"))),
    text("prompt", null, prompt),
    facts.length && element("div.given", facts),
    anchor?.probes.map((probe) => drawProbe(probe, ANCHOR_SIDES)),
    anchor && !moves.length ? element("details", element("summary", "Beside the baseline, which has the same grades"), beside) : beside,
  );
}

/** With a check chosen, a case has an outcome by that check alone. */
function hasOutcome({ tags, checks }, outcome, check) {
  return outcome === "all" || (check ? checks[check] : tags).includes(outcome);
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
function browse(cases, omitted, firstOutcome) {
  const [outcome, check, category, query] = ["outcome", "check", "category", "search"].map(byId);
  const every = [...cases, ...omitted];
  const categories = [...new Set(every.map((one) => one.category))].sort();
  const total = (some) => some.reduce((sum, one) => sum + (one.count ?? 1), 0);
  const occurs = (name) => (one) => [one.tags, ...Object.values(one.checks)].some((tags) => tags.includes(name));
  const outcomes = Object.keys(OUTCOMES).filter((name) => name === "all" || every.some(occurs(name)));
  let state, searched, found;

  function withLink(one) {
    const article = drawCase(one);
    const link = element("a", one.id);
    Object.assign(link, { href: fragment({ case: one.id, suite: one.suite }), title: "A link to this case" });
    article.querySelector("h3").replaceChildren(link);
    article.querySelector("header").append(reviewButton(one));
    return article;
  }

  function show(wanted) {
    const isNamed = wanted.case !== undefined || wanted.group !== undefined;
    const usual = !isNamed && outcomes.includes(firstOutcome) ? firstOutcome : "all";
    state = { ...wanted, outcome: outcomes.includes(wanted.outcome) ? wanted.outcome : usual };
    const words = state.search?.trim() ?? "";
    if (searched?.words !== words) searched = { words, ...search(cases, words) };
    const isInScope = (one) =>
      (!state.check || Object.hasOwn(one.checks, state.check)) &&
      ["category", "suite"].every((key) => state[key] === undefined || one[key] === state[key]) &&
      (state.group === undefined || one.groups?.includes(Number(state.group))) &&
      (state.case === undefined || one.id === state.case);
    const inScope = searched.matches.filter(isInScope);
    const having = (some, name) => some.filter((one) => hasOutcome(one, name, state.check));
    found = having(inScope, state.outcome);

    for (const option of outcome.options) option.text = `${OUTCOMES[option.value]} (${number(having(inScope, option.value).length)})`;
    outcome.value = state.outcome;
    check.value = state.check ?? "";
    category.value = state.category === undefined ? "" : categories.indexOf(state.category);
    if (query.value !== (state.search ?? "")) query.value = state.search ?? "";

    const pages = Math.max(1, Math.ceil(found.length / PAGE_SIZE));
    const page = Math.min(Math.max(1, parseInt(state.page) || 1), pages);
    const start = (page - 1) * PAGE_SIZE;
    const shown = found.slice(start, start + PAGE_SIZE);
    const scope = state.group === undefined ? OUTCOMES[state.outcome] : `Group ${state.group}`;
    const chosen = state.case === undefined ? [scope, state.check, state.category, words] : [`Case ${state.case}`];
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
    byId("back").hidden = !isNamed;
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
  // Paper has no next page, and cannot be clicked.
  addEventListener("beforeprint", () => {
    byId("list").replaceChildren(...found.map(withLink));
    byId("showing").textContent = byId("showing").textContent.replace(/: [\d,]+–[\d,]+ of /, ": all ");
  });
  addEventListener("afterprint", () => show(state));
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

/** `#checks` names a section, and `#cases?…` also says which cases to show. The address alone decides, so Back works. */
function follow(hash) {
  const [, section, state] = hash.match(/^#?([^?]*)(?:\?(.*))?/s);
  if (section === "review") return;
  showCases?.(Object.fromEntries(new URLSearchParams(state)));
  const target = section ? byId(section) : document.querySelector(".verdict");
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  if (section) target.scrollIntoView();
}

function go(hash) {
  remember(hash, hash === location.hash);
  follow(hash);
}

const data = byId("data");
const embeddedCases = data && JSON.parse(data.textContent);
const showCases = data && browse(embeddedCases, JSON.parse(data.dataset.omitted), data.dataset.first);

// This comes after the case browser has drawn all of its cases for paper.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll(":is(.verdict, main) details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});

// Links are followed here, since in a frame the browser would resolve them against another page.
addEventListener("click", (event) => {
  const link = event.target.closest?.('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
addEventListener("hashchange", () => follow(location.hash));
if (location.hash) follow(location.hash);
