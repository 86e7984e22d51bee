import type { JsonObject } from '@trueup/shared/json';
import type { Read } from '../render/memo.ts';
import { partOf, type TracedAnswer, type TracedScope } from '../render/traced.ts';
import { quote } from '../site/wording.ts';
import type { Question } from '../templates/scope.ts';
import type { CompileRequest, Reads, View } from './compiler.ts';
import type { Member, SiteFleet } from './fleet.ts';

/** What every template of one host sees. */
export function hostScope(member: Member, request: CompileRequest, fleet: SiteFleet, view?: View): TracedScope {
  const { name, labels, groups, facts, data } = member;
  const names = { host: { name, labels, groups }, facts, data };
  return {
    ask(question: Question): TracedAnswer {
      if (question.kind === 'fleet') return fleet.answer(question, view, member);
      if (question.kind === 'secret') return secretAnswer(request.secrets, question.name);
      if (question.name === 'store') return storeAnswer(request.store, question.path);
      return partOf({ value: names }, [question.name, ...question.path]);
    },
  };
}

/** An output belongs to no host, and anyone may read it. */
export function outputScope(data: JsonObject, fleet: SiteFleet): TracedScope {
  return {
    ask(question: Question): TracedAnswer {
      if (question.kind === 'fleet') return fleet.answer(question);
      if (question.kind === 'secret') return { failure: { kind: 'error', message: "An output can't read a secret." } };
      return partOf({ value: { data } }, [question.name, ...question.path]);
    },
  };
}

function secretAnswer(secrets: CompileRequest['secrets'], name: string): TracedAnswer {
  const value = Object.hasOwn(secrets, name) ? secrets[name] : undefined;
  if (typeof value === 'string') return { value, sensitive: true };
  if (value === null) return { failure: { kind: 'withheld', message: 'It reads a new secret.' }, sensitive: true };
  // The name goes in the detail, since it may itself have been made from a secret.
  const detail = `There is no secret ${quote(name)}. Set it with "trueup secret set".`;
  return { failure: { kind: 'error', message: 'secret() failed.', detail } };
}

function storeAnswer(store: CompileRequest['store'], [key, ...path]: readonly string[]): TracedAnswer {
  if (key === undefined) {
    const entries = Object.entries(store);
    return {
      value: Object.fromEntries(entries.map(([each, { value }]) => [each, value])),
      sensitive: entries.some(([, { sensitive }]) => sensitive),
      storeKeys: Object.keys(store).sort(),
    };
  }
  const entry = Object.hasOwn(store, key) ? store[key] : undefined;
  if (entry) return partOf({ value: entry.value, sensitive: entry.sensitive === true, storeKeys: [key] }, path);
  const detail = `${quote(key)} is not set.`;
  return { failure: { kind: 'pending', message: 'It waits for a store key.', detail }, storeKeys: [key] };
}

export function readsOf(trace: Read[]): Reads {
  const [facts, store, secrets] = [[] as string[][], new Set<string>(), new Set<string>()];
  let fleet = false;
  for (const { question, answer } of trace) {
    if (question.kind === 'fleet') fleet = true;
    // A name that is no secret's is listed too, so that setting it is seen to matter.
    else if (question.kind === 'secret') secrets.add(question.name);
    else if (question.name === 'facts') facts.push([...question.path]);
    for (const key of answer.storeKeys ?? []) store.add(key);
  }
  return { facts: fleet ? [[]] : facts, fleet, store: [...store].sort(), secrets: [...secrets].sort() };
}
