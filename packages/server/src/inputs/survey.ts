// What a change of inputs would do to its readers. It is decided as the reconciler would, so a blocked or deferred policy
// is judged by the earlier revision that the host really follows.
import { chosen, type Rendering, type Slot } from '@trueup/language/settle/slots';
import { type Host, isMember, placementOf } from '../model/host.ts';
import type { PolicyChange } from '../model/rollout.ts';
import type { Reading } from '../model/staging.ts';
import type { CompilePass } from '../reconcile/compile-pass.ts';
import { decide } from '../reconcile/decide.ts';

export interface Reader {
  host: Host;
  changes: PolicyChange[];
  /** The policies of which it has now what the new inputs would give it. */
  has: string[];
  /** What the new inputs would give it of each policy that changes. */
  bodies: Map<string, { revision: number; digest: string }>;
}

type Slots = Map<string, Slot>;

/** For each of a batch of hosts, its slots in the namespace by policy. */
export async function slotsUnder(
  pass: CompilePass,
  namespace: string,
  reading: Reading,
  hosts: Host[],
): Promise<Map<string, Slots>> {
  const decisions = await decide(pass.assuming(namespace, reading), hosts.filter(isMember));
  return new Map(
    decisions.map(({ host, decided }) => {
      const slots = decided.find(({ move }) => move.namespace === namespace)?.slots ?? [];
      return [host.name, new Map(slots.map((slot) => [slot.policy, slot]))];
    }),
  );
}

const renderingIn = (slot: Slot | undefined): Rendering | undefined => slot && chosen(slot);
const indexIn = (slot: Slot | undefined) => renderingIn(slot)?.index;

function changeOf(policy: string, before: Slot | undefined, after: Slot | undefined): PolicyChange | [] {
  const [from, to] = [indexIn(before), indexIn(after)];
  if (from?.digest === to?.digest && (before?.error === undefined) === (after?.error === undefined)) return [];
  // A policy that isn't enforced changes no machine.
  if ((to ?? from)?.policy.enforce === false) return [];
  return { policy, kind: to || after?.error !== undefined ? 'update' : 'removal', state: 'waiting' };
}

function hasAlready(host: Host, namespace: string, slot: Slot): boolean {
  const fails = placementOf(host, namespace)?.errors.some(({ policy }) => policy === slot.policy) ?? false;
  return indexIn(slot)?.digest === slot.current?.index.digest && fails === (slot.error !== undefined);
}

export interface Survey {
  namespace: string;
  proven: Reading;
  next: Reading;
  /** Hosts that may have unproven inputs already. */
  stepped: ReadonlySet<string>;
}

/** Those of a batch of hosts on which some policy differs between the two readings. */
export async function readersAmong(
  pass: CompilePass,
  { namespace, proven, next, stepped }: Survey,
  hosts: Host[],
): Promise<Reader[]> {
  const after = await slotsUnder(pass, namespace, next, hosts);
  // Most changes to the fleet change no catalog, and for those one compile is enough.
  const moving = hosts.filter(
    (host) =>
      stepped.has(host.name) ||
      [...(after.get(host.name)?.values() ?? [])].some((slot) => !hasAlready(host, namespace, slot)),
  );
  const before = await slotsUnder(pass, namespace, proven, moving);
  return moving.flatMap((host) => {
    const [from, to] = [before.get(host.name), after.get(host.name)];
    const policies = [...new Set([...(from?.keys() ?? []), ...(to?.keys() ?? [])])].sort();
    const changes = policies.flatMap((policy) => changeOf(policy, from?.get(policy), to?.get(policy)));
    const has = policies.filter((policy) => {
      const slot = to?.get(policy);
      return !slot || hasAlready(host, namespace, slot);
    });
    const bodies: Reader['bodies'] = new Map();
    for (const { policy } of changes) {
      const rendering = renderingIn(to?.get(policy));
      if (rendering) bodies.set(policy, { revision: rendering.revision, digest: rendering.index.digest });
    }
    return changes.length > 0 ? { host, changes, has, bodies } : [];
  });
}
