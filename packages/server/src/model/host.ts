// All that the server knows of one host. The store keeps it in several rows (see store/hosts/host-rows.ts), and reads it at
// three depths, so that frequent work doesn't pay for the parts that grow with the site: `HostHead` is enough for a
// heartbeat, `HostSummary` for the host's state, and `Host` has every assignment and every report.

import type { Obstacle } from '@trueup/language/settle/slots';
import type { UpdateSummary } from '@trueup/shared/api/updates';
import type { Catalog, CatalogEntry, CatalogRef, Hold, ManifestRef } from '@trueup/shared/protocol/catalog';
import type { AgentReport, PolicyReport, ResourceReport } from '@trueup/shared/protocol/report';
import type { DrainRead, DrainRecord } from './drain.ts';

export interface Assignment extends Omit<CatalogEntry, 'namespace'> {
  /** The secrets that it read. */
  secrets?: string[];
}

/** What one namespace has placed on one host: the policies that are assigned, and those that can't be yet. */
export interface Placement {
  namespace: string;
  /** The revision that it was last given. A blocked or failing policy stays at an earlier one. */
  target: number;
  assignments: Assignment[];
  blocked: (Obstacle & { policy: string; since: number })[];
  errors: { policy: string; message: string }[];
  /** The namespace's `lastRollback` when this was decided. */
  rollback: number;
  /** What was assigned before the target last moved, for a rollback. */
  previous?: { target: number; revisions: [policy: string, revision: number][]; lagging?: string[] };
  /** The policies that stayed behind when the target moved. Whatever keeps them now, they go only in a step. */
  lagging?: string[];
  admission?: Admission;
  /** The policies that steps have brought to it at this target. It shows which of them have left it since. */
  took?: string[];
  /** What only a failed change of inputs brought, for the next decision to revert. */
  undo?: string[];
  /** The policies that go back to their last good inputs. The next decision uses this up. */
  undoesInputs?: string[];
  /** It has just taken its step in a round of staged inputs. The next decision uses this up. */
  takesInputs?: true;
  /** The host has just been renamed, so what leaves it now is not reverted. The next decision uses this up. */
  renamed?: true;
}

/** A step's permission to take a revision. The next decision uses it up, so what is blocked then needs another step. */
export interface Admission {
  revision: number;
  /** The changes that the step is for. */
  policies: string[];
  /** The unproven policies whose update the host is no canary for. One that is in `policies` too may still leave it. */
  except: string[];
}

export interface ServerHold extends Hold {
  /** Those that had its resource when it was set. */
  namespaces?: string[];
  /** The version of the first catalog that has it. */
  since: number;
}

export interface EndedHold extends ServerHold {
  /** The version of the first catalog without it. */
  endedIn: number;
}

/** The catalog that was last issued, and what it was made from. */
export interface Desired<Part = Placement> extends CatalogRef {
  placements: Part[];
  /** One outlives its placement, for a host that has yet to revert what it had of the namespace. */
  manifests?: ManifestRef[];
  manifestsSince?: number;
  resyncedAt?: number;
  holds: ServerHold[];
  /** Holds that the host had when they were ended. It keeps them until it takes a later catalog, or they expire. */
  endedHolds?: EndedHold[];
  retryAt: number;
  retried?: string[];
  rebootTurn?: string;
  rollbacks: Catalog['rollbacks'];
  undoneInputs?: Catalog['undoneInputs'];
  drainReads?: DrainRead[];
  /** Set while a site that it needs has failed to load. At this time its catalog is decided again. */
  reloadAt?: number;
}

/** Where a host's checkpoints stand. */
export interface Position {
  epoch: number;
  connection: string;
  seq: number;
}

export interface Report {
  agent: AgentReport;
  readonly policies: readonly PolicyReport[];
}

export interface Identity {
  name: string;
  /** Random, and the same through every change of key. Revocations name it. */
  enrolment: string;
  /** Counts its keys. An older one is refused once a newer one has been used. */
  keySerial: number;
  publicKey: string;
  labels: Record<string, string>;
  /** It is removed once it has been away this long. */
  ephemeralMs?: number;
}

export interface PolicyRef {
  namespace: string;
  policy: string;
}

