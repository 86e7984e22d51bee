import { expect, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { file, policy } from '../support/sites.ts';

test('a bad address reaches one balancer, which loses what it brought, and the cure reaches both', async () => {
  const fleet = await startFleet({ hosts: ['lb-1', 'lb-2', 'web-1'] });
  const [lbs, web] = [[fleet.host('lb-1'), fleet.host('lb-2')], fleet.host('web-1')];
  const addresses = "fleet('web-*') | map(attribute='facts.custom.address', default='old')";
  const each = { for_each: `{{ ${addresses} | list }}` };
  await fleet.apply({
    rollout: { canary: 1, soak: '0s', inputs: 'staged' },
    policies: {
      lb: policy(
        [
          file('/back-ends/{{ item }}', 'up', each),
          { type: 'line', name: 'allow {{ item }}', path: '/allowed', line: 'allow {{ item }}', create: true, ...each },
          file('/list', `{{ ${addresses} | join }}`, { notify: 'exec:reload' }),
          { type: 'exec', name: 'reload', command: 'cat list >> loaded; echo >> loaded', on_notify: true },
          { type: 'check', name: 'works', command: '! grep -q bad list', after: 'exec:reload' },
        ],
        { target: 'lb-*' },
      ),
    },
  });

  web.setFacts({ address: 'bad' });
  await expect.poll(() => lbs[0].linesOf('/loaded')).toEqual(['old', 'bad', 'old']);
  await expect.poll(async () => (await fleet.api.call('GET /namespaces/default/progress')).settled).toBe(true);

  expect(lbs[1].linesOf('/loaded')).toEqual(['old']);
  expect([lbs[0].read('/back-ends/bad'), lbs[0].linesOf('/allowed')]).toEqual([undefined, ['allow old']]);
  expect((await fleet.events('type=rollout.failed'))[0].message).toContain('web-1 changed (facts.custom.address)');

  web.setFacts({ address: 'new' });
  await expect.poll(() => lbs.map((lb) => lb.read('/list'))).toEqual(['new', 'new']);
});

test('a reader goes back to its last good body beside a command that hangs on the bad one', async () => {
  const fleet = await startFleet({ hosts: ['lb-1', 'web-1'] });
  const lb = fleet.host('lb-1');
  const list = "{{ fleet('web-*') | map(attribute='facts.custom.address', default='old') | join }}";
  const command = 'read=$(cat list); while [ $read = bad -a -e list ]; do sleep 0.1; done; echo $read >> loaded';
  const reload = { type: 'exec', name: 'reload', command, on_notify: true };
  await fleet.apply({
    rollout: { canary: 1, soak: '0s', step_timeout: '3s', inputs: 'staged' },
    policies: { lb: policy([file('/list', list, { notify: 'exec:reload' }), reload], { target: 'lb-*' }) },
  });

  fleet.host('web-1').setFacts({ address: 'bad' });
  await expect.poll(() => lb.read('/list')).toBe('bad');
  await expect.poll(() => [lb.read('/list'), lb.linesOf('/loaded')]).toEqual(['old', ['old', 'old']]);
});
