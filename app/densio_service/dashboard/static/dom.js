// Building and updating elements. Strings only ever become text, never markup.

/** An element. An attribute or child that is false, null or undefined is left out. */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...asNodes(children));
  return element;
}

/**
 * Makes the parent's children look like these, keeping the elements that are there, and with them
 * the focus, the selection and a click under way. Children are matched by `data-key`, or by place.
 */
export function update(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, asNodes(children));
  if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // It was moved.
}

const isPresent = (value) => value !== false && value != null;

const asNodes = (children) =>
  children
    .flat(Infinity)
    .filter(isPresent)
    .map((child) => (child instanceof Node ? child : new Text(child)));

const keyOf = (node, place) => node.dataset?.key ?? place;

function reconcile(parent, wanted) {
  const present = new Map([...parent.childNodes].map((node, place) => [keyOf(node, place), node]));
  const nodes = new Set(wanted.map((node, place) => reuse(present.get(keyOf(node, place)), node)));
  for (const node of [...parent.childNodes]) if (!nodes.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function reuse(old, wanted) {
  if (old?.nodeName !== wanted.nodeName) return wanted;
  if (old instanceof Text) return old.data === wanted.data ? old : wanted;
  for (const name of old.getAttributeNames()) {
    // Whether <details> are open is up to the user.
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  old.onclick = wanted.onclick;
  reconcile(old, [...wanted.childNodes]);
  return old;
}
