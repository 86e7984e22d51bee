import type { JsonObject } from '@trueup/shared/json';
import type { Read } from '../render/memo.ts';
import { partOf, type TracedAnswer, type TracedScope } from '../render/traced.ts';
import { quote } from '../site/wording.ts';
import type { Question } from '../templates/scope.ts';
import type { CompileRequest, Reads, View } from './compiler.ts';
import { drainingAmong } from './draining.ts';
import type { Member, SiteFleet } from './fleet.ts';

/** What every template of one host sees. */
export function hostScope(member: Member, request: CompileRequest, fleet: SiteFleet, view?: View): TracedScope {
  const { name, labels, groups, facts, data } = member;
  const draining = drainingAmong(request.draining);
  const host = { name, labels, groups, ...(fleet.showsDraining && { draining: draining.names.has(name) }) };
  const names = { host, facts, data };
  return {
    ask(question: Question): TracedAnswer {
      if (question.kind === 'fleet') return fleet.answer(question, draining, view, member);
      if (question.kind === 'secret') return secretAnswer(request.secrets, question.name);
      if (question.name === 'store') return storeAnswer(request.store, question.path);
      const answer = partOf({ value: names }, [question.name, ...question.path]);
      const showsDraining = question.name === 'host' && (question.path[0] ?? 'draining') === 'draining';
      return showsDraining && fleet.showsDraining ? { ...answer, showsDraining } : answer;
    },
  };
}

/** An output belongs to no host, and anyone may read it. */
export function outputScope(data: JsonObject, fleet: SiteFleet, draining?: readonly string[]): TracedScope {
  return {
    ask(question: Question): TracedAnswer {
      if (question.kind === 'fleet') return fleet.answer(question, drainingAmong(draining));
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
  let draining: Reads['draining'];
  for (const { question, answer } of trace) {
    if (answer.showsDraining) draining = question.kind === 'fleet' ? 'fleet' : (draining ?? 'own');
    if (question.kind === 'fleet') fleet = true;
    // A name that is no secret's is listed too, so that setting it is seen to matter.
    else if (question.kind === 'secret') secrets.add(question.name);
    else if (question.name === 'facts') facts.push([...question.path]);
    for (const key of answer.storeKeys ?? []) store.add(key);
  }
  const reads = { facts: fleet ? [[]] : facts, fleet, store: [...store].sort(), secrets: [...secrets].sort() };
  return draining ? { ...reads, draining } : reads;
}
