import type { Json } from '@trueup/shared/json';
import type { Place } from '../site/site-files.ts';

export interface Failure {
  /** `undefined` and `pending` (an unset store key) give way to `default`. `withheld` waits for a secret. */
  kind: 'undefined' | 'pending' | 'withheld' | 'error';
  /** Holds only what the site's author wrote, never a value. */
  message: string;
  /** May hold values, so it is shown only where no secret was read. */
  detail?: string;
  place?: Place;
  /** It used up its steps or its memory, which takes long. */
  runaway?: boolean;
}

/** With neither `value` nor `failure`, there is no such thing. */
export interface ScopeAnswer {
  value?: Json;
  failure?: Failure;
  sensitive?: boolean;
}

/** All that a template can learn of the world. Questions with one `key` are the same question. */
export type Question = { key: string } & (
  | { kind: 'name'; name: string; path: readonly string[] }
  | { kind: 'secret'; name: string }
  /**
   * `view` is a pure function that keeps the part of the hosts that the template goes on to use. `mayShow` is false of a
   * host's key that can't make a difference to that.
   */
  | { kind: 'fleet'; target: Json; view: (hosts: Json[]) => ScopeAnswer; mayShow: (key: string) => boolean }
);

export interface Scope {
  ask(question: Question): ScopeAnswer;
}

export function nameQuestion(name: string, path: readonly string[]): Question {
  return { kind: 'name', key: name + JSON.stringify(path), name, path };
}

/** The failure in words, without its place. */
export function describeFailure({ message, detail }: Failure): string {
  return detail === undefined ? message : `${message} ${detail}`;
}

/** A failure's detail must go wherever a secret may have shaped it. */
export function withoutDetail(failure: Failure): Failure {
  return failure.detail === undefined
    ? failure
    : { ...failure, detail: 'The cause is hidden, as it may show a secret.' };
}

/** Ends a render. Unlike an undefined value, no `default` makes up for it. */
export class RenderStopped extends Error {
  constructor(readonly failure: Failure) {
    super(failure.message);
  }
}
