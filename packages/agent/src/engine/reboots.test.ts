import { limits } from '@trueup/shared/limits';
import { describe, expect, test } from 'vitest';
import { defineProvider } from '../providers/provider.ts';
import { fetched, file, policy, resource, startHost } from './engine.fixture.ts';
import { simulatedHost, task, value } from './simulated.fixture.ts';
import { give as giveOrder, orderOf, resultOf, runsOf, summaryOf } from './tasks/tasks.fixture.ts';

const notified = (name = 'now', extras = {}) => resource('reboot', name, { on_notify: true, timeout: '5m' }, extras);
const required = (extras = {}) => resource('reboot', 'now', { only_if_required: true }, extras);
const setting = (is = 'set', name = 'grub', target = 'now') => value(name, { is }, { notify: [`reboot:${target}`] });
const following = { after: ['reboot:now'] };
const newKernel = { status: 'yes', reason: 'Kernel 2 is installed.' } as const;
const minutes = 60_000;

/** A simulated host, with the part that a server plays in its reboots. */
async function hostWith(...given) {
  const probes = [];
  async function probe(resources) {
    for (const { name } of resources) probes.push(`${name} ${host.system.boots}`);
    return resources.map(() => undefined);
  }
  const host = await simulatedHost([defineProvider({ kind: 'check', type: 'probe', probe })]);
  let policies = [];
  const request = () => host.engine.agentReport().reboot;
  async function give(next, event?) {
    policies = next[0]?.resources ? next : [policy('os', next)];
    await host.apply(policies, event);
  }
  async function giveTurn(id = request()?.id) {
    await host.apply(policies, { rebootTurn: id });
    await host.pass(300);
  }
  async function answer(agreed = true) {
    if (request()?.deadline) host.engine.rebootAnswered(request().id, agreed);
    await host.pass(300);
  }
  async function boot() {
    host.system.boots++;
    await host.crashAndRestart();
  }
  const letGo = () => giveTurn().then(() => answer());
  const reboots = () => host.operations().filter((each) => each.startsWith('reboot:'));
  const message = () => host.engine.policyReports()[0].message;
  await host.welcome();
  await give(given);
  const again = (event) => give(policies, event);
  return Object.assign(host, { probes, request, give, again, giveTurn, answer, letGo, boot, reboots, message });
}

test('under --root a reboot is refused, and the agent has no boot id', async () => {
  const host = await startHost();
  await host.apply([policy('os', [file('/grub', 'new', { notify: ['reboot:now'] }), notified()])]);
  expect(host.engine.policyReports()[0].message).toContain("can't be used with --root");
  expect(host.engine.agentReport()).toMatchObject({ boot: undefined, reboot: undefined });
});

test('a notified reboot waits for its turn and the answer, and what follows it waits for the new boot', async () => {
  const handler = task('tell');
  const host = await hostWith(
    setting(),
    notified('now', { notify: [handler.id] }),
    value('module', {}, following),
    resource('probe', 'up'),
    handler,
  );
  await host.pass(60 * minutes);
  expect(host.troubles()).toMatchObject({ 'reboot:now': 'pending', 'value:module': 'skipped', 'probe:up': 'skipped' });
  const resources = [{ namespace: 'default', policy: 'os', resource: 'reboot:now' }];
  expect(host.request()).toEqual({ id: expect.any(String), resources });

  await host.giveTurn();
  expect(host.request().deadline).toBeGreaterThan(host.clock.now() + 4 * minutes);
  expect(host.system.asked).toBe(0);
  await host.answer();
  expect([host.system.asked, host.done, host.probes]).toEqual([1, ['grub'], []]);

  await host.boot();
  expect([host.done, new Set(host.probes)]).toEqual([['grub', 'module', 'tell'], new Set(['up 2'])]);
  expect([host.statuses(), host.request()]).toEqual([{ os: 'converged' }, undefined]);
  await host.pass(2000);
  await host.boot();
  expect([host.system.asked, host.reboots()]).toEqual([1, ['reboot:now notification succeeded']]);
});

