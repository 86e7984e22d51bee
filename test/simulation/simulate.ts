import { setImmediate as turn } from 'node:timers/promises';
import { Operator } from './operator.ts';
import type { Violation } from './oracle/oracle.ts';
import { recover } from './recovery.ts';
import { Storm } from './storm.ts';
import type { FirstStore } from './world/first-store.ts';
import { World } from './world/world.ts';

const mostSteps = 200_000;

export interface Outcome {
  violation: Violation | undefined;
  steps: number;
  virtualMs: number;
  counts: Map<string, number>;
  trace(): string[];
}

async function play(world: World, { joinSecrets }: FirstStore): Promise<void> {
  const operator = new Operator(world, joinSecrets);
  for (const server of world.servers) await server.start();
  await operator.enrol('web');
  await operator.enrol('db');
  if (world.isAboutRollouts || world.isAboutRuns)
    for (const role of [world.isAboutRuns ? 'web' : 'db', 'web'] as const) await operator.enrol(role);
  else if (world.chance.odds(0.35)) await operator.enrol(world.chance.pick(['db', 'web']));
  await world.timeline.wait(world.chance.spread(10, 300));
  await new Storm(world, operator).rage();
  await recover(world, operator);
}

/** Runs one seed to its end, or to the first broken invariant. */
export async function simulate(seed: number, first: FirstStore): Promise<Outcome> {
  const world = new World(seed, first.image);
  const { timeline, oracle } = world;
  const onError = (error: unknown) => oracle.unexpected('uncaught', error);
  let isOver = false;
  process.on('unhandledRejection', onError);
  void play(world, first)
    .catch(onError)
    .then(() => {
      isOver = true;
    });
  await timeline
    .runWhile(() => {
      for (const host of world.hosts) host.witness.check();
      if (timeline.steps > mostSteps) oracle.broken(7, `The fleet is still busy after ${mostSteps} steps.`);
      return !isOver && !oracle.violation;
    })
    .catch(onError);
  await turn();
  process.off('unhandledRejection', onError);
  for (const server of world.servers) void server.compiler?.close();
  world.database.close();
  const { violation } = oracle;
  const { steps, now: virtualMs } = timeline;
  return { violation, steps, virtualMs, counts: world.chance.counts, trace: () => world.trace.lines() };
}
