// The top of the page, which stays in sight: whether what is shown can be believed.

import { date, h, showChanged } from './dom.js';

const banner = document.getElementById('banner');

new ResizeObserver(() => document.documentElement.style.setProperty('--banner', `${banner.offsetHeight}px`)).observe(banner);

const lost = {
  silent: 'Reckon does not answer, so this page may be out of date. Is reckon ui still running?',
  replaced: 'The reckon that served this page has stopped, and another has its port. Open the address that the new one printed.',
};

/** Contact is "silent", "replaced" or empty. Slow and failure are about reading the present view. */
export function showBanner(status, contact, { slow, failure }) {
  const warnings = contact ? [lost[contact]] : [
    status.noWorker && 'No worker is running, so nothing will change and this page may be out of date. Start reckon serve.',
    status.problem,
    failure?.code === 404 && status.namespace ? `${failure.message} This page has only namespace ${status.namespace}: start reckon ui without -n to see the others.` : failure?.message,
  ];
  showChanged(document.getElementById('warnings'), warnings, () => warnings.map((text) => text && h('p.warning', {}, text)));

  const [tone, text] = sourceOf(status, contact, slow, failure);
  showChanged(document.getElementById('source'), [tone, text, status.namespace], () => [
    h(`span.badge.${tone}`, {}, text),
    status.namespace && h('span.badge.idle', {}, `Only namespace ${status.namespace}`),
  ]);
}

function sourceOf(status, contact, slow, failure) {
  if (contact === 'replaced') return ['bad', 'Stopped'];
  if (status.file) return status.problem ? ['bad', `${status.file}, damaged`] : ['idle', `${status.file}, exported ${date(status.now)}`];
  const mistakenAddress = failure?.code < 500;
  if (contact || status.problem || (failure && !mistakenAddress)) return ['bad', 'Not live'];
  if (status.noWorker) return ['bad', 'No worker'];
  if (status.loading || slow) return ['busy', 'Reading histories…'];
  return ['good', 'Live'];
}
