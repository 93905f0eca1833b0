// A document, opened at a cell's words. Of a PDF, the page itself comes first.

const SETTLING_MS = 120; // so that stepping past a cell draws no page

function centre(box, mark) {
  const [outer, own] = [box, mark].map((node) => node.getBoundingClientRect());
  box.scrollBy(own.x - outer.x - (box.clientWidth - own.width) / 2, own.y - outer.y - Math.max(0, box.clientHeight - own.height) / 2);
}

// `cell.span` is in `cell.source.passage`. Without a passage, the document is shown from its start.
function documentView({ source, span, value, why_empty }, isInCorpus, signal) {
  const text = html("div", { class: "text", role: "region", "aria-label": "Document", tabindex: 0 });
  const node = html("div", { class: "document" }, text);
  const own = html("p", { class: "own" }, marked(source.passage, why_empty ? "" : value ?? "", span));
  const complain = (error) => signal.aborted || node.prepend(html("p", { class: "notice" }, error.message));
  const reveal = () => centre(text, own.querySelector("mark") ?? own);
  refill(text, source.passage && own);
  if (!isInCorpus) return requestAnimationFrame(reveal), node;

  const paragraphs = ({ passages, start, at }) =>
    passages.map(({ headings, text }, index) => {
      const before = passages[index - 1]?.headings.join("\n");
      const heading = headings.join("\n") !== before && headings.length > 0 && html("p", { class: "heading" }, headings.at(-1));
      return [heading, start + index === at ? own : html("p", {}, text)];
    });
  const more = (side, start) =>
    start !== null && button(`Show ${side} text`, async ({ currentTarget }) => {
      const part = await call("passages", { source, start }, signal).catch(complain);
      if (!part?.passages) return;
      const known = side === "earlier" ? Number(text.dataset.start) - part.start : Infinity;
      const [added, next] = [html("div", {}, paragraphs({ ...part, passages: part.passages.slice(0, known) })), more(side, part[side])];
      if (side === "earlier") text.dataset.start = part.start;
      text.focus({ preventScroll: true });
      currentTarget.replaceWith(...(side === "earlier" ? [next, added] : [added, next]).filter(Boolean));
    });

  async function open() {
    const part = await call("passages", { source }, signal);
    if (source.passage && part.at === null) throw new Error("The document has changed, and no longer has this passage. Run the column again.");
    text.dataset.start = part.start;
    refill(text, more("earlier", part.earlier), paragraphs(part), more("later", part.later));
    if (source.passage) reveal();
    if (!part.isPdf) return;
    await new Promise((resolve) => setTimeout(resolve, SETTLING_MS));
    const { page, png, boxes } = await call("picture", { source, span, page: source.page ?? 1 }, signal);
    const image = html("img", { src: `data:image/png;base64,${png}`, alt: `Page ${page} of ${source.document}` });
    const style = (box) => ["left", "top", "width", "height"].map((side, at) => `${side}:${100 * box[at]}%`).join(";");
    const marks = boxes.map((box) => html("span", { class: "box", style: style(box) }));
    const picture = html("div", { class: "picture", role: "region", "aria-label": `Page ${page}`, tabindex: 0 }, html("div", {}, image, marks));
    await image.decode();
    node.prepend(picture);
    if (marks.length) centre(picture, marks[0]);
    if (source.passage) reveal();
  }
  open().catch(complain);
  return node;
}
