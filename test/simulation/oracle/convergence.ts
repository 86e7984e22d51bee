import type { Enforcer } from '@trueup/agent/engine/enforcer';
import { policyKey } from '@trueup/shared/protocol/keys';
import type { PolicyReport } from '@trueup/shared/protocol/report';
import {
  expectedOn,
  type Files,
  isBad,
  policyNames,
  purgedFolder,
  type Surroundings,
  teamFilesOf,
  teamMigration,
  webPolicies,
} from '../sites.ts';
import type { Host } from '../world/host.ts';
import { vault } from '../world/server.ts';
import type { World } from '../world/world.ts';
import { hasWorkQueued } from './blocked.ts';
import type { Violation } from './oracle.ts';
import {
  hostsIn,
  membersWithRole,
  placementOn,
  type Stored,
  type StoredHost,
  targetOf,
  wantedRevision,
} from './stored.ts';

const differ = (a: unknown, b: unknown) => JSON.stringify(a) !== JSON.stringify(b);
const byPolicy = (a: PolicyReport, b: PolicyReport) => (policyKey(a) < policyKey(b) ? -1 : 1);

function viewIsBehind(stored: Stored, view: StoredHost, host: Host, engine: Enforcer): string | undefined {
  const agent = engine.agentReport();
  if (view.server === null) return 'is not connected';
  if (view.ahead) return 'is ahead';
  if (placementOn(view)?.target !== targetOf(stored, host.name)) return 'has not been given its revision';
  if (placementOn(view, 'team')?.target !== stored.teamRevision) return "has not been given the team's revision";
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

function fileDiffers(files: Files, { machine }: Host): string | undefined {
  const [path, wanted] = Object.entries(files).find(([path, { content }]) => machine.files.get(path) !== content) ?? [];
  return path && `has "${machine.files.get(path)}" in ${path}, and not "${wanted.content}"`;
}

/** Its site was applied before its secret was set, so it compiles for no host. */
export function isTeamBroken({ teamWishes, teamRevision }: Stored): boolean {
  const wish = teamWishes.get(teamRevision);
  return wish?.key !== undefined && !wish.sealedSecret;
}

function teamDiffers(stored: Stored, host: Host, mayHaveForgotten: boolean): string | undefined {
  const wish = stored.teamWishes.get(stored.teamRevision);
  if (!wish || isTeamBroken(stored)) return undefined;
  if (!mayHaveForgotten && !host.witness.hasRun(`${teamMigration} for team`)) return "never ran the team's migration";
  return fileDiffers(teamFilesOf(wish, wish.sealedSecret && vault.open(wish.sealedSecret)).get('app'), host);
}

/** The server stops listing a revert once it is done, also if a clone or a later state of the machine did it. */
function leftOver({ machine, witness }: Host, mayHaveForgotten: boolean): string | undefined {
  const isStray = (path: string) => path.startsWith(`${purgedFolder}/`) && witness.mayRemove('purges', path);
  const owed = mayHaveForgotten ? undefined : witness.leftBehind(machine.files);
  const path = owed ?? [...machine.files.keys()].find(isStray);
  return path && `still has ${path}`;
}

/** A revert waits for as long as a blocked policy declares its file, and the policy that owes it is pending so long. */
function onlyWaitsToRevert(report: PolicyReport | undefined, own: Files, waiting: string[]): boolean {
  const putOff = waiting.filter((path) => !(path in own)).map((path) => `file:${path}`);
  return !!report?.resources.length && report.resources.every(({ id }) => putOff.includes(id));
}

/** Whether a change may wait for its step for good: its rollout was stopped, or its canary has to be a host that is blocked. */
function mayStayBehind(stored: Stored, { name }: StoredHost, target: number): boolean {
  const { rollout, catchUp } = stored;
  if (rollout?.state !== 'completed' || rollout.revision !== target || catchUp?.state === 'aborted') return true;
  const all = [...hostsIn(stored, rollout), ...hostsIn(stored, catchUp)];
  if (all.some(({ host, status }) => host === name && status === 'failed')) return true;
  return (
    catchUp?.waits?.for === 'canary' &&
    hostsIn(stored, catchUp).some(({ changes }) => changes.some(({ state }) => state === 'blocked'))
  );
}

/** A blocked policy stays at an earlier revision, so each policy is judged by the revision that it is assigned. */
function machineDiffers(stored: Stored, view: StoredHost, host: Host): string | undefined {
  const { target, assignments, blocked, errors } = placementOn(view);
  const webHosts = membersWithRole(stored, 'web').map(({ name }) => `${name}=${stored.facts.get(name).address}`);
  const around: Surroundings = {
    name: host.name,
    role: view.labels.role,
    token: stored.tokens.get(host.name),
    webHosts,
  };
  const expectedAt = (revision: number) => {
    const wish = stored.wishes.get(revision);
    return wish ? expectedOn(wish, around) : new Map<string, Files>();
  };
  const isBlocked = (policy: string) => [...blocked, ...errors].some((entry) => entry.policy === policy);
  const forgotten = blocked.find(({ cause }) => cause === 'rollout' && !mayStayBehind(stored, view, target));
  if (forgotten) return `waits for a step to take ${forgotten.policy}, and none comes`;
  const wanted = (policy: string) => expectedAt(wantedRevision(stored, target, policy)).get(policy);
  for (const policy of policyNames.filter(wanted)) {
    if (!isBlocked(policy) && !assignments.some((each) => each.policy === policy)) return `lacks ${policy}`;
  }
  const waiting = blocked.flatMap(({ policy }) => Object.keys(wanted(policy) ?? {}));
  let fails = false;
  for (const { policy, revision } of assignments) {
    const files = expectedAt(revision).get(policy);
    const isAsWanted = JSON.stringify(files) === JSON.stringify(wanted(policy));
    if (!files || (!isAsWanted && !isBlocked(policy))) return `still has ${policy} of revision ${revision}`;
    if (fileDiffers(files, host)) return fileDiffers(files, host);
    const report = view.report?.policies.find((each) => each.policy === policy && each.namespace === 'default');
    const settled = onlyWaitsToRevert(report, files, waiting) ? 'pending' : 'converged';
    const due = Object.values(files).some(({ content }) => isBad(content)) ? 'failed' : settled;
    fails ||= due === 'failed';
    if (report?.status !== due) return `reports ${policy} as ${report?.status}, and not ${due}: ${report?.message}`;
  }
  const app = stored.wishes.get(assignments.find(({ policy }) => policy === 'app')?.revision)?.app;
  if (app && host.machine.running !== app) return `runs "${host.machine.running}", and not "${app}"`;
  const { booted, files } = host.machine;
  // A resync to a store that lacks the policy leaves its file, and drops the reboot that was owed.
  const isDropped = view.desired.resyncedAt !== undefined && !assignments.some(({ policy }) => policy === 'kernel');
  if (booted !== files.get('/kernel') && !isDropped) return `has booted "${booted}", and not "${files.get('/kernel')}"`;
  const isBroken = (policy: string) => {
    const { web } = stored.wishes.get(wantedRevision(stored, target, policy)) ?? {};
    return web?.name === policy && web.isBroken && view.labels.role === 'web';
  };
  fails ||= webPolicies.some(isBroken);
  const waits = blocked.some(({ cause }) => cause !== 'rollout') ? 'blocked' : 'pending';
  const due = fails || isTeamBroken(stored) ? 'failed' : blocked.length > 0 ? waits : 'converged';
  return view.state === due ? undefined : `is shown as ${view.state}, and not ${due}`;
}

/** What keeps the fleet from being at rest as it should be. It is a violation only if it lasts. */
export function unrest({ oracle, hosts, servers, chance }: World): Violation | undefined {
  const { stored } = oracle;
  // The store still shows hosts as connected to a server that has crashed.
  if (!servers.some(({ plane }) => plane)) return { invariant: 7, message: 'No server is running.' };
  if (hasWorkQueued(stored)) return { invariant: 7, message: 'The server still has work queued.' };
  if (stored.inputs.length > 0) return { invariant: 7, message: 'A change of inputs is still on its way.' };
  // A run's deadlines follow the servers' wall clocks, so after a jump they may be a day away.
  const run = [...stored.runs.values()].find(({ endedAt }) => endedAt === undefined);
  if (run && !chance.counts.has('clock jump on a server'))
    return { invariant: 7, message: `Run ${run.id} does not end.` };
  if (stored.drained.some(({ draining }) => draining)) return { invariant: 7, message: 'A host is still draining.' };
  const { open } = stored;
  const onlyWaitsForBlocked = open?.beside && (open.waits?.for === 'hosts' || open.waits?.for === 'canary');
  if (open && !onlyWaitsForBlocked) return { invariant: 7, message: 'The rollout does not end.' };
  for (const host of hosts.filter(({ isRetired }) => !isRetired)) {
    const { name, engine, witness } = host;
    const view = stored.hosts.get(name);
    if (!view || !engine) return { invariant: 7, message: `${name} is not ${view ? 'running' : 'in the store'}.` };
    const behind = viewIsBehind(stored, view, host, engine);
    if (behind) return { invariant: 7, message: `${name} ${behind}.` };
    if (witness.owed.length > 0) return { invariant: 3, message: `${name} never ran "${witness.owed}".` };
    const untold = [...witness.changes].find((id) => !oracle.everStored.has(id));
    if (untold) return { invariant: 2, message: `${name}'s operation ${untold} was never stored.` };
    // The server remembers what ran on a clone, or on the machine before it went back.
    const mayHaveForgotten = hosts.some((other) => other.name === name && other.witness.hasLostHistory);
    const differs =
      machineDiffers(stored, view, host) ??
      teamDiffers(stored, host, mayHaveForgotten) ??
      leftOver(host, mayHaveForgotten);
    if (differs) return { invariant: 7, message: `${name} ${differs}.` };
  }
  return undefined;
}
