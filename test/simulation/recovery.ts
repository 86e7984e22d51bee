import type { Operator } from './operator.ts';
import { isTeamBroken, unrest } from './oracle/convergence.ts';
import { hiddenFailure } from './oracle/status.ts';
import { membersWithRole, type StoredHost } from './oracle/stored.ts';
import { isBad } from './sites.ts';
import type { Host } from './world/host.ts';
import type { World } from './world/world.ts';

/** Longer than the agent's longest wait for an answer, and its longest backoff. */
const patienceMs = 12 * 60_000;

/** Long enough for a change of inputs to reach its canary. */
const roundMs = 8000;

const finalApplyOdds = 1 / 3;

/** An agent that crashes between journalling a reboot and asking for it doesn't try again by itself. */
function needsRetry({ report, desired }: StoredHost): boolean {
  const stuck = report?.policies.some(
    ({ status, message, resources }) =>
      status === 'reverted' ||
      message?.includes('The host did not reboot') ||
      resources.some((resource) => resource.status === 'unknown'),
  );
  return stuck === true && report?.agent.appliedVersion === desired.version;
}

/** A host that fails after its reboot keeps its turn, so that no other follows it. */
const keepsTurn = ({ rebootTurn, rebooting, state }: StoredHost): boolean =>
  rebootTurn?.usedUnder !== undefined && !rebooting && state === 'failed';

/** The remembered value was only in a store that is gone, and in a journal that is gone too. */
function hasLostToken({ oracle, hosts }: World, { name, state }: StoredHost): boolean {
  const wasElsewhere = hosts.some((host) => host.name === name && host.witness.hasLostHistory);
  const waits = state === 'pending' || state === 'failed' || state === 'blocked';
  return oracle.hasBeenRestored && wasElsewhere && waits && !oracle.stored.tokens.has(name);
}

/** The restart left the catalog while it was owed. Its file is right when the policy returns, so nothing notifies it. */
function restartByHand({ oracle, trace }: World, { label, machine }: Host): void {
  trace.note('operator', `restarts the application on ${label}`);
  oracle.plans.disturb();
  machine.running = machine.files.get('/app.conf');
}

/** Does only what the status of the host, or a documented limit, asks of an operator. */
async function attendTo(world: World, operator: Operator, host: Host): Promise<void> {
  const { stored } = world.oracle;
  const view = stored.hosts.get(host.name);
  if (stored.revoked.has(host.name)) host.retire('is switched off for good');
  else if (view?.ahead) await operator.resync(view.ahead.unknownHost ? host.name : undefined);
  else if (view?.desired.holds.length) await operator.resume(host.name);
  else if (view && needsRetry(view)) await operator.retry(host.name);
  else if (view && keepsTurn(view)) await operator.endTurn(host.name);
  else if (view && hasLostToken(world, view)) await operator.setToken(host.name);
  else if (host.witness.takeDropped('restart app')) restartByHand(world, host);
}

/** Does what an open rollout says that it waits for. */
async function steer({ oracle, chance }: World, operator: Operator): Promise<void> {
  const { state, waits } = oracle.stored.open ?? {};
  if (state === 'paused') return operator.steer(chance.odds(0.5) ? 'resume' : 'abort');
  if (waits?.for === 'promotion') return chance.odds(0.8) ? operator.promote() : operator.steer('abort');
  // Soaks and timeouts follow the servers' wall clocks, so after a jump they may be a day away.
  if (state && waits?.for !== 'hosts' && chance.counts.has('clock jump on a server')) return operator.steer('abort');
}

/** Inputs that failed or have no canary wait for an operator, and a soak may be a day long after a clock has jumped. */
async function steerInputs({ oracle, chance }: World, operator: Operator): Promise<void> {
  const { inputs } = oracle.stored;
  const isStuck = inputs.some(({ waits }) => waits?.for === 'canary' || chance.counts.has('clock jump on a server'));
  if (inputs.some(({ state }) => state === 'paused'))
    await operator.steerInputs(chance.odds(0.8) ? 'resume' : 'promote');
  else if (isStuck) await operator.steerInputs('promote');
}

/** A host on which a task has failed stays drained, until an operator has looked at it. */
async function attendToRuns({ oracle, chance }: World, operator: Operator): Promise<void> {
  const open = [...oracle.stored.runs.values()].filter(({ endedAt }) => endedAt === undefined);
  const mayBeStuck = chance.counts.has('clock jump on a server');
  for (const { id, cancelledBy } of open) if (mayBeStuck && !cancelledBy) await operator.cancelRun(id);
  if (open.some(({ drainTimeoutMs }) => drainTimeoutMs) && !mayBeStuck) return;
  for (const { host, draining } of oracle.stored.drained) if (draining) await operator.setDraining(host, false);
}

/** With staged inputs, a bad address must leave its canary again with no help from an operator. */
async function tryBadAddress(world: World, operator: Operator): Promise<void> {
  const { timeline, oracle, hosts, chance } = world;
  const name = chance.pick(membersWithRole(oracle.stored, 'web'))?.name;
  if (!name || !oracle.inputs.isInForce) return;
  const since = timeline.now;
  const holder = () => hosts.find(({ isRetired, machine }) => !isRetired && isBad(machine.files.get('/backends')));
  operator.setAddress(name, 'bad');
  do await timeline.wait(roundMs);
  while (holder() && timeline.now - since < patienceMs);
  oracle.broken(10, holder() && `A bad address is staged, and stays on ${holder().name}.`);
  await comeToRest(world, operator);
}

async function comeToRest(world: World, operator: Operator): Promise<void> {
  const { timeline, oracle } = world;
  const since = timeline.now;
  for (const { name, facts } of world.hosts) if (isBad(facts.address)) operator.setAddress(name, 'good');
  for (;;) {
    await timeline.wait(500 + (timeline.now - since) / 20);
    if (world.isRestoring) continue;
    for (const host of world.hosts) if (!host.isRetired) await attendTo(world, operator, host);
    const hidden = hiddenFailure(world);
    if (!hidden) await steer(world, operator);
    await steerInputs(world, operator);
    await attendToRuns(world, operator);
    const found = hidden ? { invariant: 12 as const, message: hidden } : unrest(world);
    if (!found) return;
    if (timeline.now - since > patienceMs) return oracle.broken(found.invariant, found.message);
  }
}

/**
 * Invariant 7. The fleet must first come to rest on whatever the storm left, with no new apply to hide a missed
 * wake-up. If that is a bad or blocked revision, some seeds go on to a sound one, on which every host must converge.
 */
export async function recover(world: World, operator: Operator): Promise<void> {
  const { oracle, hosts } = world;
  const isConverged = ({ isRetired, name }: Host) => isRetired || oracle.stored.hosts.get(name)?.state === 'converged';
  await comeToRest(world, operator);
  if (oracle.stored.blocked.some(({ policy }) => policy === 'db') && world.isAboutRollouts) {
    operator.addMemory();
    await comeToRest(world, operator);
  }
  await tryBadAddress(world, operator);
  await operator.readHistory();
  if (!world.chance.odds(finalApplyOdds)) return;
  for (let tries = 0; !hosts.every(isConverged) && !oracle.violation; tries++) {
    if (tries === 5) return oracle.broken(7, 'A sound revision does not make every host converge.');
    if (isTeamBroken(oracle.stored)) await operator.applyForTeam();
    await operator.applySoundSite();
    await comeToRest(world, operator);
  }
}
