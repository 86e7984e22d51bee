// Commands reach a server only through a `Client`. It finds the addresses and the token in `config.ts`, sends each request to a
// server that answers (`failover.ts`), and turns every failure into an error that says what to do (`api-errors.ts`).
import { Readable } from 'node:stream';
import { requestLine } from '@trueup/shared/api/http';
import type { BodyOf, ParamsOf, QueryOf, ReplyOf, RouteName } from '@trueup/shared/api/routes';
import { TrueupError } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Command } from 'commander';
import { connectionError } from './api-errors.ts';
import { type Config, findConfig } from './config.ts';
import { parseAnswer, type Request, readLines, readText } from './exchange.ts';
import { exchangeWithAny } from './failover.ts';
import { followAuthorities } from './follow-authorities.ts';
import { followServers } from './follow-servers.ts';

export interface Call<Name extends RouteName> extends Pick<Request, 'headers' | 'signal'> {
  /** `namespace` is filled in. */
  params?: Omit<ParamsOf<Name>, 'namespace'>;
  query?: QueryOf<Name>;
  /** A stream goes as it is, and needs a content type among the headers. */
  body?: BodyOf<Name> | Readable;
}

const patienceFor = (name: RouteName): number => (name.startsWith('GET') ? limits.cliAnswerMs : 0);

/** The admin API, typed by its table of routes. */
export class Client {
  constructor(
    readonly config: Config,
    /** The namespace that the user chose, if any. Lists of the whole fleet are narrowed to it. */
    readonly namespace = config.namespace,
  ) {}

  async call<Name extends RouteName>(name: Name, call: Call<Name> = {}): Promise<ReplyOf<Name>> {
    return (await this.callTagged(name, call)).reply;
  }

  /** With the ETag, for the If-Match of a write that follows. */
  async callTagged<Name extends RouteName>(
    name: Name,
    call: Call<Name>,
  ): Promise<{ reply: ReplyOf<Name>; tag?: string }> {
    const response = await exchangeWithAny(this.config, this.#request(name, call, patienceFor(name)));
    const text = await readText(this.config, response);
    await followAuthorities(this.config, response);
    followServers(this.config, response);
    return { reply: parseAnswer(this.config, text), tag: response.headers.etag };
  }

  /** For a route that streams its answer. */
  async *lines<Name extends RouteName>(name: Name, call: Call<Name>): AsyncGenerator<string> {
    yield* readLines(this.config, await exchangeWithAny(this.config, this.#request(name, call, patienceFor(name))));
  }

  /** For a route that answers with a file. */
  async *download<Name extends RouteName>(name: Name, call: Call<Name>): AsyncGenerator<Uint8Array> {
    const response = await exchangeWithAny(this.config, this.#request(name, call, limits.cliAnswerMs));
    try {
      yield* response;
    } catch (error) {
      throw connectionError(this.config.url, error);
    }
  }

  /** The items of a paged list: all of them, or the first `most`. */
  async list<Name extends RouteName, Item>(
    name: Name,
    call: Call<Name>,
    itemsOf: (page: ReplyOf<Name>) => Item[],
    most = Number.POSITIVE_INFINITY,
  ): Promise<Item[]> {
    let items: Item[] = [];
    let cursor: string | undefined;
    do {
      const query = {
        ...(call.query as object),
        cursor,
        limit: Math.min(limits.pageItems, most - items.length),
      } as QueryOf<Name>;
      const page = await this.call(name, { ...call, query });
      items = items.concat(itemsOf(page));
      cursor = (page as { nextCursor?: string }).nextCursor;
    } while (cursor !== undefined && items.length < most);
    return items;
  }

  #request<Name extends RouteName>(name: Name, call: Call<Name>, patienceMs: number): Request {
    const { params, query, body, headers, signal } = call;
    const names = { namespace: this.namespace ?? 'default', ...params };
    for (const [what, value] of Object.entries(names)) {
      // In a URL these aren't names: they would lead to another route.
      if (/^\.{0,2}$/.test(value)) throw new TrueupError('usage', `"${value}" is not a valid ${what}.`);
    }
    const line = requestLine(name, names as ParamsOf<Name>, query);
    const request = { ...line, headers, signal, patienceMs };
    if (body === undefined) return request;
    if (body instanceof Readable) return { ...request, body };
    return { ...request, body: JSON.stringify(body), headers: { 'content-type': 'application/json', ...headers } };
  }
}

/** The client for a command that is running. */
export function connect(command: Command): Client {
  return new Client(findConfig(), command.optsWithGlobals<{ namespace?: string }>().namespace);
}