test('a new host that is as it should be is not rebooted', async () => {
  const host = await hostWith(value('other'));
  host.values.set('grub', 'set');
  await host.give([setting('set', 'grub', 'changed'), notified('changed'), required()]);
  expect([host.statuses(), host.request()]).toEqual([{ os: 'converged' }, undefined]);
});

test('a reboot with no condition fails in a policy', async () => {
  const host = await hostWith(resource('reboot', 'now'));
  expect([host.message(), host.request()]).toEqual([expect.stringContaining('for tasks only'), undefined]);
});

test('the notified reboots of several policies become one, which waits for the slower policy', async () => {
  const host = await hostWith(value('other'));
  host.faults.applyMs = 1000;
  await host.give([
    policy('a', [setting('set', 'a', 'a'), notified('a')]),
    policy('b', [value('slow'), task('slower', { once: true }), setting('set', 'b', 'b'), notified('b')]),
  ]);
  await host.pass(1500);
  expect(host.request()).toBeUndefined();
  await host.pass(5000);
  expect(host.request().resources.map(({ policy }) => policy)).toEqual(['a', 'b']);
  await host.letGo();
  await host.boot();
  expect([host.system.asked, host.reboots().length, host.request()]).toEqual([1, 1, undefined]);
});

test('a reboot by hand delivers the notification', async () => {
  const host = await hostWith(setting(), notified());
  await host.boot();
  expect([host.statuses(), host.request(), host.reboots()]).toEqual([{ os: 'converged' }, undefined, []]);
});

test('a rollback that takes the reboot away with its cause reboots once more', async () => {
  const host = await hostWith(value('other'));
  await host.give([policy('base', [value('other')]), policy('os', [setting(), notified()])]);
  await host.letGo();
  await host.boot();
  await host.give([policy('base', [value('other')])], 'rollback');
  expect([host.values.get('grub'), host.request().resources[0].policy]).toEqual([undefined, 'os']);
  await host.letGo();
  await host.boot();
  expect([host.system.asked, host.request(), host.problems()]).toEqual([2, undefined, []]);
});

describe('a turn', () => {
  test('that was given to an earlier process is worth nothing', async () => {
    const host = await hostWith(setting(), notified());
    await host.giveTurn();
    await host.crashAndRestart();
    await host.pass(minutes);
    expect([host.request().deadline, host.system.asked]).toEqual([undefined, 0]);
  });

  test('is not used for a second reboot', async () => {
    const host = await hostWith(setting(), notified());
    const { id } = host.request();
    await host.letGo();
    await host.boot();
    await host.give([setting('newer'), notified()], { rebootTurn: id });
    await host.answer();
    expect([host.request().deadline, host.system.asked]).toEqual([undefined, 1]);
  });

  test.each(['refuses', 'never answers'])(
    'is given up if the server %s, and the host goes back to work',
    async (how) => {
      const host = await hostWith(setting(), notified(), value('other'));
      const { id } = host.request();
      await host.giveTurn();
      await host.tamper('other');
      expect(host.values.get('other')).toBe('evil');
      await (how === 'refuses' ? host.answer(false) : host.pass(limits.rebootAnswerMs));
      expect([host.system.asked, host.values.get('other'), host.request().deadline]).toEqual([0, 'set', undefined]);
      expect(host.request().id).not.toBe(id);
    },
  );
});

describe('nothing is cut short:', () => {
  test('a change that is under way', async () => {
    const host = await hostWith(policy('os', [setting(), notified()]), policy('app', [value('app')]));
    host.faults.applyMs = 10 * minutes;
    await host.tamper('app');
    await host.letGo();
    expect([host.request().deadline, host.system.asked]).toEqual([undefined, 0]);
    await host.pass(10 * minutes);
    await host.answer();
    expect([host.values.get('app'), host.system.asked]).toEqual(['set', 1]);
  });

  test("another program's package transaction", async () => {
    const host = await hostWith(setting(), notified());
    host.system.isBusy = true;
    await host.letGo();
    expect(host.request().deadline).toBeUndefined();
    host.system.isBusy = false;
    await host.pass(1000);
    await host.answer();
    expect(host.system.asked).toBe(1);
  });
});

