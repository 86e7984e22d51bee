import type { Patch } from './bundle.ts';
import type { SeedKind } from './world/world.ts';

/**
 * Safeguards to take out of the product, one at a time, each with the invariant that must then break. Where few seeds
 * show that, the search starts `from` one that is known to, and goes on if a change has altered that seed's course.
 */
export const sabotages: Record<string, Patch & { invariant: number; seeds?: SeedKind; from?: number }> = {
  'the epoch test': {
    invariant: 1,
    file: 'packages/server/src/checkpoints/judge.ts',
    original: "if (incoming.epoch !== stored.epoch || incoming.connection !== stored.connection) return 'stale';",
    replacement: '',
  },
  'the flush before the acknowledgement': {
    invariant: 2,
    file: 'packages/server/src/checkpoints/checkpoints.ts',
    original: 'const verdicts = await deps.store.write(',
    replacement: `const verdicts = await ((work) => new Promise((resolve, reject) =>
      deps.store.write(async (tx) => resolve(await work(tx))).catch(reject)))(`,
  },
  'the journalling of notifications with their intent': {
    invariant: 3,
    file: 'packages/agent/src/journal/journal-format.ts',
    original: 'JSON.stringify(value)',
    replacement: "JSON.stringify(value, (key, inner) => (key === 'notifies' ? undefined : inner))",
  },
  'the journalling of notifications that are owed': {
    invariant: 3,
    file: 'packages/agent/src/engine/state/notifications.ts',
    original: "journal.table('owed')",
    replacement: 'scratchTable()',
  },
  'the memory of an interrupted command': {
    invariant: 4,
    file: 'packages/agent/src/engine/state/once-memory.ts',
    original: "states.includes('unknown') || ",
    replacement: '',
  },
  'the wake-up of blocked work by a checkpoint': {
    invariant: 5,
    file: 'packages/server/src/checkpoints/checkpoints.ts',
    original: 'await tx.blocked.markStale(',
    replacement: 'void (',
  },
  'the test for a failed policy in a rollout': {
    invariant: 6,
    seeds: 'rollouts',
    file: 'packages/server/src/rollouts/steps/health.ts',
    original: 'if (broken) return failed(troubleIn(broken));',
    replacement: '',
  },
  'the recompiling of fleet() readers': {
    invariant: 7,
    file: 'packages/server/src/background.ts',
    original: 'await store.write((tx) => tx.dirty.markFleetReaders(ticket));',
    replacement: '',
  },
  'the list of what waits': {
    invariant: 8,
    file: 'packages/agent/src/engine/plan/declared.ts',
    original: '...this.#listed(),',
    replacement: '',
  },
  'the list of what is no longer managed': {
    invariant: 9,
    file: 'packages/agent/src/engine/run/unmanaged.ts',
    original: 'unmanaged.steps.push(step)',
    replacement: 'continue',
  },
  'the notifications in a preview': {
    invariant: 9,
    file: 'packages/agent/src/engine/run/forecast.ts',
    original: 'this.#notify(batch);',
    replacement: '',
  },
  'a proof for each policy': {
    invariant: 10,
    seeds: 'rollouts',
    file: 'packages/server/src/rollouts/steps/proof.ts',
    original: 'this.#proven.has(activeKey(change))',
    replacement: 'this.#proven.size > 0',
  },
  'the memory of what a completed rollout left unproven': {
    invariant: 10,
    seeds: 'rollouts',
    from: 357,
    file: 'packages/server/src/rollouts/revision-course.ts',
    original: 'const unproven = stillUnproven(turn, namespace.unproven);',
    replacement: 'const unproven = undefined;',
  },
  'the proven view of the fleet': {
    invariant: 10,
    seeds: 'rollouts',
    file: 'packages/server/src/model/staging.ts',
    original: 'const behind = Object.hasOwn(staging.layers, behindLayer(policy)) && !tries(policy)',
    replacement: 'const behind = false',
  },
  'the window for late hosts': {
    invariant: 11,
    seeds: 'rollouts',
    from: 153,
    file: 'packages/server/src/rollouts/catch-up-record.ts',
    original: 'message, settings, step',
    replacement: 'message, settings: { ...settings, windows: [] }, step',
  },
  'the judging of a paused rollout': {
    invariant: 12,
    seeds: 'rollouts',
    file: 'packages/server/src/rollouts/drive-rollouts.ts',
    original: "inState('running', 'paused')",
    replacement: "inState('running')",
  },
  "the host's word that it has a hold": {
    invariant: 12,
    file: 'packages/server/src/model/holds.ts',
    original: 'reportedVersion(host) >= since',
    replacement: 'host.server !== null',
  },
  'the memory of an interrupted step': {
    invariant: 13,
    seeds: 'runs',
    file: 'packages/agent/src/engine/tasks/interruption.ts',
    original: "? 'repeat' : 'unknown'",
    replacement: "? 'repeat' : 'repeat'",
  },
  "the flush before a result's acknowledgement": {
    invariant: 14,
    seeds: 'runs',
    file: 'packages/server/src/runs/exchange.ts',
    original: 'const outcomes = await store.write(',
    replacement: `const outcomes = await ((work) => new Promise((resolve, reject) =>
      store.write(async (tx) => resolve(await work(tx))).catch(reject)))(`,
  },
  "a run's batch": {
    invariant: 15,
    seeds: 'runs',
    file: 'packages/server/src/runs/pace.ts',
    original: 'run.batch - movingHosts(run)',
    replacement: 'run.batch + 1 - movingHosts(run)',
  },
  "the wait for a drain's readers": {
    invariant: 15,
    seeds: 'runs',
    file: 'packages/server/src/runs/draining.ts',
    original: 'if (drain.isComplete)',
    replacement: 'if (drain)',
  },
  'the turns to reboot': {
    invariant: 16,
    seeds: 'reboots',
    file: 'packages/server/src/reboots/turns.ts',
    original: 'turn.holders.size < turn.batch',
    replacement: 'true',
  },
};
