"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);

/** Spells out control characters and bidirectional overrides, which could disguise a text. */
function inert(text) {
  return text.replaceAll("\r\n", "\n").replace(
    /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g,
    (found) => "\\u" + found.charCodeAt(0).toString(16).padStart(4, "0"),
  );
}

/** Makes an element from "tag.class". A string among the children only ever becomes text. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity)) {
    if (typeof child === "string") node.append(inert(child));
    else if (child) node.append(child);
  }
  return node;
}

/** A list of [tag, text], such as ["passed", "the unit tests"]. */
function outcomes(lines) {
  return el("ul.outcomes", lines.map(([tag, text]) => el("li", el(`span.tag.${tag}`, tag), text)));
}

/** A unified diff, file by file. Hunks are counted, since a removed "-- x" looks like a header. */
function diffView(text) {
  const files = [];
  let file, oldLine, newLine, oldLeft = 0, newLeft = 0;
  const row = (kind, number, sign, content) => {
    const node = el(`div.${kind}`, el("span", sign), el("span", content));
    node.dataset.line = number;
    file?.rows.push(node);
  };
  for (const line of text.replaceAll("\r\n", "\n").replace(/\n$/, "").split("\n")) {
    const hunk = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/.exec(line);
    if (line.startsWith("\\")) {
      row("note", "", "", line.slice(2));
    } else if (oldLeft > 0 || newLeft > 0) {
      if (line[0] === "+") {
        row("added", newLine++, "+", line.slice(1));
        newLeft--, file.added++;
      } else if (line[0] === "-") {
        row("removed", oldLine++, "−", line.slice(1));
        oldLeft--, file.removed++;
      } else {
        row("same", newLine++, "", line.slice(1));
        oldLine++, oldLeft--, newLeft--;
      }
    } else if (hunk) {
      [oldLine, oldLeft, newLine, newLeft] = hunk.slice(1).map((count) => Number(count ?? 1));
      if (file.rows.length) row("note", "", "", "⋯");
    } else if (line.startsWith("--- ")) {
      files.push((file = { path: line.slice(6), rows: [], added: 0, removed: 0 }));
    } else if (line.startsWith("+++ b/")) {
      file.path = line.slice(6);
    }
  }
  return files.map(({ path, rows, added, removed }) => {
    const summary = el("summary", path, el("span.soft", ` +${added} −${removed}`));
    return Object.assign(el("details.diff", summary, rows), { open: true });
  });
}