test.each([undefined, 'reboot:now'])('a hold on %s stops a reboot at the last moment', async (held) => {
  const host = await hostWith(setting(), notified(), value('module', {}, following));
  await host.giveTurn();
  await host.engine.setHolds([{ resource: held, reason: 'Wait.', by: 'ada', until: host.clock.now() + minutes }]);
  await host.answer();
  expect([host.system.asked, host.request(), host.done]).toEqual([0, undefined, ['grub']]);
  await host.pass(minutes);
  await host.letGo();
  expect(host.system.asked).toBe(1);
});

describe('a reboot that does not happen', () => {
  test('is waited for across a restart of the agent, fails at its timeout, and is tried again only when asked', async () => {
    const host = await hostWith(setting(), notified(), value('module', {}, following));
    await host.letGo();
    const { id } = host.request();
    await host.pass(minutes);
    await host.crashAndRestart();
    await host.pass(3 * minutes);
    expect([host.request().id, host.statuses()]).toEqual([id, { os: 'converging' }]);
    await host.pass(2 * minutes);
    expect(host.message()).toContain('did not reboot within 5m');
    await host.crashAndRestart();
    await host.pass(60 * minutes);
    expect([host.request(), host.done]).toEqual([undefined, ['grub']]);
    expect(host.reboots()).toEqual(['reboot:now notification failed']);

    await host.again('retry');
    await host.letGo();
    expect(host.system.asked).toBe(2);
  });

  test('fails at once if the system refuses', async () => {
    const host = await hostWith(setting(), notified());
    host.system.refusal = 'Access denied.';
    await host.letGo();
    expect([host.message(), host.request()]).toEqual([expect.stringContaining('Access denied.'), undefined]);
  });

  test('is not asked for while the journal cannot be written', async () => {
    const host = await hostWith(setting(), notified());
    await host.giveTurn();
    host.faults.diskFull = true;
    await host.answer();
    expect([host.system.asked, host.request()]).toEqual([0, undefined]);
  });
});

describe('there is no loop', () => {
  test('if the system still requires a reboot, until it has another reason', async () => {
    const host = await hostWith(required());
    host.system.required = newKernel;
    await host.pass(20 * minutes);
    await host.letGo();
    for (const _ of [1, 2]) await host.boot();
    await host.pass(600 * minutes);
    expect([host.message(), host.request()]).toEqual([expect.stringContaining('still requires a reboot'), undefined]);

    host.system.required = { status: 'yes', reason: 'Kernel 3 is installed.' };
    await host.pass(20 * minutes);
    expect(host.request()).toBeDefined();
  });

  test('if each reboot undoes the change that notifies it', async () => {
    const host = await hostWith(setting(), notified());
    await host.letGo();
    host.values.clear();
    await host.boot();
    expect([host.message(), host.request()]).toEqual([expect.stringContaining('undid a change'), undefined]);
  });

  test('but a rollback to what the last reboot was for is no loop', async () => {
    const host = await hostWith(setting('one'), notified());
    await host.letGo();
    await host.give([setting('two'), notified()]);
    await host.boot();
    await host.give([setting('one'), notified()]);
    await host.letGo();
    expect(host.system.asked).toBe(2);
  });

  test('if that change is undone a while after each boot', async () => {
    const host = await hostWith(setting(), notified());
    for (let round = 0; round < 6; round++) {
      await host.letGo();
      if (host.request()?.deadline) await host.boot();
      await host.tamper('grub');
      await host.pass(30 * minutes);
    }
    expect([host.system.asked, host.message()]).toEqual([limits.rebootsInARow, expect.stringContaining('in a row')]);
  });

  test('if each boot changes a fact that the notifier is rendered from, until a new revision comes', async () => {
    const host = await hostWith(value('other'));
    async function give(fact: string, revision: number, rebootTurn?: string) {
      const [catalog, bodies] = host.issue([policy('os', [setting(fact), notified()])], { rebootTurn });
      await host.engine.take({ ...catalog, policies: catalog.policies.map((each) => ({ ...each, revision })) }, bodies);
      await host.pass(300);
    }
    for (let round = 0; round < 6; round++) {
      await give(`address ${round}`, 2);
      await give(`address ${round}`, 2, host.request()?.id);
      await host.answer();
      if (host.request()?.deadline) await host.boot();
    }
    expect([host.system.asked, host.message()]).toEqual([limits.rebootsInARow, expect.stringContaining('in a row')]);
    await give('mended', 3);
    expect(host.request()).toBeDefined();
  });
});

