// One incarnation's page, as it stands or as it stood after any record.

import { listAddress, remember } from './address.js';
import { get } from './api.js';
import { date, h, nameOf, pageOf, reveal, showChanged, standingBadges } from './dom.js';
import { eventList } from './events.js';
import { planGraph } from './graph.js';
import { incarnationList, objectList, targetGrid, whyTree } from './panels.js';
import { rolloutPageOf } from './rollout.js';
import { currentRun, currentStep, runCaption, runsOf, timeline } from './runs.js';

// What an instance waits for can change with no new record of its own.
const askWhyEvery = 5000;

/** Wanted is an incarnation or a UID, or the start of one. Without it, the newest incarnation is shown. */
export function instanceView(key, wanted, settings, refresh) {
  // at is 0 to follow the newest record, and run is 0 to follow the current run.
  const chosen = {
    at: Number(settings.get('at')), run: Number(settings.get('run')), step: settings.get('step') ?? '',
    q: settings.get('q') ?? '', all: settings.has('all'),
  };
  const choose = (change) => {
    Object.assign(chosen, change);
    remember(pageOf(own.id), chosen);
    refresh();
  };
  const names = ['heading', 'missing', 'why', 'caption', 'plan', 'timeline', 'targets', 'objects', 'incarnations', 'others'];
  const part = Object.fromEntries(names.map((name) => [name, h('div', { id: name })]));
  const card = (title, ...content) => h('section.card', { 'aria-label': title }, h('h2', {}, title), content);
  const path = () => `histories/${key}/${own.id.incarnation}`;
  const events = eventList(path, chosen, choose);
  const targets = card('Targets', part.targets);

  const moveTo = (position) => choose({ at: position >= Number(slider.max) ? 0 : Math.max(position, Number(slider.min)) });
  const slider = h('input', { type: 'range', 'aria-label': 'Point in history', oninput: () => moveTo(slider.valueAsNumber) });
  const place = h('output');
  const latest = h('button', { type: 'button', onclick: () => choose({ at: 0 }) }, 'Latest');
  const history = h('div.card.history', {}, h('h2', {}, 'History'), slider, place, latest);
  const body = h('div', { hidden: true }, part.heading, part.missing, history, card('Why', part.why), card('Plan', part.caption, part.plan), h('div.columns', {},
    h('div', {}, card('Timeline', part.timeline), card('Events', events.node)),
    h('div', {}, targets, card('Objects', part.objects), card('Incarnations', part.incarnations))));

  let version, rows, own, lines, moment, loadedHead, loadedMoment, askedAt;
  let why = { asked: 0 };

  // A history that was lost and rebuilt can come to the same position again.
  const head = () => `${own.position} ${own.changed}`;

  async function read(status) {
    if (status.version !== version || !own) {
      rows = await get(`histories/${key}`);
      own = find(rows, wanted);
      [version, wanted] = [status.version, own?.id.incarnation ?? wanted];
    }
    if (!own) return;
    if (head() !== loadedHead) {
      lines = await get(`${path()}/events`);
      loadedHead = head();
    }
    const { at } = chosen;
    const position = Math.min(at || own.position, own.position);
    const source = position < own.position ? `${position} ${own.born}` : head();
    if (source !== loadedMoment) {
      moment = await get(`${path()}/moment`, { at: position });
      loadedMoment = source;
    }
    askedAt = at;
  }

  // The full answer asks the cluster, so the page does not wait for it.
  async function askWhy(status) {
    const about = head();
    if (why.asking || (why.about === about && (status.file || Date.now() - why.asked < askWhyEvery))) return;
    why.asking = true;
    why = { about, ...await get(`${path()}/why`).then((answer) => ({ answer }), (error) => ({ failure: error.message })), asked: Date.now() };
    refresh();
  }

  function drawRuns(runs, now) {
    const run = chosen.run ? runs.find(({ number }) => number === chosen.run) : currentRun(runs, moment.summary);
    const absent = chosen.run ? `Run ${chosen.run} cannot be shown.` : 'No run has started.';
    const follow = chosen.run > 0 && h('button', { type: 'button', 'data-key': 'current', onclick: () => choose({ run: 0, step: '' }) }, 'Show the current run');
    showChanged(part.caption, [run, chosen.run], () => [run ? runCaption(run) : h('span.faint', {}, absent), follow]);
    showChanged(part.plan, [run, chosen.run, chosen.step], () => run?.steps.length > 0 && planGraph(run, chosen, choose));
    const ticking = runs.some(({ ended }) => !ended);
    showChanged(part.timeline, [runs, run, chosen.run, chosen.step, ticking && now], () => timeline(runs, run, now, chosen, choose));
    if (!run) return;
    const step = run.steps.find(({ name }) => name === chosen.step) ?? currentStep(run);
    reveal(part.plan, step ? `${run.number} ${step.name}` : `${run.number} ${run.steps[0]?.name}`);
    reveal(part.timeline, step ? `${run.number} ${step.name}` : `run ${run.number}`);
  }

  function draw(status) {
    const { instance } = own ?? rows[0];
    document.title = `${nameOf(instance)} · Reckon`;
    // An address with a short UID, or none, may come to mean another.
    if (own && body.hidden) remember(pageOf(own.id), chosen);
    body.hidden = !own;
    showChanged(part.others, !own && rows, () => !own && [
      h('p.warning', {}, `${nameOf(instance)} has ${matching(rows, wanted).length > 0 ? 'more than one' : 'no'} incarnation here that starts with ${wanted}.`),
      card('Incarnations', incarnationList(rows)),
    ]);
    if (!own) return;

    const past = moment.position < own.position;
    const now = past ? moment.time : status.now;
    const runs = runsOf(moment);
    const objects = moment.objects ?? [];

    // A download is written afresh, with new checksums, and so would pass for whole.
    const download = !(status.file && status.problem) && `api/${path()}/export`;
    showChanged(part.heading, [instance, moment.standing, moment.summary, objects], () => heading(instance, moment, download));
    const missing = [missingRecord(askedAt, moment), missingRun(chosen, runs, past)];
    showChanged(part.missing, missing, () => missing.map((text) => text && h('p.warning', { role: 'status' }, text)));
    Object.assign(slider, { min: lines[0]?.position ?? 1, max: own.position, value: chosen.at || own.position });
    place.textContent = `Record ${moment.position} of ${own.position} · ${date(moment.time)}`;
    slider.setAttribute('aria-valuetext', place.textContent);
    history.classList.toggle('past', past);
    latest.setAttribute('aria-disabled', !chosen.at);

    const full = !past && why.about === head() ? why : {};
    const answer = full.answer ?? moment.why;
    showChanged(part.why, [answer, past && now, full.failure], () => [
      whyTree(answer, past && now),
      full.failure && h('p.faint', {}, `The cause could not be followed any further: ${full.failure}`),
    ]);
    drawRuns(runs, now);
    events.update(lines, moment.position);
    const remote = (moment.targets ?? []).filter(({ name }) => name !== 'local');
    targets.hidden = remote.length === 0;
    showChanged(part.targets, [remote, objects], () => targetGrid(remote, objects));
    const unwell = moment.standing.degraded || moment.standing.attention?.includes('NotReady');
    showChanged(part.objects, [objects, unwell], () => objectList(objects, unwell));
    showChanged(part.incarnations, rows, () => incarnationList(rows, own));
    if (!past) askWhy(status);
  }

  return {
    node: [h('nav', {}, h('a', { href: listAddress() }, '← Instances')), part.others, body],
    read,
    draw,

    press(event) {
      const move = { '[': -1, ']': 1 }[event.key];
      if (!move || body.hidden || event.target.type === 'search') return;
      moveTo(slider.valueAsNumber + move);
      slider.value = chosen.at || slider.max;
    },
  };
}

