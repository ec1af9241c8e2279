// The keyboard. A key changes only the answer that it names, and the page says what it changed.

const FIELDS = "input, textarea, select";
const SCROLLS = { ArrowDown: 0.15, ArrowUp: -0.15, j: 0.4, k: -0.4, PageDown: 0.9, PageUp: -0.9, " ": 0.9 };

/** What the last key left for the next to continue, or null.
 * After "=" in a ranking it is { isTie }. After part of a score it is { key, text, isOpen }:
 * a digit continues the score only while it is open, and a decimal point always does. */
let pending = null;

/** Of three or more outputs, each letter takes the next place, or after "=" the same one. */
function rank(label, isTie) {
  const labels = labelsOf(currentItem());
  if (labels.length === 2) return setPlaces((other) => (other === label ? 1 : 2));
  const startsOver = currentAnswers()[`place ${label}`] !== undefined;
  const keptPlace = (other) => (startsOver ? undefined : currentAnswers()[`place ${other}`]);
  const last = Math.max(0, ...labels.map((other) => keptPlace(other) ?? 0));
  const place = Math.min(isTie && last ? last : last + 1, labels.length);
  setPlaces((other) => (other === label ? place : keptPlace(other)));
}

/** Scrolls to the first blank question of these kinds, and returns its key. */
function nextBlank(...kinds) {
  const isBlank = ({ dataset: { key } }) => kinds.includes(key.split(" ")[0]) && currentAnswers()[key] === undefined;
  const row = [...document.querySelectorAll(".question")].find(isBlank);
  row?.scrollIntoView({ block: "nearest" });
  return row?.dataset.key;
}

function sayYesOrNo(isYes) {
  const key = nextBlank("check", "material");
  if (key) answer(key, isYes);
}

/** Takes a digit, a minus sign or a decimal point. `before` is what the last key left pending. */
function typeScore(character, before) {
  const isPoint = character === "." || character === ",";
  const continues = before?.key && (before.isOpen || isPoint);
  const key = continues ? before.key : nextBlank("score");
  if (!key) {
    if (packet.dimensions.length) echo("Every score is given. Click one to change it, or press U.");
    return;
  }
  const text = (continues ? before.text : "") + (isPoint ? "." : character);
  const box = questionRow(key).querySelector("input");
  if (box) {
    box.focus();
    box.value = text;
    return box.oninput();
  }
  // A whole score is given as soon as it can be no other, so "1" on a scale to 10 waits for "0" or Enter.
  const hasLonger = numbers(LOW, HIGH).some(([, label]) => label !== text && label.startsWith(text));
  const hasPoint = text.includes(".");
  pending = { key, text, isOpen: hasLonger || hasPoint || text === "-" };
  if (hasPoint || !pending.isOpen) giveScore(key, text);
  else echo(`${text}… type the rest of the score, or press Enter.`);
}

/** A score that is off the scale leaves the question blank, also if its first digit was on it. */
function giveScore(key, text) {
  const score = Number(text);
  if (isOnScale(score)) return answer(key, score, { isTyped: true });
  if (currentAnswers()[key] !== undefined) answer(key, undefined, { isTyped: true });
  echo(`${text} is no score from ${LOW} to ${HIGH}.`);
}

/** Brings the outputs into view, then scrolls them together, then goes on down the page. */
function scrollOn(share) {
  const distance = share * innerHeight * 0.7;
  const isDown = share > 0;
  const hasRoom = (node) => (isDown ? node.scrollHeight - node.clientHeight - node.scrollTop : node.scrollTop) > 1;
  const panes = workPanes().filter(hasRoom);
  if (!panes.length) return scrollBy({ top: distance });
  const edges = (selector) => document.querySelector(selector).getBoundingClientRect();
  const gap = edges(".outputs").top - edges("header").bottom;
  const outputsAreAhead = isDown ? gap > 1 : gap < -1;
  if (outputsAreAhead && hasRoom(document.documentElement)) {
    scrollBy({ top: Math.abs(gap) < Math.abs(distance) ? gap : distance });
  } else {
    panes.forEach((pane) => pane.scrollBy({ top: distance }));
  }
}

