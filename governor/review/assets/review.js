// The page: one item at a time, drawn from the packet and the draft.

const MOST_BUTTONS = 11;
const YES_OR_NO = [[true, "Yes"], [false, "No"]];
const currentItem = () => packet.items[draft.at];
const said = () => answersTo(currentItem());
const numbers = (low, high) => Array.from({ length: high - low + 1 }, (_, at) => [low + at, `${low + at}`]);
let painters = [];
let tieNext = false;

function tell(message) {
  byId("message").textContent = message;
  byId("message").hidden = !message;
}

function changed() {
  tell(keepDraft() ? "" : "This browser will not keep a draft. Save your verdict before you leave.");
  paint();
}

function answer(key, value) {
  said()[key] = value;
  changed();
}

function question(key, words, control) {
  const row = el("div.question", el("span", words), control);
  row.dataset.key = key;
  control.setAttribute("aria-label", inert(words));
  painters.push((due) => row.classList.toggle("due", key === due));
  return row;
}

function toggle(words, isOn, set) {
  const button = el("button.button", words);
  button.onclick = () => set(!isOn());
  painters.push(() => button.setAttribute("aria-pressed", isOn()));
  return button;
}

function group(buttons) {
  return Object.assign(el("div.choices", buttons), { role: "group" });
}

/** One of several values. Choosing it again takes it back. */
function choice(key, words, options) {
  const buttons = options.map(([value, name]) =>
    toggle(name, () => said()[key] === value, (on) => answer(key, on ? value : undefined)));
  return question(key, words, group(buttons));
}

function writing(key, words) {
  const box = Object.assign(el("textarea"), { rows: 1, value: said()[key] ?? "" });
  box.oninput = () => answer(key, box.value);
  return question(key, words, box);
}

function score(key, name) {
  if (HIGH - LOW < MOST_BUTTONS) return choice(key, name, numbers(LOW, HIGH));
  const box = Object.assign(el("input"), { type: "number", min: LOW, max: HIGH, step: "any" });
  box.value = said()[key] ?? "";
  box.oninput = () => answer(key, box.value === "" ? undefined : box.valueAsNumber);
  return question(key, `${name}, ${LOW} to ${HIGH}`, box);
}

function setPlaces(placeOf) {
  for (const label of labelsOf(currentItem())) said()[`place ${label}`] = placeOf(label);
  changed();
}

function winner(item) {
  const labels = labelsOf(item);
  const option = (words, ranking, placeOf) =>
    toggle(words, () => rankingOf(item) === ranking, (on) => setPlaces(on ? placeOf : () => undefined));
  const tie = option(labels.length > 2 ? "All tie" : "Tie", labels.join("="), () => 1);
  if (labels.length > 2) {
    const ranking = el("b");
    painters.push(() => (ranking.textContent = rankingOf(item)?.replace(/[>=]/g, " $& ") ?? ""));
    const row = question("winner", "Give each output a place; equal places tie", group([tie]));
    row.append(ranking);
    return row;
  }
  const [a, b] = ["A>B", "B>A"].map((ranking) =>
    option(`${ranking[0]} is better`, ranking, (label) => (label === ranking[0] ? 1 : 2)));
  return question("winner", "Which is better?", group([a, tie, b]));
}

function outputCard(item, label) {
  const output = item.outputs[label], count = labelsOf(item).length;
  const part = (title, present, content) => present && [el("h4", title), content];
  const flags = packet.flags.map((name, at) => {
    const key = `flag ${label} ${at}`;
    return toggle(name, () => said()[key] === true, (on) => answer(key, on));
  });
  const marks = [
    ...packet.dimensions.map((name, at) => score(`score ${label} ${at}`, name)),
    ...Object.entries(item.checklist).map(([n, line]) => choice(`check ${label} ${n}`, `${n}. ${line}`, YES_OR_NO)),
    flags.length > 0 && question(`flags ${label}`, "Flags", group(flags)),
    packet.asks === "preference" && count > 2 && choice(`place ${label}`, "Place, 1 is best", numbers(1, count)),
  ].filter(Boolean);
  const card = el(
    "section.card.output",
    el("h2", `Output ${label}`),
    el(
      "div.work",
      part("Answer", true, el("pre", output.answer)),
      part("Checks", output.checks.length > 0,
        outcomes(output.checks.map((check) => [check.result, [check.name, ...check.notes].join("; ")]))),
      part("Artifacts", output.artifacts.length > 0,
        outcomes(output.artifacts.map((a) => [a.change, a.kind === "file" ? a.path : `${a.path} (${a.kind})`]))),
      part("Diff", output.diff !== "", diffView(output.diff)),
      Object.entries(output.files).map(([path, content]) => part(path, true, el("pre", content))),
      output.cut.length > 0 && el("p.cut", `Not shown in full: ${output.cut.join(", ")}.`),
    ),
    marks.length > 0 && el("div.marks", marks),
  );
  painters.push(() => {
    const [best, next] = rankingOf(item)?.split(">") ?? [];
    card.classList.toggle("best", next !== undefined && best.includes(label));
  });
  return card;
}

