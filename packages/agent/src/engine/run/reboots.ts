// The reboots of policies. A step that calls for one doesn't run: it waits, and so does what follows it. Once the host
// has done all its other work, the waiting steps make one request, with a random id. The server gives that id the turn in
// a catalog, and `shutdown.ts` takes the machine down. An id lives only in this process and serves one attempt, so a turn
// that an old catalog still names is worth nothing.
import type { Clock } from '@trueup/shared/clock';
import { limits } from '@trueup/shared/limits';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { RebootReport, ResourceRef } from '@trueup/shared/protocol/report';
import type { Reboot } from '../../journal/records.ts';
import type { Difference } from '../../providers/provider.ts';
import type { Obstacle, Step } from '../plan/step.ts';
import type { Scheduler } from '../schedule/scheduler.ts';
import type { Catalogs } from '../state/catalogs.ts';
import type { Holds } from '../state/holds.ts';
import type { Intents } from '../state/intents.ts';
import type { Notifications } from '../state/notifications.ts';
import { keyOf, type RebootCauses } from '../state/reboot-causes.ts';
import { shorten } from '../state/shorten.ts';
import type { Decision } from './decide.ts';
import type { RebootFailure, Shutdown } from './shutdown.ts';

export interface RebootsOptions {
  clock: Clock;
  scheduler: Scheduler;
  catalogs: Pick<Catalogs, 'current'>;
  holds: Pick<Holds, 'on'>;
  intents: Pick<Intents, 'operationOf' | 'report'>;
  notifications: Pick<Notifications, 'raise'>;
  causes: RebootCauses;
  shutdown: Shutdown;
  /** Whether nothing is under way that a reboot would cut short. */
  isQuiet(): boolean;
  onChange(): void;
}

type Change = Extract<Decision, { kind: 'change' }>;

const notAllowed = 'It would reboot this machine. To let "trueup local" do that, pass --allow-reboot.';
const unconditional = 'A reboot with no condition is for tasks only.';
const waitsForTurn = 'It waits for its turn to reboot.';

const refOf = ({ lane: { namespace, policy }, id }: Step): ResourceRef => ({ namespace, policy, resource: id });

export class Reboots {
  /** The steps that call for a reboot. */
  readonly #wanted = new Map<Step, Change>();
  #request: RebootReport | undefined;
  #isAttempting = false;

  constructor(private readonly options: RebootsOptions) {}

  report(): RebootReport | undefined {
    return this.options.shutdown.report() ?? this.#request;
  }

  /** Takes note of what was decided about a step, and gives the decision to act on. That is never a reboot. */
  follow(step: Step, decision: Decision): Decision {
    if (!step.reboot || decision.kind === 'observe') return decision;
    if (decision.kind === 'unchanged' || decision.kind === 'done') this.options.causes.cured(step);
    const refusal = decision.kind === 'change' ? this.#refusalOf(step, decision.difference) : undefined;
    if (decision.kind !== 'change' || refusal !== undefined) {
      this.#drop(step);
      return refusal === undefined ? decision : { kind: 'invalid', message: shorten(refusal, limits.messageChars) };
    }
    this.#wanted.set(step, decision);
    const obstacle = { id: step.id, status: 'pending' } as const;
    return {
      kind: 'wait',
      trouble: { status: 'pending', message: waitsForTurn, obstacle },
      difference: decision.difference,
    };
  }

  /** The reboot that a check waits for: one that comes before it in its policy, or that it depends on. */
  awaitedBy(check: Step, obstacle: Obstacle | undefined): Obstacle | undefined {
    if (!check.isCheck) return undefined;
    const isBefore = ({ id, lane, rank }: Step): boolean =>
      id === obstacle?.id || (lane === check.lane && rank < check.rank);
    return this.#waiting().find(isBefore)?.trouble?.obstacle;
  }

