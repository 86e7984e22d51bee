// Published as `trueup/provider`. It is bundled into users' programs, so it needs nothing but Node.
import { randomUUID } from 'node:crypto';
import { mkdir, open, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import {
  type AnswerLine,
  type ApplyLine,
  type CallHeader,
  type Fields,
  type Greeting,
  type ObserveLine,
  providerProtocol,
} from './protocol.ts';

export type Resource<Spec> = ObserveLine<Spec>;
export type Change<Spec, Current = Partial<Spec>> = ApplyLine<Spec, Current>;

/** As a result, it puts off one resource. Thrown, it puts off the rest of the batch and pauses the provider. */
export class RetryAfter extends Error {
  readonly ms: number;

  constructor(ms: number) {
    super(`Retry after ${ms} ms.`);
    this.ms = ms;
  }
}

/** JSON values by key in the provider's own folder. A write is atomic, and durable when it resolves. */
export class State {
  readonly folder: string;

  constructor(folder: string) {
    this.folder = folder;
  }

  async read<Value>(key: string): Promise<Value | undefined> {
    try {
      return JSON.parse(await readFile(this.#pathOf(key), 'utf8'));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return undefined;
      throw error;
    }
  }

  async write(key: string, value: unknown): Promise<void> {
    const candidate = join(this.folder, `${randomUUID()}.tmp`);
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await writeFile(candidate, JSON.stringify(value), { mode: 0o600, flush: true });
    await rename(candidate, this.#pathOf(key));
    await this.#flushFolder();
  }

  async remove(key: string): Promise<void> {
    await rm(this.#pathOf(key), { force: true });
    await this.#flushFolder();
  }

  #pathOf(key: string): string {
    return join(this.folder, `${encodeURIComponent(key)}.json`);
  }

  async #flushFolder(): Promise<void> {
    const folder = await open(this.folder);
    await folder.sync().finally(() => folder.close());
  }
}

export interface Call {
  type: string;
  state: State;
}

/** One result for each resource, in order. An Error fails that one. A generator's results are sent as they come. */
export type Results<Result> = Iterable<Result | Error> | AsyncIterable<Result | Error>;
export type Done = undefined | { message?: string };

export interface ProviderProgram<Spec, Current> {
  /** Changes nothing. Null for a resource that doesn't exist. Only the fields that it gives are compared. */
  observe(resources: Resource<Spec>[], call: Call): Results<Current | null> | Promise<Results<Current | null>>;
  apply(changes: Change<Spec, Current>[], call: Call): Results<Done> | Promise<Results<Done>>;
}

function send(line: Greeting | AnswerLine): void {
  process.stdout.write(`${JSON.stringify(line)}\n`);
}

function failureLine(error: unknown): { error: string } | { retry_after_ms: number } {
  if (error instanceof RetryAfter) return { retry_after_ms: error.ms };
  if (!(error instanceof Error)) return { error: String(error) };
  return { error: error.cause instanceof Error ? `${error.message}: ${error.cause.message}` : error.message };
}

async function answerCall<Spec, Current>(
  program: ProviderProgram<Spec, Current>,
  header: CallHeader,
  lines: Change<Spec, Current>[],
): Promise<void> {
  if ([header, ...lines].some((line) => 'state' in line)) {
    throw new Error('The call tries to set "state". A provider keeps its state itself.');
  }
  if (header.call !== 'observe' && header.call !== 'apply') throw new Error(`The call "${header.call}" is unknown.`);
  const results = await program[header.call](lines, { type: header.type, state: new State(header.state_dir) });
  const waiting = lines.values();
  for await (const result of results) {
    const id = waiting.next().value?.id;
    if (id === undefined) throw new Error(`${header.call} gave more results than there are resources.`);
    if (result instanceof Error) send({ id, ...failureLine(result) });
    else if (header.call === 'observe') send({ id, current: (result ?? null) as Fields | null });
    else send({ id, done: true, message: (result as Done)?.message });
  }
}

/** Answers the one call on stdin, and ends the process. */
export async function serveProvider<Spec, Current = Partial<Spec>>(
  program: ProviderProgram<Spec, Current>,
): Promise<never> {
  // Anything else on stdout would spoil the answers.
  console.log = console.info = console.debug = console.error;
  send({ protocols: [providerProtocol] });
  try {
    const [first = '', ...rest] = (await text(process.stdin)).split('\n').filter(Boolean);
    const header: CallHeader = JSON.parse(first);
    const parse = (line: string): Change<Spec, Current> => JSON.parse(line);
    if (header.protocol === providerProtocol) await answerCall(program, header, rest.map(parse));
  } catch (error) {
    send(failureLine(error));
  }
  // A connection or a timer that was left open must not keep the agent waiting.
  return new Promise(() => process.stdout.write('', () => process.exit()));
}
