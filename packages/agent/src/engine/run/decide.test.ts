import { expect, test } from 'vitest';
import { defineProvider, Failure, noInverse, nothing } from '../../providers/provider.ts';
import { resource } from '../engine.fixture.ts';
import { Lane, revertStep, Step } from '../plan/step.ts';
import { type Decision, decide, type Situation } from './decide.ts';

const parts = { observe: async () => [], apply: async () => [], lock: () => undefined };
const footprint = { needsRealMachine: false, needs: nothing, provides: nothing, watches: nothing };
/** Like a service: it has a state, and a notification reloads it. */
const unit = defineProvider({
  ...parts,
  ...footprint,
  kind: 'state',
  type: 'unit',
  inverse: noInverse,
  diff(_resource, observed, notified) {
    if (observed === 'throws') throw new Error('no');
    if (observed === 'hopeless') return new Failure('It is not empty.');
    return observed === 'good' && !notified ? undefined : { action: 'update', diff: String(observed) };
  },
});
const command = defineProvider({
  ...parts,
  ...footprint,
  kind: 'command',
  type: 'task',
  diff: () => ({ action: 'run', diff: '' }),
  once: () => ({ text: 'migrate', idempotent: false }),
  runsSiteCode: () => false,
  isGuarded: () => false,
  describe: () => '',
});

const lane = () => new Lane('default', 'app');
const stepOf = (provider, { enforce = true, extras = {} } = {}) =>
  new Step(lane(), resource('unit', 'a', {}, extras), { version: 2, enforce, custom: undefined }, () => provider);
const revert = (record = {}) => {
  const base = { namespace: 'default', policy: 'app', version: 2, resource: resource('unit', 'a') };
  return revertStep(lane(), 'key', { ...base, ...record }, () => unit);
};
const converged = () => Object.assign(stepOf(unit), { appliedVersion: 2 });

const steps = {
  new: () => stepOf(unit),
  converged,
  flapping: () => Object.assign(converged(), { trouble: { status: 'flapping' } }),
  unenforced: () => stepOf(unit, { enforce: false }),
  pending: () => stepOf(unit, { extras: { pending: 'The store has no "key".' } }),
  withheld: () => stepOf(unit, { extras: { withheld: true } }),
  'unknown type': () => stepOf('No such type.'),
  cyclic: () => Object.assign(stepOf(unit), { cycle: 'a after a' }),
  'run-once': () => stepOf(command),
  revert,
  'finished revert': () => Object.assign(revert(), { revert: { ...revert().revert, done: true } }),
  'departed target': () => revert({ onlyIfNotified: true }),
};

const hold = { by: 'ann', reason: 'incident', until: 1 };
const obstacle = { id: 'unit:b', status: 'failed' as const };
const saw = (observed: unknown) => ({ look: { observed } });
const waiting = (diff?: string) => ({ wait: {}, lastFailure: diff && { diff, message: '' }, isFlapping: false });
const flapping = { wait: undefined, lastFailure: undefined, isFlapping: true };

/** Its kind, then its cause or status, and whether it stops the steps that depend on it. */
function inWords(decision: Decision): string {
  if ('cause' in decision) return `change for ${decision.cause}`;
  if (!('trouble' in decision)) return decision.kind;
  return `${decision.kind} as ${decision.trouble.status}${decision.trouble.obstacle ? ', blocking' : ''}`;
}

test.each<[keyof typeof steps, Partial<Situation>, string]>([
  ['new', {}, 'observe'],
  ['new', { hold }, 'observe'],
  ['new', { obstacle }, 'wait as skipped, blocking'],
  ['new', { obstacle, hold }, 'observe'],
  ['converged', { obstacle }, 'observe'],
  ['converged', { obstacle, notified: true }, 'wait as skipped, blocking'],
  ['unenforced', { obstacle }, 'observe'],
  ['pending', {}, 'wait as pending, blocking'],
  ['withheld', {}, 'wait as pending, blocking'],
  ['unknown type', { obstacle }, 'invalid'],
  ['cyclic', {}, 'invalid'],
  ['run-once', {}, 'observe'],
  ['run-once', { ran: 'succeeded', obstacle }, 'done'],
  ['run-once', { ran: 'unknown' }, 'wait as unknown, blocking'],
  ['run-once', { ran: 'unknown', notified: true }, 'observe'],
  ['revert', {}, 'observe'],
  ['revert', { hold, deferred: true }, 'wait as drifted, blocking'],
  ['revert', { deferred: true }, 'wait as pending'],
  ['finished revert', { hold }, 'ignore'],
  ['departed target', {}, 'done'],
  ['departed target', { awaitsRevert: true }, 'wait as pending'],
  ['departed target', { awaitsRevert: true, notified: true }, 'observe'],

  ['new', saw('good'), 'unchanged'],
  ['converged', { ...saw('good'), hold, obstacle }, 'unchanged'],
  ['new', saw('bad'), 'change for catalog'],
  ['converged', saw('bad'), 'change for drift'],
  ['converged', { ...saw('good'), notified: 'restart' }, 'change for notification'],
  ['converged', { ...saw('bad'), notified: true }, 'change for drift'],
  ['run-once', { ...saw(0), notified: true }, 'change for catalog'],
  ['run-once', { ...saw(0), notified: true, ran: 'succeeded' }, 'change for notification'],
  ['revert', saw('bad'), 'change for revert'],
  ['new', saw(new Failure('EACCES')), 'fail'],
  ['new', saw('hopeless'), 'fail'],
  ['new', saw('throws'), 'fail'],
  ['revert', saw(new Failure('EACCES')), 'fail'],
  ['revert', saw('hopeless'), 'give-up'],
  ['unenforced', { ...saw('bad'), hold }, 'wait as drifted'],
  ['new', { ...saw('bad'), hold }, 'wait as drifted, blocking'],
  ['converged', { ...saw('bad'), hold, obstacle }, 'wait as drifted'],
  ['converged', { ...saw('bad'), obstacle }, 'wait as skipped, blocking'],
  ['new', { ...saw('bad'), backoff: waiting('bad') }, 'ignore'],
  ['new', { ...saw('worse'), backoff: waiting('bad') }, 'change for catalog'],
  ['converged', { ...saw('bad'), backoff: flapping }, 'flapping as flapping'],
  ['new', { ...saw('bad'), backoff: flapping }, 'change for catalog'],
  ['flapping', { ...saw('worse'), backoff: waiting() }, 'ignore'],
])('a step that is %s, given %j: %s', (name, situation, expected) => {
  const step = steps[name]();
  const { trouble, appliedVersion } = step;
  expect(inWords(decide(step, { notified: false, ...situation }))).toBe(expected);
  expect(step).toMatchObject({ trouble, appliedVersion });
});
