// The smaller parts of an instance's page.

import { age, badge, count, date, duration, h, nameOf, pageOf, progress, standingBadges, tone } from './dom.js';

const maxObjects = 200;
// With more targets than this, each is a small tile, and only those in trouble are spelled out.
const maxLargeTiles = 12;

/** Lays out the answer to "why?". Then is the time of a past moment, and false for the present. */
export function whyTree(answer, then) {
  const since = answer.since && h('span.faint', {}, ' for ', then ? duration(answer.since, then) : age(answer.since));
  const suspended = answer.causes?.some(({ reason }) => reason === 'Suspended');
  return h(`div.why.${tone(answer.state, answer.attention || suspended)}`, {}, h('p', {}, h('b', {}, answer.text), since), below(answer));
}

function below({ lines, causes, advice, next }) {
  return [
    lines && h('pre', {}, lines.join('\n')),
    causes && h('ul', {}, causes.map((cause) => h('li', {},
      cause.key ? h('a', { href: `#/${cause.key}?${new URLSearchParams({ uid: cause.uid })}`, 'data-key': cause.uid }, cause.text) : cause.text,
      cause.uid && !cause.key && h('span.faint', {}, ` (${cause.object.namespace ? `in namespace ${cause.object.namespace}` : 'cluster-scoped'}, not shown here)`),
      below(cause)))),
    (advice || next) && h('div.next', {}, h('b', {}, 'Next'),
      h('div', {}, advice && h('span', {}, advice), next?.map((command, i) => [(advice || i > 0) && h('span.faint', {}, 'or'), h('code', {}, command)]))),
  ];
}

export function targetGrid(targets, objects) {
  const readyIn = Map.groupBy(objects.filter(({ ready }) => ready), ({ object }) => object.target);
  const readyOf = ({ name }) => readyIn.get(name)?.length ?? 0;
  // A target is Pending until the change reaches it, however well it is.
  const wordOf = (target) => (target.phase === 'Pending' && readyOf(target) > 0 && readyOf(target) === target.resources.total ? 'Not yet changed' : target.phase);
  const tallies = Map.groupBy(targets, wordOf);
  const small = targets.length > maxLargeTiles;
  const troubled = targets.filter(({ phase }) => phase === 'Failed' || phase === 'Unreachable');
  const tile = (target) => {
    const { name, phase, resources, message } = target;
    const words = [name, wordOf(target), message].filter(Boolean).join(': ');
    if (small) return h(`li.${tone(phase)}`, { title: words, 'aria-label': words });
    if (phase === 'Deleting') return h(`li.${tone(phase)}`, { title: words }, h('b', {}, name), h('span', {}, `${phase} · ${resources.total} left`));
    return h(`li.${tone(phase)}`, { title: words }, h('b', {}, name), h('span', {}, wordOf(target)), h('span', {}, `${readyOf(target)} of ${resources.total} ready`),
      progress(resources.total ? (100 * readyOf(target)) / resources.total : 0, phase));
  };
  return [
    h('p.faint', {}, [...tallies].map(([phase, some]) => `${count(some.length)} ${phase.toLowerCase()}`).join(' · ')),
    h(`ul.tiles.${small ? 'small' : 'large'}`, {}, targets.map(tile)),
    troubled.length > 0 && h('ul.rows', {}, troubled.map(({ name, phase, message }) => h('li', {}, h('b', {}, name), badge(phase), h('p', {}, message)))),
  ];
}

/** Unwell means that what is not ready has been, and is not merely on its way. */
export function objectList(objects, unwell) {
  if (objects.length === 0) return h('p.faint', {}, 'None.');
  // An object's outcome is pending until the change reaches it, which says nothing of its health.
  const word = ({ ready, outcome, reason }) => {
    if (ready) return 'ready';
    return ['failed', 'deleted', 'kept', 'deleting'].includes(outcome) || (outcome === 'pending' && reason !== 'NotReady') ? outcome : 'not ready';
  };
  const toneOf = (result) => ({ ready: 'good', 'not ready': unwell ? 'bad' : 'busy', failed: 'bad', deleting: 'pending' })[word(result)] ?? 'idle';
  const order = ['bad', 'pending', 'busy', 'idle', 'good'];
  const shown = objects.toSorted((a, b) => order.indexOf(toneOf(a)) - order.indexOf(toneOf(b))).slice(0, maxObjects);
  return [
    h('ul.rows', {}, shown.map((result) => h('li', {},
      h('span', {}, nameOf(result.object), result.object.target !== 'local' && [' ', h('span.faint.place', {}, `on ${result.object.target}`)]),
      h(`span.badge.${toneOf(result)}`, { title: result.outcome }, word(result)),
      result.ready && result.outcome === 'pending' && h('p', {}, 'not yet changed'),
      !result.ready && result.message && h('p', {}, result.message)))),
    objects.length > shown.length && h('p.faint', {}, `and ${count(objects.length - shown.length)} more; reckon status lists them all`),
  ];
}

export function incarnationList(rows, own) {
  return h('ul.rows', {}, rows.map(({ id, instance, born, ...standing }) => {
    const label = h('code', {}, instance.uid.slice(0, 8));
    return h('li', {},
      id.incarnation === own?.id.incarnation ? h('span', { 'aria-current': 'page' }, label, ' this one') : h('a', { href: pageOf(id), 'data-key': id.incarnation }, label),
      standingBadges(standing),
      h('p', {}, `${date(born)} · workflow ${instance.workflow}`));
  }));
}
