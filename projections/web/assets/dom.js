// Building elements. A string only ever becomes a text node or an attribute's value.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') Object.assign(node.style, value);
    else if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value === true ? '' : value);
  }
  node.append(...present(children));
  return node;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Makes an element from "tag.class.class". Children that are false, empty or missing are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split('.');
  const node = document.createElement(tag);
  node.classList.add(...classes);
  return fill(node, attributes, children);
}

export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

/**
 * Replaces a node's children, without touching those that stay, so that their selected text survives.
 * The keyboard's focus stays on its element, or goes to the one with the same data-key.
 */
export function show(node, ...children) {
  const focused = document.activeElement;
  const wanted = new Set(present(children).map((child) => (child instanceof Node ? child : new Text(child))));
  for (const child of [...node.childNodes]) {
    if (!wanted.has(child)) child.remove();
  }
  let next = node.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else node.insertBefore(child, next);
  }
  if (document.activeElement === focused) return;
  const successor = focused.isConnected ? focused : node.querySelector(`[data-key="${CSS.escape(focused.dataset.key)}"]`);
  successor?.focus({ preventScroll: true });
}

const drawn = new WeakMap();

/** Is show, unless what the node is drawn from is unchanged, so that selected text survives. */
export function showChanged(node, from, build) {
  const signature = JSON.stringify(from);
  if (drawn.get(node) !== signature) show(node, build());
  drawn.set(node, signature);
}

/** Makes a function that maps items to elements, and builds only those that it was not given the last time. */
export function keeping(build) {
  let kept = new Map();
  return (items) => {
    kept = new Map(items.map((item) => {
      const signature = JSON.stringify(item);
      return [signature, kept.get(signature) ?? build(item)];
    }));
    return [...kept.values()];
  };
}

const revealed = new WeakMap();

/** Scrolls a pane, and not the page, to the element with a data-key. It does so once for each width, so the reader can scroll away. */
export function reveal(pane, key) {
  const element = pane.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const occasion = `${innerWidth} ${key}`;
  if (!element || revealed.get(pane) === occasion) return;
  revealed.set(pane, occasion);
  const [outer, inner] = [pane.getBoundingClientRect(), element.getBoundingClientRect()];
  if (inner.left < outer.left || inner.right > outer.right) pane.scrollLeft += inner.left - outer.left - (outer.width - inner.width) / 2;
  if (inner.top < outer.top || inner.bottom > outer.bottom) pane.scrollTop += inner.top - outer.top - (outer.height - inner.height) / 2;
}

const tones = {
  Ready: 'good', Succeeded: 'good', Deployed: 'good', Updated: 'good',
  Reconciling: 'busy', Running: 'busy', Updating: 'busy',
  Deleting: 'pending', Suspended: 'pending', Parked: 'pending', Unreachable: 'pending',
  Stalled: 'bad', Degraded: 'bad', Failed: 'bad',
  Approval: 'pending', Window: 'pending', 'Needs approval': 'pending', Attention: 'bad',
};

/** An instance that needs attention is not shown as good, although it is Ready. */
export const tone = (phase, attention) => (phase === 'Ready' && attention ? 'pending' : tones[phase] ?? 'idle');

export const badge = (phase, attention) => h(`span.badge.${tone(phase, attention)}`, {}, phase);

/** Is what a standing says beside its state, or undefined. */
export function concernsOf({ state, attention = [], suspended }) {
  const concerns = suspended && state !== 'Suspended' ? [...attention, 'Suspended'] : attention;
  return concerns.length > 0 ? concerns : undefined;
}

export function standingBadges(standing) {
  const concerns = concernsOf(standing);
  return h('span.badges', {}, badge(standing.state, concerns), concerns?.map((reason) => h(`span.badge.${tones[reason] ?? 'bad'}`, {}, reason)));
}

export const progress = (percent, phase, attention) =>
  h(`span.progress.${tone(phase, attention)}`, { 'aria-hidden': 'true' }, h('span', { style: { width: `${percent}%` } }));

export const count = (number) => number.toLocaleString('en');

export const nameOf = (ref) => `${ref.kind}/${ref.name}`;

export const pageOf = (id) => `#/${id.key}/${id.incarnation}`;

export function duration(from, to) {
  const milliseconds = Math.max(0, new Date(to) - new Date(from));
  const seconds = Math.floor(milliseconds / 1000);
  if (seconds === 0) return milliseconds ? `${milliseconds}ms` : '0s';
  for (const [large, big, small, little] of [[86400, 'd', 3600, 'h'], [3600, 'h', 60, 'm'], [60, 'm', 1, 's']]) {
    const rest = Math.floor((seconds % large) / small);
    if (seconds >= large) return `${Math.floor(seconds / large)}${big}${rest ? rest + little : ''}`;
  }
  return `${seconds}s`;
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });

export const date = (time) => dateFormat.format(new Date(time));

export const clock = (time) => h('time', { datetime: time, title: date(time) }, clockFormat.format(new Date(time)));

/** Is the time since then, which tick keeps up to date. */
export const age = (time) => h('time.age', { datetime: time, title: date(time) });

export function tick(now) {
  for (const node of document.querySelectorAll('time.age')) {
    const text = duration(node.dateTime, now).replace(/^\d+ms$/, '0s');
    if (node.textContent !== text) node.textContent = text;
  }
}
