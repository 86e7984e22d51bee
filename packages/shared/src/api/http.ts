// What the admin API's clients need at run time, besides JSON. It loads no schema, so that they start quickly.
import type { ParamsOf, QueryOf, RouteName } from './routes.ts';

export const apiPrefix = '/api/v1';

/** In each successful reply: the fingerprints of the authorities to trust, so that a client can follow a rotation. */
export const authoritiesHeader = 'trueup-authorities';

/** In each successful reply: the addresses of the servers that use the store, with spaces between them. */
export const serversHeader = 'trueup-servers';

/** Likewise, those that the store lists but that this server has not heard from. A login keeps them, and never adds them. */
export const unheardServersHeader = 'trueup-unheard-servers';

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

/** The whole lines of a text that arrives in pieces. */
export async function* splitLines(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let unfinished = '';
  for await (const chunk of chunks) {
    const lines = chunk.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? '';
    for (const line of lines) yield line.endsWith('\r') ? line.slice(0, -1) : line;
  }
}

/** A comment in the event stream: some of the events that the client asked for are no longer stored. */
export const missedEventsLine = ': missed';

/** The data of each server-sent event. An event counts only once its closing blank line has come. */
export async function* eventData(lines: AsyncIterable<string>): AsyncGenerator<string> {
  let data: string[] = [];
  for await (const line of lines) {
    if (line.startsWith('data:')) data.push(line.slice('data:'.length));
    if (line !== '' || data.length === 0) continue;
    yield data.join('\n');
    data = [];
  }
}

/** The last line of a backup, once decompressed. A file without it was cut short. */
export const backupEnd = '{"end":true}\n';
