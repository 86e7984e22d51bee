// What is stored of draining. drains/set-draining.ts explains how the parts work together.
import type { AwaitedReader, Drain } from '@trueup/shared/api/drains';
import { timestamp } from './timestamp.ts';

/** An operator, or a run. */
export interface DrainHolder {
  /** The token's name. For a run, who started it. */
  by: string;
  run?: string;
  /** The run's task, as `NAMESPACE/TASK`. A drain may outlast the record of its run. */
  task?: string;
}

/** The latest change of a host's `draining`. An undrain's record is dropped once it is complete. */
export interface DrainRecord {
  /** The host is draining while there is one. */
  holders: (DrainHolder & { since: number })[];
  changedAt: number;
  /** That of the write which made the change, and marked its readers dirty. */
  ticket: number;
  isComplete: boolean;
  waitingFor: AwaitedReader[];
  waitsForOthers?: boolean;
  unread?: boolean;
}

/** One of a host's policies that may read `draining`, or did so in a rendering that the host may still have. */
export interface DrainRead {
  namespace: string;
  policy: string;
  /** `own`: only as `host.draining`. */
  of: 'own' | 'fleet';
  /** The revisions of it that the host has, may still have, or is kept from. */
  revisions: number[];
  /** The other policies that its edges reach, since a notification may run in one of them. */
  linked: string[];
  /** The version of the catalog in which it last changed or left, and the newest ticket at that time. */
  version: number;
  ticket: number;
  /** `stuck`: the host's rendering doesn't follow `draining`. `former`: its latest one no longer reads it. */
  state?: 'stuck' | 'former';
}

export const isDraining = (drain: DrainRecord | undefined): boolean => (drain?.holders.length ?? 0) > 0;

export const isHeldByRun = (drain: DrainRecord | undefined, id: string): boolean =>
  drain?.holders.some(({ run }) => run === id) ?? false;

export function drainOf(host: string, drain: DrainRecord | undefined): Drain {
  if (!drain) return { host, draining: false, holders: [], complete: true, waitingFor: [] };
  const { holders, changedAt, isComplete, waitingFor, waitsForOthers, unread } = drain;
  return {
    host,
    draining: isDraining(drain),
    holders: holders.map(({ by, run, since }) => ({ by, run, since: timestamp(since) })),
    since: timestamp(changedAt),
    complete: isComplete,
    waitingFor,
    waitsForOthers,
    unread,
  };
}
