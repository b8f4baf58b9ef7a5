// Building and updating elements. Strings only ever become text, never markup.

const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "rect", "line", "path", "circle", "text"]);
// Controls, line breaks, and the marks that reorder or hide what follows them.
const UNPRINTABLE = new RegExp("[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]", "gu");

/** @param {string} text */
export function printable(text) {
  return text.replace(UNPRINTABLE, (mark) => {
    const code = (mark.codePointAt(0) || 0).toString(16).toUpperCase();
    return /[\t\n\r]/.test(mark) ? " " : `[U+${code.padStart(4, "0")}]`;
  });
}

/** @param {Element} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) child.forEach((each) => append(parent, each));
  else if (child instanceof Node) parent.append(child);
  else if (child || child === 0) parent.append(printable(String(child)));
}

/**
 * An element. `selector` is a tag with classes, as in "span.chip". An attribute that is false or
 * null is left out, and `data-key` tells an element from its siblings across updates.
 * @param {string} selector
 * @param {Record<string, string | number | boolean | null | undefined> | null} [attributes]
 * @param {Child[]} children
 */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  for (const [name, value] of Object.entries(attributes || {}))
    if (value || value === 0) element.setAttribute(name, value === true ? "" : printable(String(value)));
  append(element, children);
  return element;
}

/** @param {Node} node */
function identity(node) {
  return node instanceof Element ? `${node.tagName} ${node.getAttribute("data-key")}` : "text";
}

/** @param {Node} shown @param {Node} wanted */
function update(shown, wanted) {
  if (!(shown instanceof Element && wanted instanceof Element)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames())
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  updateChildren(shown, wanted);
}

/** @param {Element} shown @param {Element} wanted */
function updateChildren(shown, wanted) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of shown.childNodes) {
    const alike = spare.get(identity(node));
    if (alike) alike.push(node);
    else spare.set(identity(node), [node]);
  }
  const children = [...wanted.childNodes].map((node) => {
    const kept = (spare.get(identity(node)) || []).shift();
    if (kept) update(kept, node);
    return kept || node;
  });
  for (const unused of spare.values()) unused.forEach((node) => node.remove());
  children.forEach((node, index) => {
    if (shown.childNodes[index] !== node) shown.insertBefore(node, shown.childNodes[index] || null);
  });
}

/**
 * Changes only what differs, so that focus, a selection and half-typed text survive a refresh.
 * @param {Element} root @param {Child[]} children
 */
export function show(root, ...children) {
  const focused = document.activeElement;
  updateChildren(root, h("div", null, children));
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
}
