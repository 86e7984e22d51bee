import { TrueupError } from '@trueup/shared/errors';
import type { Host, ServerHold } from '../model/host.ts';

// What a token that is limited to `namespaces` may see and do on a host that others use too. Undefined stands for all.

type HoldScope = Pick<ServerHold, 'resource' | 'namespaces'>;

export const askAnother = 'Ask for it with a token that is not limited.';

function isShared({ desired }: Host, namespaces: string[] | undefined): boolean {
  return desired.placements.some(
    ({ namespace, assignments }) => assignments.length > 0 && !(namespaces?.includes(namespace) ?? true),
  );
}

/** A hold stops the whole host, or its resource in every namespace that has one of that id. */
export function mayChangeHold(host: Host, hold: HoldScope, namespaces: string[] | undefined): boolean {
  if (!namespaces) return true;
  return hold.namespaces?.every((each) => namespaces.includes(each)) ?? !isShared(host, namespaces);
}

/** `instead` says what the caller can do. */
export function sharedHostRefusal({ name }: Host, instead: string): TrueupError {
  return new TrueupError(
    'forbidden',
    `That would affect a namespace on ${name} that the token does not reach. ${instead}`,
  );
}

export function requireWholeHost(host: Host, namespaces: string[] | undefined, instead: string): void {
  if (isShared(host, namespaces)) throw sharedHostRefusal(host, instead);
}

function withoutDetails<Trouble extends { code: string; message: string }>(trouble: Trouble): Trouble {
  return {
    ...trouble,
    message: `The agent has a problem (${trouble.code}). Its details may concern another namespace.`,
  };
}

/** The host without what belongs to other namespaces. */
export function limitedTo(host: Host, namespaces: string[] | undefined): Host {
  if (!namespaces) return host;
  const { desired, report, notice, drain } = host;
  const visible = ({ namespace }: { namespace: string }): boolean => namespaces.includes(namespace);
  const shared = isShared(host, namespaces);
  const policies = report?.policies.filter(visible) ?? [];
  const shows = ({ resource, namespaces: owners }: HoldScope): boolean => {
    if (resource === undefined) return true;
    if (owners) return owners.some((each) => namespaces.includes(each));
    // A hold that was set on the host names no namespace.
    return !shared || policies.some(({ resources }) => resources.some(({ id }) => id === resource));
  };
  const turns = host.rebootTurn?.policies.filter(visible) ?? [];
  const reboot = report?.agent.reboot;
  return {
    ...host,
    drain: drain && {
      ...drain,
      waitingFor: drain.waitingFor.filter(visible),
      waitsForOthers: drain.waitsForOthers || !drain.waitingFor.every(visible) || undefined,
    },
    rebootTurn: turns.length > 0 ? { ...host.rebootTurn, policies: turns } : undefined,
    // A run may be another namespace's.
    rebooting: host.rebooting && shared ? { ...host.rebooting, run: undefined } : host.rebooting,
    notice: notice && shared ? withoutDetails(notice) : notice,
    desired: {
      ...desired,
      placements: desired.placements.filter(visible),
      holds: desired.holds.filter(shows),
      endedHolds: desired.endedHolds?.filter(shows),
    },
    report: report && {
      policies,
      agent: {
        ...report.agent,
        holds: report.agent.holds.filter(shows),
        problems: shared ? report.agent.problems.map(withoutDetails) : report.agent.problems,
        running: report.agent.running?.filter(visible),
        reboot: reboot && { ...reboot, resources: reboot.resources.filter(visible) },
      },
    },
  };
}