/** A host's place among those that may be down for the reboots of these policies. */
export interface RebootTurn {
  policies: PolicyRef[];
  /** The id of the request that may use it. Using it takes this away. */
  request?: string;
  /** The boot id under which it was last used. */
  usedUnder?: string;
  /** The keys of the host's policies that were failing when it was first used. */
  failedBefore?: string[];
}

export interface HostHead extends Identity, Position {
  enrolledAt: number;
  /** When its key was first used, if it isn't the one that it enrolled with. */
  keyedAt?: number;
  /** When it was last renamed. */
  renamedAt?: number;
  /** An operator has asked for a new key. */
  rekey?: true;
  /** A key that was signed for it, and that it has not used yet. */
  nextKey?: string;
  /** The ids of the authority that signed its credential, and of those that it was last known to trust. */
  signer?: string;
  trusts?: string[];
  /** The server that it is connected to. */
  server: string | null;
  process: string;
  /** When it last connected or disconnected. */
  since?: number;
  agentVersion: string;
  types: Record<string, number>;
  /** As in its last hello. An agent of 0.1.0 names none. */
  features?: string[];
  /** It gets no catalog. `catalog` is the one that it has. With `unknownHost`, the store never enrolled it. */
  ahead?: { catalog?: CatalogRef; unknownHost: boolean; resync: boolean };
  /** The last thing that one side refused of the other, or a clone. */
  notice?: { code: string; message: string; at: number };
  drain?: DrainRecord;
  rebootTurn?: RebootTurn;
  /** The reboot that it has announced and was let go down for, until it reports something else. */
  rebooting?: { id: string; deadline: number; run?: string; isOverdue?: true };
  /** Since when it has been asking for a turn, which gives its place in the queue. */
  rebootAskedAt?: number;
  /** When it last stopped waiting for a reboot, or came back from one. */
  rebootEndedAt?: number;
  factsDigest?: string;
  packagesDigest?: string;
  /** The counts of its report on updates, and the digest of the whole. */
  updates?: { summary: UpdateSummary; digest: string };
  desired: Desired<Omit<Placement, 'assignments' | 'previous'>>;
  /** When its catalog was issued, until it has first converged on it. */
  issuedAt?: number;
  /** Counts the times that `desired` was decided, so that an older decision never replaces a newer one. */
  decisions: number;
  /** The id of the latest apply or rollback that affected it. */
  changedIn: number;
}

export interface HostSummary extends HostHead {
  /** It may leave out the policies that are `isClean`. */
  report?: Report;
}

export interface Host extends HostSummary {
  desired: Desired;
}

/** Whether the report has nothing to say about its policy, but that it has converged. */
export const isClean = ({ status, resources }: PolicyReport): boolean =>
  status === 'converged' && resources.length === 0;

export const isDrift = ({ status }: ResourceReport): boolean => status === 'drifted' || status === 'flapping';

export function newHost(identity: Identity, now: number): Host {
  return {
    ...identity,
    enrolledAt: now,
    epoch: 0,
    connection: '',
    seq: 0,
    server: null,
    process: '',
    agentVersion: '',
    types: {},
    desired: { version: 0, id: '', placements: [], holds: [], retryAt: 0, rollbacks: [] },
    decisions: 0,
    changedIn: 0,
  };
}

/** Only members are compiled for, and seen by `fleet()`. A host becomes one when its facts first arrive. */
export function isMember(host: HostHead): boolean {
  return host.factsDigest !== undefined && (!host.ahead?.unknownHost || host.ahead.resync);
}

export function placementOf<Part extends { namespace: string }>(
  host: { desired: Desired<Part> },
  namespace: string,
): Part | undefined {
  return host.desired.placements.find((placement) => placement.namespace === namespace);
}

/** The host's report on exactly what it is assigned, if it has made one. */
export function reportOn(host: Host, namespace: string, assignment: Assignment): PolicyReport | undefined {
  return host.report?.policies.find(
    ({ digest, policy, namespace: reported }) =>
      digest === assignment.digest && policy === assignment.policy && reported === namespace,
  );
}

export function manifestOf(host: Host, namespace: string): string | undefined {
  return host.desired.manifests?.find((manifest) => manifest.namespace === namespace)?.digest;
}

export function allHolds(host: HostSummary): Hold[] {
  return [...host.desired.holds, ...(host.report?.agent.holds ?? [])];
}

/** The newest catalog version that may go to it. */
export function offeredVersion(host: HostHead): number {
  return host.ahead ? 0 : host.desired.version;
}
