import { sha256 } from '@trueup/shared/digest';
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { formatPlace, type Place } from '../site/site-files.ts';
import { describeFailure, type Failure, type Question, type ScopeAnswer } from '../templates/scope.ts';
import { descend, entriesOf } from '../templates/values/data.ts';

/** An answer that knows which store keys it was made from. */
export interface TracedAnswer extends ScopeAnswer {
  storeKeys?: string[];
  /** It may be another when a host's `draining` changes. */
  showsDraining?: boolean;
}

export interface TracedScope {
  ask(question: Question): TracedAnswer;
}

/** Ends the compiling of one policy for one host. */
export class CompileError extends Error {
  constructor(
    place: Place,
    sentence: string,
    readonly runaway = false,
  ) {
    super(`${formatPlace(place)}  ${sentence}`.slice(0, limits.messageChars));
  }
}

export function errorFrom(failure: Failure, place: Place): CompileError {
  return new CompileError(failure.place ?? place, describeFailure(failure), failure.runaway);
}

/** Whether it is only waiting, for a store key or a secret. */
export function isWaiting(failure: Failure | undefined): boolean {
  return failure?.kind === 'pending' || failure?.kind === 'withheld';
}

export function partOf(answer: TracedAnswer, path: readonly string[]): TracedAnswer {
  if (path.length === 0) return answer;
  const { value: whole, ...rest } = answer;
  const value = descend(whole, path);
  return value === undefined ? rest : { value, ...rest };
}

/** What a value made of these parts inherits from them. An error outweighs waiting. */
export function inheritedFrom(parts: TracedAnswer[]): TracedAnswer {
  if (!parts.some((part) => part.failure || part.sensitive || part.storeKeys)) return { sensitive: false };
  const failures = parts.flatMap((part) => part.failure ?? []);
  const failure = failures.find((each) => !isWaiting(each)) ?? failures[0];
  const storeKeys = [...new Set(parts.flatMap((part) => part.storeKeys ?? []))];
  return {
    sensitive: parts.some((part) => part.sensitive),
    ...(failure ? { failure } : {}),
    ...(storeKeys.length > 0 ? { storeKeys } : {}),
  };
}

const longestPlain = 100;
const digests = new WeakMap<object, string>();

function shortened(text: string, of: object): string {
  if (text.length <= longestPlain) return text;
  const digest = `#${sha256(text)}`;
  digests.set(of, digest);
  return digest;
}

/** Values are never changed, so a large one is digested once, and a list of them costs only its length. */
function fingerprintOfValue(value: Json | undefined): string {
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? '';
  const known = digests.get(value);
  if (known !== undefined) return known;
  if (Array.isArray(value)) return shortened(`[${value.map(fingerprintOfValue).join()}]`, value);
  const entries = entriesOf(value).map(([key, inner]) => `${JSON.stringify(key)}:${fingerprintOfValue(inner)}`);
  return shortened(`{${entries.join()}}`, value);
}

/** Short text that is equal only for equal answers. */
export function fingerprintOf(answer: TracedAnswer): string {
  const { value, failure, sensitive, storeKeys } = answer;
  const marks = failure || sensitive || storeKeys ? `!${JSON.stringify([failure, sensitive === true, storeKeys])}` : '';
  return digests.get(answer) ?? shortened(fingerprintOfValue(value) + marks, answer);
}
