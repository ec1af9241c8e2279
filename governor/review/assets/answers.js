// Changing the draft. Every change is stored, said aloud in the header, and can be undone.

const YES_OR_NO = [[true, "Yes"], [false, "No"]];
/** For each change, the index of its item, the answers before it, and the field that was typed in. */
let undoStack = [];

const currentItem = () => packet.items[draft.at];
const currentAnswers = () => answersTo(currentItem());
const spacedRanking = (ranking) => ranking.replace(/[>=]/g, " $& ");

/** Shows a message under the header, or hides it if it is "". */
function showMessage(message, ...more) {
  byId("message").replaceChildren(message, ...more);
  byId("message").hidden = !message;
}

/** Says what a key or click did, since the question may be out of sight. */
function echo(words) {
  byId("echo").textContent = inert(words);
}

function storeAndRefresh() {
  showMessage(storeDraft() ? "" : "This browser will not keep a draft. Save your verdict before you leave.");
  refresh();
}

/** Gives the current item these answers. What is typed into one `field` without a break is undone at once. */
function replaceAnswers(answers, field) {
  const last = undoStack.at(-1);
  const continuesLast = field && last?.field === field && last.at === draft.at;
  if (!continuesLast) undoStack.push({ at: draft.at, before: currentAnswers(), field });
  draft.items[currentItem().id] = answers;
  storeAndRefresh();
}

/** Changes some of the current item's answers. To answer a withdrawn item is to take it up again. */
function changeAnswers(changes, field) {
  replaceAnswers({ ...currentAnswers(), withdrawn: undefined, ...changes }, field);
}

function answer(key, value, { isTyped = false } = {}) {
  changeAnswers({ [key]: value }, isTyped ? key : undefined);
  echo(`Item ${draft.at + 1}: ${describeAnswer(key, value)}`);
  // The scope is asked next, and its letters would otherwise be taken for answers.
  if (key === "material" && value) focusOpenField();
}

function describeAnswer(key, value) {
  const [kind, label, which] = key.split(" ");
  const given = YES_OR_NO.find(([option]) => option === value)?.[1] ?? value ?? "blank";
  switch (kind) {
    case "score": return `${packet.dimensions[which]} for ${label}: ${given}`;
    case "flag": return `${packet.flags[which]} for ${label}: ${given}`;
    case "check": return `line ${which} for ${label}: ${given}`;
    case "place": return `place of ${label}: ${given}`;
    case "guess": return `had no help: ${given}`;
    case "material": return `it matters: ${given}`;
    default: return `${kind} changed`;
  }
}

/** Gives each output the place that `placeOf` returns for its label. */
function setPlaces(placeOf) {
  const labels = labelsOf(currentItem());
  changeAnswers(Object.fromEntries(labels.map((label) => [`place ${label}`, placeOf(label)])));
  echo(`Item ${draft.at + 1}: ${describePlaces(labels)}`);
  focusOpenField();
}

function describePlaces(labels) {
  const ranking = rankingOf(currentItem());
  if (!ranking) {
    const placeOf = (label) => currentAnswers()[`place ${label}`];
    const placed = labels.filter(placeOf).map((label) => `${label} ${placeOf(label)}`);
    return placed.length ? `places so far: ${placed.join(", ")}` : "no choice";
  }
  if (!ranking.includes(">")) return "tie";
  return labels.length > 2 ? spacedRanking(ranking) : `${ranking[0]} is better`;
}

/** Clears the current item, and has the verdict file take back any answer that was sealed for it. */
function withdraw() {
  replaceAnswers({ withdrawn: true });
  redrawInPlace();
  echo(`Item ${draft.at + 1}: withdrawn`);
}

function undo() {
  const last = undoStack.pop();
  if (!last) return echo("Nothing to undo.");
  draft.items[packet.items[last.at].id] = last.before;
  if (last.at === draft.at) {
    redrawInPlace();
    storeAndRefresh();
  } else {
    goTo(last.at);
  }
  echo(`Item ${last.at + 1}: the last change is undone.`);
}