function matching(rows, wanted) {
  const start = wanted.toLowerCase();
  return rows.filter(({ id, instance }) => id.incarnation.startsWith(start) || instance.uid.startsWith(start));
}

/** Finds nothing unless one object is meant. Of several workflows on that object, one that is not Ready comes first. */
function find(rows, wanted) {
  if (!wanted) return rows[0];
  const found = matching(rows, wanted);
  if (found.some(({ instance }) => instance.uid !== found[0].instance.uid)) return undefined;
  return found.find(({ state }) => state !== 'Ready' && state !== 'Ended') ?? found[0];
}

function missingRecord(at, { position }) {
  if (!at || at === position) return '';
  if (at < position) return `Record ${at} is no longer kept, because the history has been trimmed. This is the earliest, record ${position}.`;
  return `This history has no record ${at}. This is record ${position}.`;
}

function missingRun({ run: number, step }, runs, past) {
  if (!number) return '';
  const run = runs.find((one) => one.number === number);
  if (run) return !step || run.steps.some(({ name }) => name === step || step.startsWith(`${name}/`)) ? '' : `Run ${number} has no step ${step}.`;
  if (number < runs.at(-1)?.number) return `Run ${number} is no longer kept, because the history has been trimmed.`;
  return past ? `Run ${number} had not started at this record.` : `This history has no run ${number}.`;
}

function heading(instance, { standing, summary, objects = [] }, download) {
  const { resources, targets } = summary;
  // In a teardown the total is what has yet to go.
  const tally = (part, done, word) => part?.total > 0 && (summary.plan === 'delete' ? `${part.total} left` : `${done} of ${part.total} ${word}`);
  const facts = {
    Namespace: instance.namespace, UID: instance.uid,
    Workflow: h('a', { href: rolloutPageOf(instance.workflow), 'data-key': 'workflow' }, instance.workflow),
    // The summary counts an object only once the change has reached it, however well it is.
    Resources: tally(resources, objects.filter(({ ready }) => ready).length, 'ready'),
    Targets: tally(targets, targets?.done, 'up to date'),
  };
  return [
    h('div.title', {},
      h('h1', {}, h('span.faint', {}, `${instance.kind}/`), instance.name),
      standingBadges(standing),
      download ? h('a.button', { href: download, download: true, 'data-key': 'download' }, 'Download JSON')
        : h('span.faint.download', {}, 'A download would hide the damage: pass on the file itself')),
    h('dl.facts', {}, Object.entries(facts).map(([name, value]) => value && h('div', {}, h('dt', {}, name), h('dd', {}, value)))),
  ];
}
