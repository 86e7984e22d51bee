import { generateHostKey } from '@trueup/shared/protocol/host-key';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { enrolScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';

async function offerKey(link) {
  const key = generateHostKey();
  link.send({ type: 'rekey', publicKey: key.publicKey });
  const { credential, code } = await link.next('credential', 'refusal');
  return { key, credential, code };
}

test('a key is signed only on request, and the old one works until the new one is used and not after', async () => {
  const server = await startServerInProcess();
  const host = await enrolScripted(server, 'web-1');
  expect((await offerKey(await host.connect())).code).toBe('unexpected');

  await server.api.call('POST /hosts/web-1/rekey');
  const stashed = await offerKey(await host.connect());
  const { key, credential } = await offerKey(await host.connect());
  const { greeting } = await host.connect({ credential }, key);

  expect([greeting.type, greeting.rekey]).toEqual(['welcome', undefined]);
  for (const stale of [await host.connect(), await host.connect({ credential: stashed.credential }, stashed.key)]) {
    expect(stale.greeting).toMatchObject({ code: 'unauthenticated', message: expect.stringMatching(/replaced/) });
  }
});

test('a key that has reached its age is asked for again', async () => {
  const server = await startServerInProcess({ keyAgeMs: 1 });
  const host = await enrolScripted(server, 'web-1');

  await expect.poll(async () => (await host.connect()).greeting.rekey).toBe(true);
});

test('a host that was signed by a CA which is then withdrawn still gets in, and is signed anew', async () => {
  const server = await startServerInProcess();
  const host = await enrolScripted(server, 'web-1');
  await server.api.call('POST /authority/publish');
  const { key, credential } = await offerKey(await host.connect());

  expect((await server.api.call('POST /authority/undo')).stage).toBe('steady');

  expect((await host.connect({ credential }, key)).greeting).toMatchObject({ type: 'welcome', rekey: true });
});

test('steps go in order, a forced one names whom it strands, and a retired CA signs nobody in', async () => {
  const server = await startServerInProcess();
  const { api } = server;
  const host = await enrolScripted(server, 'web-1');
  await api.call('POST /rekey');
  const signedByOld = await offerKey(await host.connect());
  await offerKey(await host.connect());
  await api.call('POST /authority/publish');
  server.config.ca = (await exchange(server.config, agentPaths.trust)).body.ca;
  for (const step of ['publish', 'retire'])
    expect((await api.send(`POST /authority/${step}`)).body.code).toBe('wrong-stage');

  const { warnings } = await api.call('POST /authority/switch', { force: true });
  expect(warnings).toEqual([expect.stringContaining('web-1'), expect.stringContaining('join tokens')]);
  expect((await api.call('POST /authority/undo')).stage).toBe('published');
  await api.call('POST /authority/switch', { force: true });
  expect((await api.send('POST /authority/retire')).body.code).toBe('hosts-behind');
  await api.call('POST /authority/retire', { force: true });

  const { greeting } = await host.connect({ credential: signedByOld.credential }, signedByOld.key);
  expect(greeting.code).toBe('unauthenticated');
});
