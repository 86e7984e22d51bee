import { sleep } from '@trueup/shared/clock';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { defineProvider, Failure } from '../providers/provider.ts';
import { policy, resource } from './engine.fixture.ts';
import { simulatedHost, value } from './simulated.fixture.ts';

const hangMs = 600_000;

/** A config that may hang its restart, and a run-once migration that may hang. The restart has one of two homes. */
const site = fc.record({
  config: fc.constantFrom('good', 'fine', 'hangs'),
  migration: fc.constantFrom(undefined, 'quick', 'hangs', 'hangs-and-fails'),
});

function policiesOf({ config, migration }: { config: string; migration?: string }, apart: boolean) {
  const restart = resource('job', 'restart');
  const own = [
    value('config', { is: config }, { notify: ['job:restart'] }),
    ...(apart ? [] : [restart]),
    ...(migration ? [resource('job', 'migrate', { once: migration })] : []),
  ];
  return [policy('app', own), ...(apart ? [policy('service', [restart])] : [])];
}

const event = fc.oneof(
  { weight: 3, arbitrary: fc.record({ apply: site, rollback: fc.boolean() }) },
  { weight: 3, arbitrary: fc.record({ pass: fc.constantFrom(0, 30, 500, 2000, hangMs) }) },
  fc.record({ crash: fc.constant(true) }),
);

test('after any history of hanging commands, a rollback is prompt, and each run is reported once', async () => {
  const history = fc.array(event, { maxLength: 16, size: 'max' });
  const property = fc.asyncProperty(history, fc.boolean(), async (events, apart) => {
    const started: { what: string; operation: string }[] = [];
    const underWay = new Set<string>();
    const succeeded: string[] = [];
    const faults: string[] = [];
    let loaded: string | undefined;
    const job = defineProvider<{ once?: string }, undefined>({
      kind: 'command',
      type: 'job',
      observe: async (resources) => resources.map(() => undefined),
      diff: ({ spec }, _observed, notified) => (spec.once || notified ? { action: 'run', diff: '' } : undefined),
      once: ({ spec }) => (spec.once ? { text: spec.once, idempotent: false } : undefined),
      async apply([{ resource, operation }], { clock }) {
        const { once } = resource.spec;
        const read = host.values.get('config');
        if (once && (underWay.has(once) || succeeded.includes(once))) faults.push(`${once} ran again.`);
        started.push({ what: resource.id, operation });
        if (once) underWay.add(once);
        await sleep(clock, (once ?? read)?.startsWith('hangs') ? hangMs : 100);
        if (!once) loaded = read;
        else underWay.delete(once);
        if (once === 'hangs-and-fails') return [new Failure(`It failed at ${clock.now()}.`)];
        if (once) succeeded.push(once);
        return [{}];
      },
    });
    const host = await simulatedHost([job]);
    host.engine.offline();
    for (const each of events) {
      if ('apply' in each) await host.apply(policiesOf(each.apply, apart), each.rollback ? 'rollback' : undefined);
      else if ('pass' in each) await host.pass(each.pass);
      else {
        await host.crashAndRestart();
        host.engine.offline();
      }
    }
    await host.apply(policiesOf({ config: 'first' }, apart), 'rollback');
    await host.pass(5000);
    const converged = apart ? { app: 'converged', service: 'converged' } : { app: 'converged' };
    expect([host.values.get('config'), loaded, host.statuses()]).toEqual(['first', 'first', converged]);

    await host.pass(2 * hangMs);
    expect([loaded, host.statuses(), faults]).toEqual(['first', converged, []]);
    const runs = host.engine.unacknowledged(1000).filter(({ action }) => action === 'run');
    const migrations = (ids: string[]) => ids.filter((id) => id === 'job:migrate').length;
    expect(migrations(runs.map(({ resource }) => resource))).toBe(migrations(started.map(({ what }) => what)));
    expect(runs.map(({ id }) => id)).toEqual(expect.arrayContaining(started.map(({ operation }) => operation)));
  });
  await fc.assert(property, { seed: 5, numRuns: 200 });
});