  /** Brings the request up to date, and uses the turn if the catalog has given it. */
  review(): void {
    for (const step of this.#wanted.keys()) if (step.retired) this.#drop(step);
    if (this.#isAttempting || this.options.shutdown.current || this.#hasWorkDue()) return;
    const resources = this.#resources();
    // A turn is given for certain policies, so it doesn't cover one that has joined them since.
    if (JSON.stringify(resources) !== JSON.stringify(this.#request?.resources ?? [])) {
      this.#request = resources.length > 0 ? { id: this.options.clock.id(), resources } : undefined;
    }
    if (this.#request && this.options.catalogs.current?.rebootTurn === this.#request.id) void this.reboot();
  }

  /** Reboots for the waiting steps, if there are any. Only a run without a server calls this itself, and needs no turn. */
  async reboot(): Promise<void> {
    const { shutdown, intents, holds, causes, scheduler } = this.options;
    const [request, steps] = [this.#request, this.#waiting()];
    const [first] = steps;
    const change = first && this.#wanted.get(first);
    if (!request || !first || !change) return;
    this.#isAttempting = true;
    await shutdown.attempt({
      reboot: {
        ...request,
        timeoutMs: Math.max(...steps.map(({ reboot }) => reboot?.timeoutMs ?? 0)),
        operation: intents.operationOf(first, change.difference, change.cause),
        notifiers: steps.map((step) => scheduler.plan.notifierOf(step)),
        causes: steps.map(keyOf),
      },
      isQuiet: () => !scheduler.isWaking && !this.#hasWorkDue() && this.options.isQuiet(),
      isWanted: () =>
        steps.length === this.#wanted.size &&
        steps.every((step) => this.#wanted.has(step) && !step.retired && !holds.on(step)) &&
        !(shutdown.current && this.#hasWorkDue()),
      onRecord: () => causes.rebooting([...this.#wanted].map(([step, { difference }]) => ({ step, difference }))),
    });
    this.#isAttempting = false;
    this.#request = undefined;
    this.review();
    this.options.onChange();
  }

  /** However many steps a reboot was for, it is one operation. */
  ended({ operation, notifiers = [], causes = [] }: Reboot, failure: RebootFailure | undefined): void {
    const { intents, notifications, scheduler } = this.options;
    if (!operation) return;
    if (!failure) {
      intents.report(operation, { outcome: 'succeeded' });
      notifications.raise(scheduler.plan, notifiers);
      return;
    }
    const message = shorten(failure.message, limits.messageChars);
    intents.report(operation, { outcome: 'failed', message });
    for (const key of causes) this.options.causes.failed(key, message);
    for (const step of this.#wanted.keys()) scheduler.mark(step, 'due');
  }

  #refusalOf(step: Step, difference: Difference): string | undefined {
    if (!step.reboot?.onlyIfNotified && !step.reboot?.onlyIfRequired) return unconditional;
    return this.options.shutdown.canReboot ? this.options.causes.refusalOf(step, difference) : notAllowed;
  }

  #drop(step: Step): void {
    if (!this.#wanted.delete(step)) return;
    for (const check of step.lane.checks) this.options.scheduler.mark(check, 'due');
  }

  #waiting(): Step[] {
    return [...this.#wanted.keys()].filter(({ retired }) => !retired).sort((a, b) => a.rank - b.rank);
  }

  /** One for each policy. */
  #resources(): ResourceRef[] {
    const refs = this.#waiting().map(refOf).reverse();
    const byPolicy = new Map(refs.map((ref) => [policyKey(ref), ref]));
    return [...byPolicy.values()].reverse().slice(0, limits.policiesPerReboot);
  }

  /** Other work may notify a reboot too. A check changes nothing, and may well keep trying until the reboot. */
  #hasWorkDue(): boolean {
    if (this.#wanted.size === 0 && !this.#request) return false;
    return this.options.scheduler.plan.lanes.some(({ due }) => [...due].some(({ isCheck }) => !isCheck));
  }
}