function verdictCard(item) {
  const labels = labelsOf(item), comparing = packet.asks === "preference";
  const lacking = el("span.soft"), next = el("button.button");
  next.onclick = onward;
  painters.push(() => {
    const gaps = gapsIn(item).map(([, words]) => words);
    const more = gaps.length > 1 ? `, and ${gaps.length - 1} more` : "";
    lacking.textContent = inert(gaps.length ? `Still to say: ${gaps[0]}${more}.` : "This item is done.");
    next.textContent = packet.items.every(isDone) ? "Finish and save" : "Next unfinished";
  });
  return el(
    "section.card",
    comparing && winner(item),
    comparing && packet.screen && [
      choice("material", "Would the difference matter to whoever set the task?", YES_OR_NO),
      writing("scope", "If so, for which kind of task?"),
      writing("hypothesis", "One change that would mend the weaker one (optional)"),
    ],
    labels.length > 1 && choice("guess", "Which had no help? (optional)", labels.map((l) => [l, l])),
    writing("notes", "Notes (optional)"),
    el("div.onward", lacking, next),
  );
}

function draw() {
  const item = currentItem();
  painters = [];
  tieNext = false;
  byId("reviewer").value = draft.reviewer;
  byId("kind").value = draft.kind;
  byId("item").replaceChildren(
    el(
      "section.card",
      el("h2", "Task ", el("span.soft", item.id)),
      el("pre", item.task),
      item.guidance !== "" && [el("h4", "What was expected, which the agent did not see"), el("pre", item.guidance)],
    ),
    el("div.outputs", labelsOf(item).map((label) => outputCard(item, label))),
    verdictCard(item),
  );
  paint();
}

function paint() {
  const total = packet.items.length, done = packet.items.map(isDone), count = done.filter(Boolean).length;
  const due = gapsIn(currentItem())[0]?.[0];
  painters.forEach((painter) => painter(due));
  [...byId("jump").options].forEach((option, at) => {
    const words = `Item ${at + 1}${done[at] ? " ✓" : ""}`;
    if (option.text !== words) option.text = words;
  });
  Object.assign(byId("bar"), { max: total, value: count });
  byId("jump").selectedIndex = draft.at;
  byId("count").textContent = `${count} of ${total} done`;
  byId("previous").disabled = draft.at === 0;
  byId("following").disabled = draft.at === total - 1;
}

function go(at) {
  if (!packet.items[at]) return;
  draft.at = at;
  byId("about").open = false;
  draw();
  changed();
  scrollTo(0, 0);
}

function onward() {
  const open = packet.items.flatMap((item, at) => (isDone(item) ? [] : [at]));
  if (open.length) go(open.find((at) => at > draft.at) ?? open[0]);
  else save();
}

function save() {
  const verdict = verdictFile(), left = packet.items.length - verdict.items.length;
  if (!verdict.items.length) return tell("No item is finished yet, so there is nothing to save.");
  const who = verdict.reviewer.replace(/[^\w-]+/g, "-").replace(/^-|-$/g, "") || "reviewer";
  const file = new Blob([JSON.stringify(verdict, null, 2) + "\n"], { type: "application/json" });
  const link = Object.assign(el("a"), { href: URL.createObjectURL(file) });
  link.download = `verdict-${who}-${digest.slice(7, 15)}.json`;
  link.click();
  tell(left
    ? `Saved ${link.download} without ${left} unfinished ${left > 1 ? "items" : "item"}. Save again when all are done.`
    : `Saved. Hand the file back, or run: governor decide --verdict ${link.download}`);
}

