"use strict";

// What every page shares: its data, text that stays text, and diffs.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

const JOINING_SCRIPTS = ["Arab", "Syrc", "Deva", "Beng", "Guru", "Gujr", "Orya", "Taml", "Telu", "Knda", "Mlym", "Sinh"];
const JOINING = `[${JOINING_SCRIPTS.map((script) => `\\p{sc=${script}}`).join("")}]`;
// A joiner or selector that shapes an emoji or a word is part of what the reader sees.
const SHAPING = [
  String.raw`(?<=\p{ExtPict})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)`,
  String.raw`(?<=\p{ExtPict}[\ufe0f\p{EMod}]?)\u200d(?=\p{ExtPict})`,
  String.raw`(?<=${JOINING})[\u200c\u200d](?=${JOINING})`,
].join("|");
const UNSEEN = new RegExp(String.raw`((?:(?=[\p{Cc}\p{DI}\u2028\u2029\ufff9-\ufffb])(?![\t\n]|${SHAPING}).){1,1000})`, "gsu");

function escapeOf(character) {
  const code = character.codePointAt(0).toString(16);
  return code.length > 4 ? `\\U${code.padStart(8, "0")}` : `\\u${code.padStart(4, "0")}`;
}

/** Splits the text into parts. Every second one spells out characters that could hide or reorder it. */
function spelled(text) {
  const parts = text.replaceAll("\r\n", "\n").split(UNSEEN);
  return parts.map((part, at) => (at % 2 ? [...part].map(escapeOf).join("") : part));
}

/** Returns the text with its invisible characters spelled out. */
const inert = (text) => spelled(text).join("");

/** Adds the text. What is spelled out is marked, and has no say in the direction of its line. */
function appendText(node, text) {
  spelled(text).forEach((part, at) => {
    if (at % 2) node.append(Object.assign(document.createElement("span"), { className: "unseen", textContent: part }));
    else if (part) node.append(part);
  });
}

/** Makes an element from "tag.class". A string among the children only ever becomes text. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string") appendText(node, child);
    else if (child) node.append(child);
  }
  return node;
}

const widths = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    const box = target.closest(".scrolling");
    const pane = box.lastChild;
    const isWider = pane.scrollWidth > pane.clientWidth + 1;
    // The sign takes room, and an observer may not change sizes while it is being told of them.
    requestAnimationFrame(() => box.classList.toggle("wider", isWider));
  }
});

/** Lets something wide scroll sideways, and says so while it does. */
function scrolling(content) {
  const pane = el("div", content);
  const box = el("div.scrolling", el("p.sign", "Wider than this view: scroll sideways ↔"), pane);
  widths.observe(pane);
  widths.observe(content);
  return box;
}

/** Draws a list of [tag, text], such as ["passed", "the unit tests"]. */
function outcomes(lines) {
  return el("ul.outcomes", lines.map(([tag, text]) => el("li", el(`span.tag.${tag}`, tag), text)));
}

/** Splits a unified diff into files, each with its path, its rows and its counts of lines.
 * A hunk's lines are counted, since a removed "-- x" looks like a header. */
function parseDiff(text) {
  const files = [];
  let file;
  let oldSide = { line: 0, left: 0 };
  let newSide = { line: 0, left: 0 };
  const addRow = (kind, number, sign, content) => file?.rows.push({ kind, number, sign, content });
  const takeLine = (side) => {
    side.left -= 1;
    return side.line++;
  };
  for (const line of text.replaceAll("\r\n", "\n").replace(/\n$/, "").split("\n")) {
    const header = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    const isInHunk = oldSide.left > 0 || newSide.left > 0;
    if (line.startsWith("\\")) {
      addRow("note", "", "", line.slice(2));
    } else if (isInHunk && line[0] === "+") {
      addRow("added", takeLine(newSide), "+", line.slice(1));
      file.added += 1;
    } else if (isInHunk && line[0] === "-") {
      addRow("removed", takeLine(oldSide), "−", line.slice(1));
      file.removed += 1;
    } else if (isInHunk) {
      takeLine(oldSide);
      addRow("same", takeLine(newSide), "", line.slice(1));
    } else if (header) {
      oldSide = { line: Number(header[1]), left: Number(header[2] ?? 1) };
      newSide = { line: Number(header[3]), left: Number(header[4] ?? 1) };
      if (file.rows.length) addRow("note", "", "", "⋯");
    } else if (line.startsWith("--- ")) {
      file = { path: line.slice(6), rows: [], added: 0, removed: 0 };
      files.push(file);
    } else if (line.startsWith("+++ b/")) {
      file.path = line.slice(6);
    }
  }
  return files;
}

function diffRow({ kind, number, sign, content }) {
  const row = el(`div.${kind}`, el("span", sign), el("span", content));
  row.dataset.line = number;
  return row;
}

/** Draws a unified diff, file by file. The counts in `artifacts` hold for the whole of a diff that was cut. */
function diffView(text, artifacts = []) {
  return parseDiff(text).map(({ path, rows, added, removed }) => {
    const whole = { added, removed, ...artifacts.find((artifact) => artifact.path === path) };
    const isCut = whole.added > added || whole.removed > removed;
    const summary = el("summary", path, el("span.soft", ` +${whole.added} −${whole.removed}${isCut ? ", cut" : ""}`));
    return Object.assign(el("details.diff", summary, rows.map(diffRow)), { open: true });
  });
}
