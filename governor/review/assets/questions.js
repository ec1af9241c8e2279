// The controls that ask each kind of question.

const MOST_BUTTONS = 11;
/** Each brings one control up to date. It is given the key of the first open question. */
let refreshers = [];

/** Returns the whole numbers from `low` to `high`, each as [value, label]. */
const numbers = (low, high) => Array.from({ length: high - low + 1 }, (_, at) => [low + at, `${low + at}`]);
const questionRow = (key) => document.querySelector(`.question[data-key="${key}"]`);
const buttonGroup = (buttons) => Object.assign(el("div.choices", buttons), { role: "group" });

function question(key, words, control) {
  const row = el("div.question", el("span", words), control);
  row.dataset.key = key;
  control.setAttribute("aria-label", inert(words));
  refreshers.push((firstOpen) => row.classList.toggle("due", key === firstOpen));
  return row;
}

function toggle(words, isOn, set) {
  const button = el("button.button", words);
  button.onclick = () => set(!isOn());
  refreshers.push(() => button.setAttribute("aria-pressed", isOn()));
  return button;
}

/** Asks for one of several [value, label] options. Choosing it again takes it back. */
function choiceQuestion(key, words, options) {
  const buttons = options.map(([value, label]) =>
    toggle(label, () => currentAnswers()[key] === value, (on) => answer(key, on ? value : undefined)));
  return question(key, words, buttonGroup(buttons));
}

function textQuestion(key, words) {
  const box = Object.assign(el("textarea"), { rows: 1, dir: "auto", value: currentAnswers()[key] ?? "" });
  box.oninput = () => answer(key, box.value, { isTyped: true });
  return question(key, words, box);
}

function scoreQuestion(key, name) {
  return HIGH - LOW < MOST_BUTTONS ? scoreButtons(key, name) : scoreBox(key, name);
}

/** A typed score such as 7.5 has no button of its own, so it gets one while it is the answer. */
function scoreButtons(key, name) {
  const row = choiceQuestion(key, name, numbers(LOW, HIGH));
  const isFraction = () => !Number.isInteger(currentAnswers()[key] ?? 0);
  const fraction = toggle("", isFraction, () => answer(key, undefined));
  refreshers.push(() => {
    fraction.textContent = currentAnswers()[key];
    if (isFraction()) row.querySelector(".choices").append(fraction);
    else fraction.remove();
  });
  return row;
}

function scoreBox(key, name) {
  // Not of type "number", which the arrow keys and the mouse wheel would change.
  const box = el("input");
  box.inputMode = LOW < 0 ? "text" : "decimal";
  box.value = currentAnswers()[key] ?? "";
  box.oninput = () => {
    const text = box.value.trim();
    const isNumber = /^-?(\d+[.,]?|\d*[.,]\d+)$/.test(text);
    answer(key, isNumber ? Number(text.replace(",", ".")) : text || undefined, { isTyped: true });
  };
  return question(key, `${name}, ${LOW} to ${HIGH}`, box);
}

function flagsQuestion(label) {
  const buttons = packet.flags.map((name, at) => {
    const key = `flag ${label} ${at}`;
    return toggle(name, () => currentAnswers()[key] === true, (on) => answer(key, on));
  });
  return question(`flags ${label}`, "Flags", buttonGroup(buttons));
}

function winnerQuestion(item) {
  const labels = labelsOf(item);
  const option = (words, ranking, placeOf) =>
    toggle(words, () => rankingOf(item) === ranking, (on) => setPlaces(on ? placeOf : () => undefined));
  if (labels.length <= 2) {
    const better = (winner, loser) =>
      option(`${winner} is better`, `${winner}>${loser}`, (label) => (label === winner ? 1 : 2));
    const tie = option("Tie", labels.join("="), () => 1);
    return question("winner", "Which is better?", buttonGroup([better("A", "B"), tie, better("B", "A")]));
  }
  const tie = option("All tie", labels.join("="), () => 1);
  const row = question("winner", "Give each output a place; equal places tie", buttonGroup([tie]));
  const ranking = row.appendChild(el("b"));
  refreshers.push(() => (ranking.textContent = spacedRanking(rankingOf(item) ?? "")));
  return row;
}

/** If the first open question is answered in words, puts the cursor there. */
function focusOpenField() {
  const [gap] = gapsIn(currentItem());
  if (gap) questionRow(gap.key)?.querySelector("textarea")?.focus();
}

