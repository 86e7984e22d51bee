import { Observable, useObserved } from './observable.ts';

// All that decides what a view shows is in its address, so that the address can be shared.

export type Query = Record<string, string | number | string[] | undefined>;

const address = new Observable(new URL(location.href));

export const useAddress = (): URL => useObserved(address);

export const useParam = (name: string): string | undefined => useAddress().searchParams.get(name) || undefined;

function withQuery(path: string, search: URLSearchParams, query: Query): string {
  for (const [name, value] of Object.entries(query)) {
    search.delete(name);
    if (name === 'namespace' && value === 'default') continue;
    for (const each of [value ?? []].flat()) if (each !== '') search.append(name, String(each));
  }
  return search.size > 0 ? `${path}?${search}` : path;
}

/** The address of a view. Its parts may be any text. */
export function linkTo(parts: (string | number)[], query: Query = {}): string {
  return withQuery(`/${parts.map(encodeURIComponent).join('/')}`, new URLSearchParams(), query);
}

/** The address of the current view, with some parameters changed. A list starts again from its first page. */
export function linkWith(changes: Query): string {
  return withQuery(location.pathname, new URLSearchParams(location.search), { cursor: undefined, ...changes });
}

export function go(link: string): void {
  if (link !== location.pathname + location.search) history.pushState(null, '', link);
  address.set(new URL(location.href));
}

/** Takes the place of the current entry in the browser's history. */
export function redirect(link: string): void {
  history.replaceState(null, '', link);
  address.set(new URL(location.href));
}

/** Changes parameters without a new entry in the browser's history, which a filter would add for every keystroke. */
export const changeQuery = (changes: Query): void => redirect(linkWith(changes));

/** Makes plain links change the view without loading the page again. */
export function followLinks(): void {
  addEventListener('popstate', () => address.set(new URL(location.href)));
  document.addEventListener('click', (event) => {
    const link = event.target instanceof Element ? event.target.closest('a') : null;
    const modified = event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!link || modified || event.defaultPrevented || link.target || link.origin !== location.origin) return;
    event.preventDefault();
    go(link.pathname + link.search);
  });
}
