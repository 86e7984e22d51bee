import { messageOf } from '@trueup/shared/errors';
import { limits } from '@trueup/shared/limits';
import type { Operation } from '@trueup/shared/protocol/report';
import { unwritable } from '../../journal/journal.ts';
import type { Intent, Inverse, Replaced } from '../../journal/records.ts';
import {
  type Applied,
  type Difference,
  Failure,
  type Provider,
  type ProviderContext,
} from '../../providers/provider.ts';
import type { Parts } from '../parts.ts';
import type { Step } from '../plan/step.ts';
import { paceOf } from './outcomes.ts';
import { answersOf, differenceOf, observe } from './provider-calls.ts';

export interface Wanted {
  step: Step;
  /** For the notifications that this change delivers. */
  receipt: number | undefined;
  observed: unknown;
  difference: Difference;
  cause: Operation['cause'];
}

interface Change extends Wanted {
  intent: Intent;
  /** Decided beforehand: a new catalog may lift the secrecy while the change is under way. */
  hidden: boolean;
  /** What the journal held before, for when nothing gets changed after all. */
  earlier: { intent: Intent | undefined; replaced: Replaced | undefined };
}

/** What a second look showed: no difference, a difference, a failure to look, or `unseen` if there was none. */
type Afterwards = Difference | Failure | undefined | 'unseen';

/** Repairing drift replaces nothing that a revert should bring back. */
function needsInverse(parts: Parts, { step, cause }: Wanted): boolean {
  if (cause !== 'catalog') return false;
  const replaced = parts.journal.table('replaced').get(step.identity);
  return (replaced?.last ?? replaced?.first)?.version !== step.version;
}

async function inversesOf(
  parts: Parts,
  wanted: Wanted[],
  context: ProviderContext,
): Promise<Map<Step, Inverse | Failure>> {
  const inverses = new Map<Step, Inverse | Failure>();
  for (const { step, observed } of wanted.filter((each) => needsInverse(parts, each))) {
    try {
      const spec = await step.provider?.inverse(step.resource, observed, context);
      const sensitive = parts.secrecy.hides(step) || undefined;
      inverses.set(step, { version: step.version, revision: step.entry?.revision, spec, sensitive });
    } catch (error) {
      inverses.set(step, new Failure(`What it would replace can't be saved: ${messageOf(error)}`));
    }
  }
  return inverses;
}

function intend(parts: Parts, wanted: Wanted, inverse: Inverse | undefined): Change {
  const { intents, secrecy, once, scheduler, trials, journal } = parts;
  const { step, difference, cause, receipt } = wanted;
  const replaced = journal.table('replaced');
  const earlier = { intent: intents.of(step), replaced: replaced.get(step.identity) };
  const diff = secrecy.diff(step, difference.diff) || undefined;
  const operation = intents.describe(step, { action: difference.action, cause, diff, once: once.nameOf(step) });
  const notifies = scheduler.plan.notifiedBy(step);
  const intent: Intent = {
    operation,
    work: earlier.intent?.work ?? operation.id,
    notifies: notifies.length > 0 ? notifies : undefined,
    unrepeatable: (step.once && !step.once.idempotent && receipt === undefined) || undefined,
  };
  intents.begin(step, intent);
  if (inverse)
    replaced.set(step.identity, earlier.replaced ? { ...earlier.replaced, last: inverse } : { first: inverse });
  if (cause !== 'drift') trials.changing(step.lane, { notified: receipt !== undefined, succeeded: false });
  return { intent, earlier, hidden: secrecy.hides(step), ...wanted };
}

function forgetInverse(parts: Parts, { step, earlier, cause }: Change): void {
  if (cause === 'catalog' && !step.retired) parts.journal.table('replaced').set(step.identity, earlier.replaced);
}

/** Makes the intents durable, with one flush. Gives the changes that may now be made. */
async function prepare(parts: Parts, wanted: Wanted[], context: ProviderContext): Promise<Change[]> {
  const { verdicts, secrecy, journal, intents, machine, holds } = parts;
  const changes: Change[] = [];
  let failure: string | undefined;
  try {
    const inverses = await inversesOf(parts, wanted, context);
    await machine.blobs.flush().catch((error) => Promise.reject(unwritable(error)));
    for (const each of wanted.filter(({ step }) => !step.retired)) {
      const inverse = inverses.get(each.step);
      if (inverse instanceof Failure) verdicts.failed(each.step, { message: secrecy.failure(each.step, inverse) });
      else changes.push(intend(parts, each, inverse));
    }
    await journal.flush();
  } catch (error) {
    failure = messageOf(error);
    for (const { step } of wanted) verdicts.failed(step, { message: failure });
  }
  const ready = changes.filter((change) => {
    const { step, earlier } = change;
    const isHeld = holds.on(step) !== undefined || parts.scheduler.plan.declared.putsOff(step);
    if (failure === undefined && !step.retired && !isHeld && !context.signal.aborted) return true;
    intents.end(step, earlier.intent);
    forgetInverse(parts, change);
    if (isHeld) parts.scheduler.mark(step, 'due');
    return false;
  });
  // A catalog that came meanwhile took these for under way, and so left open what an earlier try had begun.
  if (changes.some(({ step }) => step.retired)) intents.keepOnly(parts.scheduler.plan.order);
  return ready;
}

async function lookAgain(
  provider: Provider,
  changes: Change[],
  context: ProviderContext,
): Promise<Map<Step, Afterwards>> {
  const steps = context.signal.aborted || provider.kind === 'command' ? [] : changes.map(({ step }) => step);
  const resources = steps.map((step) => step.resource);
  const observations = await observe(provider, resources, context);
  if (context.signal.aborted) return new Map();
  return new Map(steps.map((step, at) => [step, differenceOf(provider, step.resource, observations[at], false)]));
}

