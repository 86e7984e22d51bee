import type { Enforcer } from '@trueup/agent/engine/enforcer';
import { expectedOn, type Surroundings } from '../sites.ts';
import type { Host } from '../world/host.ts';
import type { World } from '../world/world.ts';
import { hasWorkQueued } from './blocked.ts';
import type { Violation } from './oracle.ts';
import { holdingOn, membersWithRole, type Stored, type StoredHost, targetOf } from './stored.ts';

const differ = (a: unknown, b: unknown) => JSON.stringify(a) !== JSON.stringify(b);
const byPolicy = (a: { policy: string }, b: { policy: string }) => (a.policy < b.policy ? -1 : 1);

function viewIsBehind(stored: Stored, view: StoredHost, host: Host, engine: Enforcer): string | undefined {
  const agent = engine.agentReport();
  if (view.server === null) return 'is not connected';
  if (view.ahead) return 'is ahead';
  if (holdingOn(view)?.target !== targetOf(stored, host.name)) return 'has not been given its revision';
  if (agent.catalog?.id !== view.desired.id)
    return `holds catalog ${agent.catalog?.version}, not ${view.desired.version}`;
  if (agent.appliedVersion !== view.desired.version) return 'has not applied its catalog';
  if (differ(view.report?.agent, agent)) return `is stored as ${JSON.stringify(view.report?.agent)}`;
  if (differ(view.report?.policies.toSorted(byPolicy), engine.policyReports().toSorted(byPolicy))) {
    return 'has other reports than the stored ones';
  }
  if (differ(stored.facts.get(host.name), host.facts)) return 'has other facts than the stored ones';
  return engine.unacknowledged(1).length > 0 ? 'has operations that are not acknowledged' : undefined;
}

/** A blocked policy stays at an earlier revision, so each policy is judged by the revision that it is assigned. */
function machineDiffers(stored: Stored, view: StoredHost, host: Host): string | undefined {
  const { target, assignments, blocked } = holdingOn(view);
  const webHosts = membersWithRole(stored, 'web').map(({ name }) => name);
  const around: Surroundings = {
    name: host.name,
    role: view.labels.role,
    token: stored.tokens.get(host.name),
    webHosts,
  };
  const expectedAt = (revision: number) => {
    const wish = stored.wishes.get(revision);
    return wish ? expectedOn(wish, around) : new Map<string, Record<string, string>>();
  };
  const isBlocked = (policy: string) => blocked.some((entry) => entry.policy === policy);
  for (const policy of expectedAt(target).keys()) {
    if (!isBlocked(policy) && !assignments.some((each) => each.policy === policy)) return `lacks ${policy}`;
  }
  for (const { policy, revision } of assignments) {
    const files = expectedAt(revision).get(policy);
    if (!files || (revision !== target && !isBlocked(policy))) return `still has ${policy} of revision ${revision}`;
    for (const [path, content] of Object.entries(files)) {
      const found = host.machine.files.get(path);
      if (found !== content) return `has "${found}" in ${path}, and not "${content}"`;
    }
    const report = view.report?.policies.find((each) => each.policy === policy);
    const due = files['/app.conf']?.startsWith('bad') ? 'failed' : 'converged';
    if (report?.status !== due) return `reports ${policy} as ${report?.status}, and not ${due}: ${report?.message}`;
  }
  const wish = stored.wishes.get(target);
  if (wish && host.machine.running !== wish.app) return `runs "${host.machine.running}", and not "${wish.app}"`;
  if (!wish?.hasExtra && host.machine.files.has('/extra') && !host.witness.hasLostHistory) return 'still has /extra';
  const due = wish?.app.startsWith('bad') ? 'failed' : blocked.length > 0 ? 'blocked' : 'converged';
  return view.state === due ? undefined : `is shown as ${view.state}, and not ${due}`;
}

/** What keeps the fleet from being at rest as it should be. It is a violation only if it lasts. */
export function unrest({ oracle, hosts, servers }: World): Violation | undefined {
  const { stored } = oracle;
  // The store still shows hosts as connected to a server that has crashed.
  if (!servers.some(({ plane }) => plane)) return { invariant: 7, message: 'No server is running.' };
  if (hasWorkQueued(stored)) return { invariant: 7, message: 'The server still has work queued.' };
  if (stored.rollout?.state === 'running') return { invariant: 7, message: 'The rollout does not end.' };
  for (const host of hosts.filter(({ isRetired }) => !isRetired)) {
    const { name, engine, witness } = host;
    const view = stored.hosts.get(name);
    if (!view || !engine) return { invariant: 7, message: `${name} is not ${view ? 'running' : 'in the store'}.` };
    const behind = viewIsBehind(stored, view, host, engine);
    if (behind) return { invariant: 7, message: `${name} ${behind}.` };
    if (witness.owed.length > 0) return { invariant: 3, message: `${name} never ran "${witness.owed}".` };
    const untold = [...witness.changes].find((id) => !oracle.everStored.has(id));
    if (untold) return { invariant: 2, message: `${name}'s operation ${untold} was never stored.` };
    const differs = machineDiffers(stored, view, host);
    if (differs) return { invariant: 7, message: `${name} ${differs}.` };
  }
  return undefined;
}
