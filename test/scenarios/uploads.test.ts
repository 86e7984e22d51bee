import { randomBytes } from 'node:crypto';
import { readdirSync, readlinkSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { sha256 } from '@trueup/shared/digest';
import { expect, test } from 'vitest';
import { exchange } from '../support/admin-api.ts';
import { openRequest } from '../support/open-request.ts';
import { queryStore } from '../support/query-store.ts';
import { joinManyScripted } from '../support/scripted-agent.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { folder, uploadOf } from '../support/sites.ts';
import { withToken } from '../support/teams.ts';
import { withLimits } from '../support/with-limits.ts';

const plans = 'POST /namespaces/default/plans';
const asTar = { 'content-type': 'application/x-tar' };
const big = randomBytes(2_500_000);
const yaml = 'policies: { app: { target: all, resources: [{ type: file, name: /big, source: big }] } }';
const tarOf = async (files) => (await uploadOf(folder(files)))[0] as Buffer;
const site = await tarOf({ 'site.yaml': yaml, 'files/big': big });

/** The spools that this process has open. */
const spoolsIn = ({ dataDir }) =>
  readdirSync('/proc/self/fd').flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`).startsWith(`${dataDir}/upload-`) ? fd : [];
    } catch {
      return [];
    }
  });

async function expectNothingLeft(server) {
  await expect.poll(() => spoolsIn(server)).toEqual([]);
  expect(readdirSync(server.dataDir).filter((name) => name.startsWith('upload-'))).toEqual([]);
  expect(await queryStore(server, 'select digest from blob_chunks')).toEqual([]);
}

function halfSent(operator) {
  const upload = openRequest(operator, plans, asTar);
  upload.sent.write(site.subarray(0, 1_500_000));
  return upload;
}

test('a site is the same revision whether its files wait in memory or on disk, gzipped or not', async () => {
  // With one place for pieces, the downloads at the end take turns.
  withLimits({ downloadPieces: 1 });
  const server = await startServerInProcess();
  const hosts = await joinManyScripted(server, ['web-1', 'web-2']);
  const resources = [
    { type: 'file', name: '/big', source: 'big' },
    { type: 'file', name: '/small', source: 'small' },
    { type: 'file', name: '/made', template: 'made' },
  ];
  const declarations = JSON.stringify({ policies: { app: { target: 'all', resources } } });
  const files = { 'site.yaml': declarations, 'files/big': big, 'files/empty': '', 'files/small': 's' };
  const tar = await tarOf({ ...files, 'templates/made': '{{ 1 + 1 }}' });
  const apply = (body) => server.api.call('POST /namespaces/default/revisions?wait', body, asTar);

  withLimits({ uploadMemoryBytes: 0 });
  expect(await apply(gzipSync(tar, { level: 0 }))).toMatchObject({ revision: 1, unchanged: false });
  withLimits({ uploadMemoryBytes: 2 ** 30, uploadedFileMemoryBytes: 2 ** 30 });
  expect(await apply(tar)).toMatchObject({ revision: 1, unchanged: true });
  expect(spoolsIn(server)).toEqual([]);

  const downloads = hosts.map(({ link }) =>
    exchange(server.config, `/agent/v1/blobs/${sha256(big)}`, {
      headers: { authorization: `Bearer ${link.greeting.downloadToken}` },
      agent: false,
    }),
  );
  for (const { bytes } of await Promise.all(downloads)) expect(sha256(bytes)).toBe(sha256(big));
});

test('an upload that is refused or broken off leaves nothing behind, and says why', async () => {
  const server = await startServerInProcess();
  const refusalOf = async (body, headers = {}) => {
    const { status, body: problem } = await server.api.send(plans, body, { ...asTar, ...headers });
    return `${status} ${problem.detail}`;
  };
  const zipped = gzipSync(site, { level: 0 });

  expect(await refusalOf(await tarOf({ 'files/big': big, 'site.yaml': 'polices: {}' }))).toMatch(/^422/);
  expect(await refusalOf(site.subarray(0, 2_000_000))).toMatch(/^400 .*can't be read as a tar file/);
  expect(await refusalOf(zipped.subarray(0, 2_000_000))).toMatch(/^400 .*unexpected end of file/);
  expect(await refusalOf(zipped.fill(0, zipped.length - 8))).toMatch(/^400 .*incorrect data check/);
  expect(await refusalOf(await tarOf({ '../out': '', 'files/big': big }))).toMatch(/^400 .*outside the site/);
  expect(await refusalOf('x', { 'content-length': String(2 ** 31) })).toMatch(/^413 .*bytes at most/);

  const brokenOff = halfSent(server);
  await expect.poll(() => spoolsIn(server)).toHaveLength(1);
  brokenOff.sent.destroy();
  await expectNothingLeft(server);

  withLimits({ siteYamlBytes: 100 });
  expect(await refusalOf(big, { 'content-type': 'application/yaml' })).toMatch(/^422/);
  expect(await refusalOf(await tarOf({ 'site.yaml': big }))).toMatch(/^422/);
  withLimits({ uploadReserveBytes: 2 ** 60 });
  expect(await refusalOf(site)).toMatch(/^503 The disk of .* MB free, and the upload needs .* Nothing was changed/);
  await expectNothingLeft(server);
});

test('uploads are limited for each token and in all, and each way of ending gives the place back', async () => {
  withLimits({ tokenUploads: 1, uploads: 2 });
  const server = await startServerInProcess();
  const [second, third] = await Promise.all(['b', 'c'].map((name) => withToken(server, { name, role: 'operator' })));
  const [finished, revoked] = [halfSent(server), halfSent(second)];
  await expect.poll(() => spoolsIn(server)).toHaveLength(2);

  expect(await server.api.send(plans, site, asTar)).toMatchObject({
    status: 429,
    headers: { 'retry-after': '5' },
    body: { detail: expect.stringContaining('This token has 1 uploads open') },
  });
  expect((await third.api.send(plans, site, asTar)).body.detail).toContain('The server has 2 uploads open');

  await server.api.call('DELETE /tokens/b');
  expect((await revoked.response).statusCode).toBe(401);
  finished.sent.end(site.subarray(1_500_000));
  expect((await finished.response).statusCode).toBe(200);

  withLimits({ stalledClientMs: 300 });
  expect(await json(await halfSent(server).response)).toMatchObject({ status: 408, code: 'request-timeout' });
  const stalledJson = openRequest(server, 'POST /join-tokens');
  stalledJson.sent.write('{');
  await expect(stalledJson.response).rejects.toMatchObject({ code: 'ECONNRESET' });

  withLimits({ stalledClientMs: 60_000 });
  expect((await server.api.send(plans, site, asTar)).status).toBe(200);
});
