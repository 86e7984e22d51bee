import { TrueupError } from '@trueup/shared/errors';
import { isJsonObject, type JsonObject } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import type { AnswerLine, CallHeader } from './protocol.ts';

export interface Answers {
  byId: Map<string, AnswerLine>;
  /** For every resource that has no other. */
  forTheRest: AnswerLine | undefined;
}

/** A longer line is not quoted: a secret that was cut in two could not be recognised and hidden. */
const longestQuote = 300;

function broken(message: string): TrueupError {
  return new TrueupError('provider-protocol', message);
}

function badLine(line: string, fault: string): TrueupError {
  const shown = line.length > longestQuote ? ` (${line.length} characters).` : `: ${line}`;
  return broken(`printed a line that ${fault}${shown}`);
}

function parseLine(line: string): JsonObject {
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch {
    throw badLine(line, 'is not JSON, though logs belong on stderr');
  }
  if (!isJsonObject(value)) throw badLine(line, 'is not a JSON object');
  if ('state' in value) {
    throw broken('sent "state" for the agent to keep. The agent never writes it: the provider does, in its state_dir.');
  }
  return value;
}

function checkGreeting(line: string, protocol: number): void {
  const { protocols } = parseLine(line);
  if (!Array.isArray(protocols) || protocols.length > 100 || !protocols.every(Number.isInteger)) {
    throw badLine(line, `should have been {"protocols":[${protocol}]}`);
  }
  if (!protocols.includes(protocol)) {
    throw broken(`lacks version ${protocol} of the provider protocol. It speaks: ${protocols.join(', ') || 'none'}.`);
  }
}

function isAnswer({ id, message, ...rest }: JsonObject, call: CallHeader['call']): boolean {
  if (Object.keys(rest).length !== 1 || (message !== undefined && typeof message !== 'string')) return false;
  if (typeof rest.error === 'string') return true;
  if (typeof rest.retry_after_ms === 'number') return rest.retry_after_ms >= 0;
  if (id === undefined) return false;
  return call === 'apply' ? rest.done === true : rest.current === null || isJsonObject(rest.current);
}

/** Throws, with words that go after the provider's name, if any line is wrong: then none can be trusted. */
export function readAnswers(output: string, { call, protocol }: CallHeader, ids: ReadonlySet<string>): Answers {
  const answers: Answers = { byId: new Map(), forTheRest: undefined };
  const [greeting, ...lines] = output.split('\n').filter((line) => line.trim() !== '');
  if (greeting !== undefined) checkGreeting(greeting, protocol);
  for (const line of lines) {
    const value = parseLine(line);
    if (!isAnswer(value, call)) throw badLine(line, `is no answer to ${call}`);
    const answer = value as AnswerLine;
    if ('retry_after_ms' in answer)
      answer.retry_after_ms = Math.min(answer.retry_after_ms, limits.providerRetryAfterMs);
    if (answer.id === undefined) answers.forTheRest ??= answer;
    else if (!ids.has(answer.id)) throw badLine(line, "answers for a resource that it wasn't asked about");
    else if (answers.byId.has(answer.id)) throw badLine(line, 'answers for a resource a second time');
    else answers.byId.set(answer.id, answer);
  }
  return answers;
}
