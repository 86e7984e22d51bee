import { requestLine } from '@trueup/shared/api/http';
import type { BodyOf, ParamsOf, QueryOf, ReplyOf, RouteName } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';

export interface Call<Name extends RouteName> {
  params?: ParamsOf<Name>;
  query?: QueryOf<Name>;
  body?: BodyOf<Name>;
  ifMatch?: string | null;
  signal?: AbortSignal;
}

export interface List<Item> {
  items: Item[];
  /** There are more than `limits.dashboardListItems`. */
  truncated: boolean;
}

/** After a refresh has failed, both are set: the data that was read last stays on the screen. */
export interface QueryResult<Data> {
  data?: Data;
  error?: string;
}

/** Small enough that the server, which reads a page in one go, stays responsive. */
const pageItems = 2000;

async function refusalIn(response: Response): Promise<TrueupError> {
  const problem: unknown = await response.json().catch(() => undefined);
  return isJsonObject(problem) && typeof problem.detail === 'string'
    ? new TrueupError(String(problem.code), problem.detail)
    : new TrueupError('unreachable', `The server did not answer as it should (HTTP ${response.status}).`);
}

/** The admin API of the server that this page came from, typed by its table of routes. */
export class Client {
  readonly #token: string;
  readonly #onRefused: (reason: string) => void;

  /** `onRefused` is called when the server no longer takes the token. */
  constructor(token: string, onRefused: (reason: string) => void) {
    this.#token = token;
    this.#onRefused = onRefused;
  }

  async send<Name extends RouteName>(name: Name, call: Call<Name> = {}): Promise<Response> {
    const { params, query, body, ifMatch, signal = AbortSignal.timeout(limits.dashboardAnswerMs) } = call;
    const { method, path } = requestLine(name, params, query);
    const headers = {
      authorization: `Bearer ${this.#token}`,
      ...(ifMatch && { 'if-match': ifMatch }),
      ...(body && { 'content-type': 'application/json' }),
    };
    const request = { method, headers, signal, body: JSON.stringify(body), cache: 'no-store' } as const;
    const response = await fetch(path, request).catch(() => {
      throw new TrueupError('unreachable', "The server can't be reached.");
    });
    if (response.ok) return response;
    const refusal = await refusalIn(response);
    if (response.status === 401) this.#onRefused(refusal.message);
    throw refusal;
  }

  async call<Name extends RouteName>(name: Name, call: Call<Name> = {}): Promise<ReplyOf<Name>> {
    return (await this.send(name, call)).json();
  }

  /** Follows a list's cursor to its end. */
  async list<Name extends RouteName, Item>(
    name: Name,
    filter: QueryOf<Name>,
    itemsOf: (page: ReplyOf<Name>) => Item[],
  ): Promise<List<Item>> {
    let items: Item[] = [];
    let cursor: string | undefined;
    do {
      const query = { ...(filter as object), cursor, limit: pageItems } as QueryOf<Name>;
      const page = await this.call(name, { query });
      items = items.concat(itemsOf(page));
      cursor = (page as { nextCursor?: string }).nextCursor;
    } while (cursor !== undefined && items.length < limits.dashboardListItems);
    return { items, truncated: cursor !== undefined };
  }
}
