// Runs in the page, and gives a sentence for each thing that a reader would trip over.
() => {
  const SMALLEST_TEXT = 10; // px
  const WORD = /[\p{L}\p{N}]+(?:[._][\p{L}\p{N}]+)*/gu;
  const LONGEST_WORD = 18; // anything longer, such as a hash, may have to break
  const faults = [];
  const named = (node) => JSON.stringify(node.textContent.trim().slice(0, 40));
  const leaves = (inner, outer) => inner.left < outer.left - 1 || inner.right > outer.right + 1;
  const overlap = (a, b, slack) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > slack &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > slack;
  const shown = (root, selector) => [...root.querySelectorAll(selector)].filter((e) => e.checkVisibility());
  const collide = (elements, slack) => {
    const boxes = elements.map((element) => element.getBoundingClientRect());
    boxes.forEach((box, i) => {
      const j = boxes.findIndex((other, at) => at > i && overlap(box, other, slack));
      if (j >= 0) faults.push(`${named(elements[i])} lies over ${named(elements[j])}`);
    });
  };

  const folds = [...document.querySelectorAll("details:not([open])")];
  folds.forEach((fold) => (fold.open = true));

  for (const box of shown(document, "html, header, section, section > div")) {
    if (box.clientWidth && box.scrollWidth > box.clientWidth + 1) {
      faults.push(`<${box.localName}> ${named(box)} scrolls sideways`);
    }
  }
  for (const row of shown(document, "tr")) collide(shown(row, "td, th"), 1);

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = document.createRange();
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (text.parentElement.closest("svg") || !text.parentElement.checkVisibility()) continue;
    const cell = text.parentElement.closest("td, th")?.getBoundingClientRect();
    for (const { 0: word, index } of text.data.matchAll(WORD)) {
      range.setStart(text, index);
      range.setEnd(text, index + word.length);
      const pieces = [...range.getClientRects()].filter((piece) => piece.width);
      if (cell && pieces.some((piece) => leaves(piece, cell))) faults.push(`"${word}" leaves its cell`);
      const isSpaced = !/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(word);
      if (isSpaced && word.length <= LONGEST_WORD && pieces.some((piece) => piece.top >= pieces[0].bottom - 2)) {
        faults.push(`"${word}" is broken across lines`);
      }
    }
  }

  for (const chart of shown(document, "svg")) {
    const frame = chart.getBoundingClientRect();
    const labels = shown(chart, "text");
    for (const label of labels) {
      const { a, b } = label.getScreenCTM();
      const size = parseFloat(getComputedStyle(label).fontSize) * Math.hypot(a, b);
      if (size < SMALLEST_TEXT) faults.push(`a chart's text is ${size.toFixed(1)} px`);
      if (leaves(label.getBoundingClientRect(), frame)) faults.push(`${named(label)} leaves its chart`);
    }
    collide(labels, 2);
  }

  folds.forEach((fold) => (fold.open = false));
  return faults;
}