/** Of three or more, each letter takes the next place, or after "=" the same one. */
function rank(label) {
  const labels = labelsOf(currentItem());
  if (labels.length === 2) return setPlaces((other) => (other === label ? 1 : 2));
  const again = said()[`place ${label}`] !== undefined;
  const kept = (other) => (again ? undefined : said()[`place ${other}`]);
  const last = Math.max(0, ...labels.map((other) => kept(other) ?? 0));
  const place = Math.min(tieNext && last ? last : last + 1, labels.length);
  tieNext = false;
  setPlaces((other) => (other === label ? place : kept(other)));
}

/** Answers the first question of this kind that is still blank. */
function fill(kinds, value) {
  const row = [...document.querySelectorAll(".question")].find(({ dataset: { key } }) =>
    kinds.includes(key.split(" ")[0]) && said()[key] === undefined);
  if (!row) return;
  answer(row.dataset.key, value);
  row.scrollIntoView({ block: "nearest" });
}

function shortcut({ key, shiftKey, target }) {
  const labels = labelsOf(currentItem()), letter = key.toUpperCase();
  const comparing = packet.asks === "preference";
  if (key === "ArrowLeft") go(draft.at - 1);
  else if (key === "ArrowRight") go(draft.at + 1);
  else if (key === "Enter" && !target.matches("button:not(.pointed), summary")) onward();
  else if (labels.includes(letter) && shiftKey) answer("guess", letter);
  else if (labels.includes(letter) && comparing) rank(letter);
  else if (key === "=" && labels.length > 2) tieNext = true;
  else if ((letter === "T" || key === "=") && comparing) setPlaces(() => 1);
  else if (letter === "Y" || letter === "N") fill(["check", "material"], letter === "Y");
  else if (/^\d$/.test(key) && key >= LOW && key <= HIGH && HIGH < 10) fill(["score"], Number(key));
  else return false;
  return true;
}

function listShortcuts() {
  const comparing = packet.asks === "preference";
  const many = packet.items.some((item) => labelsOf(item).length > 2);
  const lines = packet.items.some((item) => Object.keys(item.checklist).length > 0);
  const keys = [
    comparing && (many ? ["B A = C", "rank, best first"] : ["A B", "is better"]),
    comparing && ["T", "tie"],
    packet.dimensions.length > 0 && HIGH < 10 && [`${LOW}–${HIGH}`, "next score"],
    (lines || (comparing && packet.screen)) && ["Y N", "next yes or no"],
    ["Shift+A", "guess A"], ["Enter", "next unfinished"], ["← →", "move"], ["Esc", "leave a field"], ["Ctrl+S", "save"],
  ];
  byId("keys").append(...keys.filter(Boolean).map(([names, effect]) =>
    el("span", names.split(" ").map((name) => el("kbd", name)), effect)));
}

function start() {
  loadDraft();
  packet.items.forEach(() => byId("jump").add(new Option()));
  byId("rubric")?.append(inert(packet.rubric));
  byId("about").open = !packet.items.some(isDone);
  byId("previous").onclick = () => go(draft.at - 1);
  byId("following").onclick = () => go(draft.at + 1);
  byId("jump").onchange = ({ target }) => (go(target.selectedIndex), target.blur());
  byId("reviewer").oninput = ({ target }) => ((draft.reviewer = target.value), changed());
  byId("kind").onchange = ({ target }) => ((draft.kind = target.value), changed());
  byId("save").onclick = save;
  byId("discard").onclick = () => {
    if (!confirm("Discard every answer in this draft?")) return;
    Object.assign(draft, { at: 0, items: {} });
    draw();
    changed();
  };
  // Enter moves on after a click, but presses a button that the Tab key reached.
  onpointerdown = ({ target }) => target.closest("button")?.classList.add("pointed");
  addEventListener("focusout", ({ target }) => target.classList?.remove("pointed"));
  onkeydown = (event) => {
    const { key, target } = event, command = event.ctrlKey || event.metaKey;
    if (command && key === "s") (event.preventDefault(), save());
    else if (key === "Escape") target.blur();
    else if (command || event.altKey || event.repeat || target.matches("input, textarea, select")) return;
    else if (shortcut(event)) event.preventDefault();
  };
  // A second tab would otherwise write its older draft over this one.
  onstorage = ({ key }) => key === STORAGE_KEY && (loadDraft(), draw());
  listShortcuts();
  draw();
}

// On a busy machine, Chromium can refuse storage to a file that asks while it is still being opened,
// without an error: the draft reads as empty and nothing is kept. Any reply from the browser, here
// about locks, comes after that moment. Waiting for the load event is not enough.
if (packet.items.length) Promise.resolve(navigator.locks?.query()).then(start, start);
else tell("This packet has no items: no outputs were left to review.");
