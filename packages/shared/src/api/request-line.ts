import type { ParamsOf, QueryOf, RouteName } from './routes.ts';

export const apiPrefix = '/api/v1';

/** In each successful reply: the fingerprints of the authorities to trust, so that a client can follow a rotation. */
export const authoritiesHeader = 'trueup-authorities';

/** The method and the path, with its query, of a call to the admin API. */
export function requestLine<Name extends RouteName>(
  name: Name,
  params?: ParamsOf<Name>,
  query?: QueryOf<Name>,
): { method: string; path: string } {
  const [method = '', pattern = ''] = name.split(' ');
  const values: Record<string, string> = params ?? {};
  const path = pattern.replace(/:(\w+)/g, (_match, key: string) => encodeURIComponent(values[key] ?? ''));
  const search = new URLSearchParams();
  for (const [key, value] of Object.entries(query ?? {})) {
    for (const each of [value].flat()) if (each !== undefined) search.append(key, String(each));
  }
  return { method, path: `${apiPrefix}${path}${search.size > 0 ? `?${search}` : ''}` };
}
