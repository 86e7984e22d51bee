import { sha256 } from '@trueup/shared/digest';
import type { RenderedPolicy, Resource } from '@trueup/shared/protocol/catalog';
import type { RunOrder, RunReport } from '@trueup/shared/protocol/runs';
import type { Enforcer, Runs } from '../enforcer.ts';
import { policy } from '../engine.fixture.ts';

export const hour = 3_600_000;

export type OrderFields = Partial<RunOrder> & { policy?: Partial<RenderedPolicy> };

/** The order of a task. With `task: undefined` it is that of a one-off command. */
export function orderOf(run: string, steps: Resource[], { policy: rest, ...fields }: OrderFields = {}): RunOrder {
  const body = JSON.stringify(policy('job', steps, rest));
  return { run, task: 'job', body, digest: sha256(body), startBy: 8e15, expiresAt: 8e15, timeoutMs: hour, ...fields };
}

export const runsOf = ({ engine }: { engine: Enforcer }) => engine.runs as Runs;

export const give = (host: { engine: Enforcer }, order: RunOrder) =>
  runsOf(host).take(order, JSON.parse(order.body), async () => {});

export const resultOf = (host: { engine: Enforcer }, run: string) =>
  runsOf(host)
    .results()
    .find((report) => report.run === run);

/** `failed: changed failed skipped`. */
export const summaryOf = (report: RunReport | undefined) =>
  report && `${report.status}: ${report.steps.map(({ status }) => status).join(' ')}`.trim();