test('the system is asked again after a command of any policy, and a plan says so', async () => {
  const host = await hostWith(required());
  const next = [policy('os', [required()]), policy('patch', [task('upgrade', { once: true })])];
  const { changes } = await host.engine.preview('default', next.map(fetched));
  expect(changes.map(({ resource, action }) => `${action} ${resource}`)).toContain('unknown reboot:now');
  host.faults.applyMs = 100;
  await host.give(next);
  host.system.required = newKernel;
  await host.pass(200);
  expect(host.request()).toBeDefined();
});

test('a system that cannot tell fails, and is not rebooted', async () => {
  const host = await hostWith(value('other'));
  host.system.required = { status: 'unknown', reason: 'rpm is broken.' };
  await host.give([required()]);
  expect([host.message(), host.request()]).toEqual([expect.stringContaining('rpm is broken.'), undefined]);
});

test('a plan shows a notified reboot', async () => {
  const host = await hostWith(value('other'));
  const { changes } = await host.engine.preview('default', [fetched(policy('os', [setting(), notified()]))]);
  expect(changes.at(-1)).toMatchObject({ resource: 'reboot:now', action: 'run', diff: 'Reboot the host.' });
});

test.each([0, 0.5, 1])(
  'a crash at any write, torn at %d, makes no second reboot and no early step',
  async (tornShare) => {
    let crashes = 0;
    for (let point = 0; point === crashes; point++) {
      const host = await hostWith(setting(), notified(), value('module', {}, following));
      Object.assign(host.faults, { crashIn: point, tornShare });
      const survive = async (action) => {
        await Promise.race([action().catch(() => {}), host.pass(1000)]);
        await host.pass(2000);
        if (!host.life.dead) return;
        crashes++;
        await host.crashAndRestart();
      };
      for (let round = 0; round < 3 && host.system.asked === 0; round++) {
        await survive(() => host.giveTurn());
        await survive(() => host.answer());
      }
      expect(host.done).toEqual(['grub']);
      // A crash between the record and the request leaves a reboot that never comes.
      if (host.system.asked === 0) {
        await host.pass(5 * minutes);
        expect(host.reboots()).toEqual(['reboot:now notification failed']);
        continue;
      }
      await survive(() => host.boot());
      await host.pass(2000);
      expect([host.system.asked, host.request(), host.statuses()]).toEqual([1, undefined, { os: 'converged' }]);
      expect(host.reboots()).toEqual(['reboot:now notification succeeded']);
    }
    expect(crashes).toBeGreaterThan(4);
  },
);

