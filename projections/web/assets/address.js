// What the address holds, and where the reader was at each.

/** Keeps a view's settings in the address, so that it can be shared, without adding to the browser's history. */
export function remember(path, settings) {
  const query = new URLSearchParams(Object.entries(settings).filter(([, value]) => value)).toString();
  const hash = query ? `${path}?${query}` : path;
  if (hash !== location.hash) history.replaceState(history.state, '', hash);
}

const isList = (hash) => /^#\/(\?|$)/.test(hash);

const orList = (hash) => (hash.length > 1 ? hash : '#/');

/** Is the list as it was last left, with its filter and page. */
export const listAddress = () => sessionStorage.getItem('list') ?? '#/';

// The browser would scroll before the view has been read.
history.scrollRestoration = 'manual';

export function leave(url) {
  const hash = orList(new URL(url).hash);
  if (isList(hash)) sessionStorage.setItem('list', hash);
  sessionStorage.setItem(`position ${hash}`, JSON.stringify({ top: scrollY, key: document.activeElement.dataset.key }));
}

/** Returns a function that goes back to where the reader was, if this is the list or was reached by Back, Forward or a reload. */
export function arrive() {
  const hash = orList(location.hash);
  const position = (history.state?.visited || isList(hash)) && JSON.parse(sessionStorage.getItem(`position ${hash}`));
  history.replaceState({ visited: true }, '');
  return () => {
    if (!position) return;
    scrollTo(0, position.top);
    if (position.key) document.querySelector(`main [data-key="${CSS.escape(position.key)}"]`)?.focus({ preventScroll: true });
  };
}
