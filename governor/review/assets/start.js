// Who is reviewing, and the page's controls. The scripts are joined by name, so this one runs last.

function showReview(isShown) {
  for (const node of document.querySelectorAll(".reviewing")) node.hidden = !isShown;
  byId("welcome").hidden = isShown;
}

/** Asks each time that the page opens, so that nobody finds another's answers under their hands. */
function askName() {
  draft = null;
  showMessage("");
  showReview(false);
  byId("item").replaceChildren();
  const resumeButton = ({ reviewer }) =>
    Object.assign(el("button.button", "Go on as ", el("bdi", reviewer)), { type: "button", onclick: () => begin(reviewer) });
  byId("drafts").replaceChildren(...[...storedDrafts().values()].map(resumeButton));
  byId("reviewer").value = "";
  byId("reviewer").focus();
}

function submitName(event) {
  event.preventDefault();
  const name = byId("reviewer").value;
  if (tidyName(name)) begin(name);
  else showMessage("Give your name first. Your answers are kept and sealed under it.");
}

function begin(name) {
  loadDraft(name);
  undoStack = [];
  echo("");
  document.activeElement.blur();
  byId("name").replaceChildren(inert(draft.reviewer));
  byId("about").open = !packet.items.some(isDone);
  showReview(true);
  drawItem();
  focusOpenField();
}

function discardDraft() {
  if (!confirm(`Discard every answer in the draft of ${draft.reviewer}?`)) return;
  Object.assign(draft, { at: 0, items: {} });
  undoStack = [];
  drawItem();
  storeAndRefresh();
}

/** Takes up what a second tab stored, which this one would otherwise overwrite. Each stays on its item. */
function followOtherTab({ key }) {
  if (!draft || key !== storageKey(draft.reviewer)) return;
  const { at, reviewer } = draft;
  loadDraft(reviewer);
  draft.at = at;
  undoStack = [];
  drawItem();
}

function start() {
  packet.items.forEach(() => byId("jump").add(new Option()));
  if (packet.rubric) appendText(byId("rubric"), packet.rubric);
  byId("previous").onclick = () => goTo(draft.at - 1);
  byId("following").onclick = () => goTo(draft.at + 1);
  byId("jump").onchange = ({ target }) => {
    goTo(target.selectedIndex);
    // The list keeps the focus, so that the rest of what is typed into it answers nothing.
    echo("Esc leaves the list.");
  };
  byId("kind").onchange = ({ target }) => {
    draft.kind = target.value;
    storeAndRefresh();
  };
  byId("undo").onclick = undo;
  byId("save").onclick = save;
  byId("switch").onclick = askName;
  byId("welcome").onsubmit = submitName;
  byId("reviewer").oninput = () => showMessage("");
  byId("discard").onclick = discardDraft;
  onstorage = followOtherTab;
  listenToKeys();
  if (data.named) begin(packet.reviewer);
  else askName();
}

// On a busy machine, Chromium can refuse storage to a file that asks while it is still being opened,
// without an error: the draft reads as empty and nothing is kept. Any reply from the browser, here
// about locks, comes after that moment. Waiting for the load event is not enough.
if (packet.items.length) Promise.resolve(navigator.locks?.query()).then(start, start);
else showMessage("This packet has no items: no outputs were left to review.");