function succeed(parts: Parts, { step, intent, receipt, hidden }: Change, { message, remember }: Applied): void {
  const fits = remember && remember.value.length <= limits.storeValueChars;
  const note = remember && !fits ? `Its output is too long to remember as "${remember.key}".` : undefined;
  if (note) parts.log.warn({ policy: step.lane.key, resource: step.id }, note);
  parts.intents.end(step);
  parts.intents.report(intent.operation, {
    outcome: 'succeeded',
    message: note ?? (hidden ? undefined : parts.secrecy.output(step, message)),
    remember: fits ? { ...remember, sensitive: step.resource.sensitive } : undefined,
  });
  parts.notifications.delivered(step, receipt);
  const { action, cause } = intent.operation;
  parts.log.info({ policy: step.lane.key, resource: step.id, action, cause }, 'changed');
}

/** A failure that repeats word for word is one operation, however often it is tried. */
function fail(parts: Parts, { step, intent, difference, hidden }: Change, failure: Failure, now: Afterwards): void {
  const { intents, verdicts, secrecy } = parts;
  const { operation, work } = intent;
  const message = secrecy.failure(step, failure, hidden);
  const pace = paceOf(step);
  intents.end(step, step.retired ? undefined : { operation: { ...operation, diff: undefined }, work, failed: true });
  if (pace.lastFailure?.message !== message) intents.report(operation, { outcome: 'failed', message });
  pace.lastFailure = { diff: isDifference(now) ? now.diff : difference.diff, message };
  pace.rest = undefined;
  verdicts.failed(step, { message, action: operation.action, diff: operation.diff }, failure.retryAfterMs);
}

const isDifference = (now: Afterwards): now is Difference => typeof now === 'object' && !(now instanceof Failure);

/** Records the outcome, and says whether the machine may have changed. */
function conclude(parts: Parts, change: Change, result: Applied | Failure, now: Afterwards): boolean {
  const { step, difference, cause } = change;
  if (result instanceof Failure) {
    // A failed write that left everything as it was notifies no one. One that got halfway must.
    const untouched = now === 'unseen' || (isDifference(now) && now.diff === difference.diff);
    if (untouched && now !== 'unseen') forgetInverse(parts, change);
    fail(parts, change, result, now);
    return !untouched;
  }
  if (now === 'unseen' || now === undefined) {
    succeed(parts, change, result);
    parts.verdicts.converged(step);
  } else if (isDifference(now) && cause === 'drift' && step.path !== undefined) {
    // Whoever broke the file has been quicker than the second look. That is new drift, and flapping bounds it.
    succeed(parts, change, result);
    parts.scheduler.mark(step);
  } else {
    fail(parts, change, isDifference(now) ? new Failure(`It still differs after the change:\n${now.diff}`) : now, now);
  }
  return true;
}

/** What else has to be looked at, now that these steps of one policy were changed. */
function spread(parts: Parts, changed: Change[]): void {
  const { scheduler, notifications, trials } = parts;
  const { live } = scheduler.plan;
  const [first] = changed;
  if (!first) return;
  const { lane, revert } = first.step;
  notifications.raise(changed.map(({ intent }) => intent));
  for (const check of lane.checks) lane.unjudged.add(check);
  const twins = changed.flatMap(({ step }) => live.twinsOf(step));
  const locks = new Set(revert ? changed.map(({ step }) => step.lock) : []);
  const otherLanes = new Set(twins.map((twin) => twin.lane).filter((other) => other !== lane));
  const affected = [
    ...twins.filter((twin) => revert || twin.trouble),
    ...[...locks].flatMap((lock) => live.withLock(lock)),
    ...[...otherLanes].flatMap((other) => other.checks),
  ];
  for (const step of affected) scheduler.mark(step, 'due');
  const deliberate = changed.filter(({ cause }) => cause !== 'drift');
  for (const other of deliberate.length > 0 ? scheduler.plan.lanes : []) {
    other.checksOutdated ||= other !== lane && other.namespace === lane.namespace && other.checks.length > 0;
  }
  const notified = deliberate.some(({ receipt }) => receipt !== undefined);
  const succeeded = deliberate.some(({ step }) => !step.trouble);
  if (deliberate.length > 0) for (const each of [lane, ...otherLanes]) trials.changing(each, { notified, succeeded });
}

/** Journals the intents, applies them, observes again, and journals the outcomes. */
export async function makeChanges(
  parts: Parts,
  provider: Provider,
  wanted: Wanted[],
  context: ProviderContext,
): Promise<void> {
  const changes = await prepare(parts, wanted, context);
  const work = changes.map(({ step, observed, difference, receipt, intent }) => ({
    resource: step.resource,
    observed,
    difference,
    notified: parts.notifications.kindOf(step, receipt),
    operation: intent.work,
  }));
  const results = await answersOf(provider, work.length, () => provider.apply(work, context));
  const afterwards = await lookAgain(provider, changes, context);
  const changed = changes.filter((change, at) => {
    const result = results[at] ?? {};
    // What a shutdown cut short is left as a crash would leave it.
    if (result instanceof Failure && context.signal.aborted) return false;
    return conclude(parts, change, result, afterwards.has(change.step) ? afterwards.get(change.step) : 'unseen');
  });
  spread(parts, changed);
  if (provider.remakesWatches && changed.length > 0) parts.hooks.onWatchesHidden?.();
  if (changes.length > 0) await parts.journal.tryFlush();
}
