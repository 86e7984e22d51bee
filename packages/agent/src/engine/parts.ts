import type { Clock } from '@trueup/shared/clock';
import type { Log } from '@trueup/shared/log';
import type { Operation } from '@trueup/shared/protocol/report';
import type { Journal } from '../journal/journal.ts';
import type { PolicyBodies } from '../journal/policy-bodies.ts';
import type { ProviderRegistry } from './plan/provider-registry.ts';
import type { Step } from './plan/step.ts';
import type { Machine } from './run/machine.ts';
import type { Verdicts } from './run/outcomes.ts';
import type { Scheduler } from './schedule/scheduler.ts';
import type { Holds } from './state/holds.ts';
import type { Intents } from './state/intents.ts';
import type { Notifications } from './state/notifications.ts';
import type { OnceMemory } from './state/once-memory.ts';
import type { Secrecy } from './state/redaction.ts';
import type { Trials } from './state/trials.ts';

export interface Hooks {
  /** Whether failures are tried again. */
  retries: boolean;
  onOperation(operation: Operation): void;
  /** The steps have changed. */
  onPlan?(): void;
  /** The step's `found` has changed. */
  onFound?(step: Step): void;
  /** A change, such as a mount, has hidden watched folders without any event. */
  onWatchesHidden?(): void;
  /** A report may have changed. */
  onChange?(): void;
}

/** What a batch, a move to a new catalog and a preview work with. */
export interface Parts {
  readonly clock: Clock;
  readonly log: Log;
  readonly journal: Journal;
  readonly bodies: PolicyBodies;
  readonly machine: Machine;
  readonly providers: ProviderRegistry;
  readonly scheduler: Scheduler;
  readonly intents: Intents;
  readonly notifications: Notifications;
  readonly verdicts: Verdicts;
  readonly holds: Holds;
  readonly once: OnceMemory;
  readonly secrecy: Secrecy;
  readonly trials: Trials;
  readonly hooks: Hooks;
}
