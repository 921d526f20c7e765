// Routing, the theme, and the poll that keeps a view live.

import { arrive, leave } from './address.js';
import { get, serial } from './api.js';
import { showBanner } from './banner.js';
import { h, show, tick } from './dom.js';
import { instanceView } from './instance.js';
import { listView } from './list.js';
import { released } from './press.js';
import { rolloutView } from './rollout.js';

const pollEvery = 1000;
// An answer that takes longer is still waited for, but the page no longer calls itself live.
const overdueAfter = 3000;
const main = document.querySelector('main');

// The view that is shown, and how reading it goes.
let page;
let status = { loading: true, now: new Date() };
let contact = '';

async function showStatus() {
  await released();
  showBanner(status, contact, page);
  // What is shown came from a server that has gone, and would be taken for the new one's.
  main.hidden = contact === 'replaced';
  tick(status.now);
}

async function load(own) {
  const asked = status;
  const timer = setTimeout(() => {
    own.slow = true;
    showStatus();
  }, overdueAfter);
  const failure = await own.view.read(asked).then(() => undefined, (error) => error);
  clearTimeout(timer);
  await released();
  if (own !== page) return;
  Object.assign(own, { slow: false, failure: asked.loading ? undefined : failure });
  if (!failure) own.view.draw(status);
  await showStatus();
  if (failure || asked.loading) return;
  own.goBack?.();
  own.goBack = undefined;
}

async function poll() {
  if (!document.hidden) {
    const timer = setTimeout(() => {
      contact = 'silent';
      showStatus();
    }, overdueAfter);
    try {
      status = await get('status');
      contact = '';
      page.refresh();
    } catch (error) {
      contact = error.code === 403 ? 'replaced' : 'silent';
    }
    clearTimeout(timer);
    showStatus();
  }
  setTimeout(poll, pollEvery);
}

function viewOf(hash, refresh) {
  const [, workflow] = hash.match(/^#\/workflow\/([a-z0-9][a-z0-9.-]*)\/?$/) ?? [];
  if (workflow) return rolloutView(workflow);
  const [known, key, incarnation, query] = hash.match(/^#?\/?(?:([0-9a-f]+)(?:\/([^/?]+))?\/?)?(?:\?(.*))?$/) ?? [];
  const settings = new URLSearchParams(query);
  const mistaken = ['at', 'run', 'page'].find((name) => !/^\d{0,9}$/.test(settings.get(name) ?? ''));
  if (known === undefined) return mistakeView('There is nothing at this address. It may have been cut short or mistyped.');
  if (mistaken) return mistakeView(`In this address, ${mistaken} is ${settings.get(mistaken)}; it must be a whole number.`);
  return key ? instanceView(key, incarnation ?? settings.get('uid'), settings, refresh) : listView(settings, refresh);
}

function mistakeView(text) {
  document.title = 'Reckon';
  return { node: [h('nav', {}, h('a', { href: '#/' }, '← Instances')), h('p.warning', {}, text)], async read() {}, draw() {}, press() {} };
}

function route() {
  // Each view reads by itself, so one that hangs does not hold up the next.
  const own = { refresh: serial(() => load(own)), goBack: arrive() };
  own.view = viewOf(location.hash, own.refresh);
  page = own;
  show(main, own.view.node);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  document.getElementById('theme').textContent = theme === 'dark' ? 'Light theme' : 'Dark theme';
}

const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const chooseTheme = () => setTheme(localStorage.getItem('theme') ?? (prefersDark.matches ? 'dark' : 'light'));
prefersDark.addEventListener('change', chooseTheme);
document.getElementById('theme').addEventListener('click', () => {
  localStorage.setItem('theme', document.documentElement.dataset.theme === 'dark' ? 'light' : 'dark');
  chooseTheme();
});

addEventListener('hashchange', (event) => {
  leave(event.oldURL);
  route();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  page.refresh();
});

addEventListener('pagehide', () => leave(location.href));

addEventListener('keydown', (event) => {
  // Many layouts need Alt, or Ctrl with Alt, to type a bracket.
  if (event.metaKey || (event.ctrlKey && !event.altKey)) return;
  if (event.key === '/' && event.target.type !== 'search') {
    event.preventDefault();
    main.querySelector('input[type=search]')?.focus();
  } else {
    page.view.press(event);
  }
});

chooseTheme();
route();
poll();