describe('in a task', () => {
  const always = resource('reboot', 'now', { timeout: '5m' });
  async function running(reboot = always, prepare = (_host) => {}) {
    const host = await hostWith(value('other'));
    prepare(host);
    await giveOrder(host, orderOf('r1', [value('before'), reboot, value('after')]));
    await host.pass(1000);
    return Object.assign(host, { summary: () => summaryOf(resultOf(host, 'r1')) });
  }

  test('a reboot is announced, needs no turn, and the task goes on under the new boot id', async () => {
    const host = await running();
    expect([host.request(), host.system.asked]).toMatchObject([{ run: 'r1', deadline: expect.any(Number) }, 0]);
    await host.answer();
    await host.crashAndRestart();
    await host.pass(minutes);
    expect([host.system.asked, host.done]).toEqual([1, ['other', 'before']]);
    await host.boot();
    await host.pass(1000);
    expect([host.summary(), host.system.asked]).toEqual(['succeeded: changed changed changed', 1]);
  });

  test('a reboot waits for a server that is away', async () => {
    const host = await running();
    await host.pass(10 * limits.rebootAnswerMs + 25_000);
    expect(host.system.asked).toBe(0);
    await host.answer();
    expect(host.system.asked).toBe(1);
  });

  test.each([false, true])('a reboot that never comes times out (agent restarted: %s)', async (restarts) => {
    const host = await running();
    await host.answer();
    if (restarts) await host.crashAndRestart();
    await host.pass(6 * minutes);
    expect([host.summary(), host.request()]).toEqual(['timed-out: changed timed-out skipped', undefined]);
  });

  test('a reboot that the system refuses fails', async () => {
    const host = await running(always, ({ system }) => Object.assign(system, { refusal: 'Access denied.' }));
    await host.answer();
    await host.pass(1000);
    expect(resultOf(host, 'r1')).toMatchObject({ status: 'failed', message: expect.stringContaining('denied') });
  });

  test('a cancel calls off a reboot that is only announced', async () => {
    const host = await running();
    runsOf(host).cancel('r1');
    await host.answer();
    await host.pass(1000);
    expect([host.summary(), host.system.asked]).toEqual(['cancelled: changed cancelled skipped', 0]);
  });

  test('a reboot that is not required is left out, and one that does not help fails', async () => {
    expect((await running(required())).summary()).toBe('succeeded: changed unchanged changed');
    const host = await running(required(), ({ system }) => Object.assign(system, { required: newKernel }));
    await host.answer();
    await host.boot();
    await host.pass(1000);
    expect([host.summary(), host.system.asked]).toEqual(['failed: changed failed skipped', 1]);
  });

  test('a crash at any write makes no second reboot and no early step', async () => {
    let crashes = 0;
    for (let point = 0; point === crashes; point++) {
      const host = await running();
      host.faults.crashIn = point;
      for (let round = 0; round < 3; round++) {
        await host.answer();
        await host.pass(2000);
        if (!host.life.dead) continue;
        crashes++;
        await host.crashAndRestart();
        await host.pass(1000);
      }
      host.faults.crashIn = Number.POSITIVE_INFINITY;
      expect(host.done).not.toContain('after');
      const wasAsked = host.system.asked === 1;
      await (wasAsked ? host.boot() : host.pass(5 * minutes));
      await host.pass(1000);
      expect(host.summary()).toBe(
        wasAsked ? 'succeeded: changed changed changed' : 'timed-out: changed timed-out skipped',
      );
    }
    expect(crashes).toBeGreaterThan(1);
  });
});

test("a policy's reboot waits for a run that is under way, and no run begins once it is announced", async () => {
  const host = await hostWith(setting(), notified());
  host.faults.applyMs = minutes;
  await giveOrder(host, orderOf('r1', [value('first')]));
  await host.letGo();
  expect(host.request().deadline).toBeUndefined();
  await host.pass(minutes + 1000);
  await host.answer();
  host.faults.applyMs = 0;
  await giveOrder(host, orderOf('r2', [value('second')], { task: undefined }));
  await host.pass(1000);
  expect([host.system.asked, host.done]).toEqual([1, ['grub', 'first']]);
  await host.boot();
  await host.pass(1000);
  expect(host.done).toEqual(['grub', 'first', 'second']);
});