/** Handles a key that gives an answer. Returns false for any other. */
function answerByKey({ key, shiftKey }, before) {
  const labels = labelsOf(currentItem());
  const letter = key.toUpperCase();
  if (before?.isOpen && (key === "Enter" || key === " ")) giveScore(before.key, before.text);
  else if (/^[\d.,-]$/.test(key)) typeScore(key, before);
  else if (labels.includes(letter) && shiftKey) answer("guess", letter);
  else if (labels.includes(letter) && IS_COMPARING) rank(letter, before?.isTie);
  else if (key === "=" && labels.length > 2) pending = { isTie: true };
  else if (letter === "T" && IS_COMPARING) setPlaces(() => 1);
  else if (letter === "Y" || letter === "N") sayYesOrNo(letter === "Y");
  else if (letter === "U") undo();
  else return false;
  return true;
}

/** Handles a key that scrolls or moves. Returns false for one that is left to the browser. */
function moveByKey({ key, shiftKey, target, repeat }) {
  const isControl = target.matches("button, summary");
  if (Object.hasOwn(SCROLLS, key)) {
    const pressesControl = key === " " && isControl;
    const scrollsOnePane = target.closest(".work") && !"jk".includes(key);
    if (pressesControl || scrollsOnePane) return false;
    scrollOn(key === " " && shiftKey ? -SCROLLS[key] : SCROLLS[key]);
    return true;
  }
  if (repeat) return key === "Enter" && target.matches("button"); // A held Enter would toggle it on and off.
  if (target.closest(".scrolling")) return false;
  // Enter presses a choice that the Tab key reached, but never takes one back.
  const entersNext = !isControl || target.matches(".choices [aria-pressed=true]");
  if (key === "ArrowLeft") goTo(draft.at - 1);
  else if (key === "ArrowRight") goTo(draft.at + 1);
  else if (key === "Enter" && entersNext) goOn();
  else return false;
  return true;
}

/** Handles a key in a field. Enter ends a score or the scope, but an empty scope keeps the cursor. */
function leaveFieldByKey({ key, shiftKey, target }) {
  if (key !== "Enter" || shiftKey) return false;
  if (target.matches(".question input")) {
    target.blur();
    return true;
  }
  if (!target.matches("[data-key=scope] textarea")) return false;
  if (target.value.trim()) goOn();
  return true;
}

/** Returns whether the key was used. */
function useKey(event, before) {
  const { key, target } = event;
  const isCommand = event.ctrlKey || event.metaKey;
  if (isCommand && key.toLowerCase() === "s") save();
  else if (key === "Escape") target.blur();
  else if (target.matches(FIELDS)) return leaveFieldByKey(event);
  else if (isCommand && key === "z") undo();
  else if (isCommand || event.altKey) return false;
  else if (event.repeat || !answerByKey(event, before)) return moveByKey(event);
  // The focus leaves its button, or the next Enter would press that and undo this key.
  else if (target.matches("button, summary")) target.blur();
  return true;
}

function onKey(event) {
  if (!draft || event.isComposing || event.key === "Shift") return;
  const before = pending;
  pending = null;
  if (before?.isOpen) echo("");
  if (useKey(event, before)) event.preventDefault();
}

/** Returns the keys that this packet has a use for, each as [keys, effect]. */
function keyLegend() {
  const legend = [];
  if (IS_COMPARING) {
    const isRanking = packet.items.some((item) => labelsOf(item).length > 2);
    legend.push(isRanking ? ["B A = C", "rank, best first"] : ["A B", "is better"], ["T", "tie"]);
  }
  if (packet.dimensions.length) legend.push([`${LOW}…${HIGH}`, "next score; Enter ends a decimal"]);
  const hasChecklist = packet.items.some((item) => Object.keys(item.checklist).length > 0);
  if (hasChecklist || (IS_COMPARING && packet.screen)) legend.push(["Y N", "next yes or no"]);
  return [
    ...legend,
    ["Shift+A", "guess A"],
    ["U", "undo"],
    ["↓ ↑", "scroll"],
    ["Enter", "next unfinished"],
    ["← →", "move"],
    ["Esc", "leave a field"],
    ["Ctrl+S", "save"],
  ];
}

function listenToKeys() {
  for (const [keys, effect] of keyLegend()) {
    byId("keys").append(el("span", keys.split(" ").map((key) => el("kbd", key)), effect));
  }
  onkeydown = onKey;
  // A clicked button keeps no focus, or Space and Enter would press it again.
  addEventListener("click", ({ target, detail }) => {
    pending = null;
    if (detail > 0) target.closest("button, summary")?.blur();
  });
}

