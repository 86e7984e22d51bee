// The real script installs a service, so it runs in the guest only. Here the line runs against a stand-in for it.
import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { bootstrapScript } from '@trueup/server/gateway/bootstrap-script';
import { createAuthority, createServerCertificate } from '@trueup/server/trust/certificates';
import { sha256 } from '@trueup/shared/digest';
import { bootstrapLine } from '@trueup/shared/protocol/bootstrap-line';
import { certificatesIn } from '@trueup/shared/protocol/fingerprint';
import { encodeJoinToken, newSecret } from '@trueup/shared/protocol/join-token';
import { agentPaths } from '@trueup/shared/protocol/transport';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { exchange } from '../support/admin-api.ts';
import { startFleet } from '../support/fleet.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, writeFiles } from '../support/trueup-command.ts';

const [real, other] = [await createAuthority(Date.now()), await createAuthority(Date.now())];
const derOf = ({ certificate }: { certificate: string }) => certificatesIn(certificate)[0].raw;

describeWith(['curl'], 'the bootstrap line', () => {
  test.each([
    ['runs the script of the server that made the token', real, real, true],
    ['goes on to another server of the token, if that one is away', real, real, true, 'https://[::1]:1'],
    ['stops at another authority', other, other, false],
    ["stops at a server that only shows the token's authority", other, real, false],
  ])('%s', async (_name, signer, shown, runs, away?: string) => {
    const { certificate, privateKey } = await createServerCertificate(signer, ['127.0.0.1'], Date.now());
    const server = createServer({ cert: certificate, key: privateKey }, ({ url }, response) =>
      response.end(url?.endsWith('install.sh') ? 'echo "ran with $2 $3"' : derOf(shown)),
    );
    await once(server.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => void server.close());
    const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
    const token = encodeJoinToken({
      url: away ?? url,
      fingerprint: sha256(derOf(real)),
      secret: newSecret(away ? [url] : []),
    });
    const [line] = parse(`runcmd:\n  - ${bootstrapLine(token)} --json\n`).runcmd;

    const { code, stdout } = await runProgram(['sh', '-c', line]);
    expect([code === 0, stdout.includes(`ran with ${token} --json`)]).toEqual([runs, runs]);
  });
});

test("the server's script follows its tarballs, and nothing else in the data folder is served", async () => {
  const { config, server } = await startFleet();
  const get = (name: string) => exchange(config, `${agentPaths.bootstrap}/${name}`);
  for (const content of ['one', 'another']) {
    writeFiles(server.dataDir, { 'releases/trueup-agent-linux-arm64.tar.gz': content, 'releases/notes': 'private' });
    expect((await get('install.sh')).body).toContain(`arm64) digest=${sha256(content)} ;;`);
    expect(String((await get('trueup-agent-linux-arm64.tar.gz')).body)).toBe(content);
  }
  for (const name of ['notes', '..%2Fmaster.key', 'trueup-agent-linux-x64.tar.gz', `authority/${sha256('')}`]) {
    expect((await get(name)).status).toBe(404);
  }
});

test.each([
  [{ uname: 'echo Darwin' }, 'Linux only'],
  [{ getconf: 'exit 1' }, 'musl'],
  [{ getconf: 'echo glibc 2.26' }, 'This machine has glibc 2.26.'],
  [{}, 'needs tar'],
  [{ tar: '', gzip: '', id: 'echo 1000' }, 'as root'],
])('on a machine with %j, the script says: %s', async (programs, reason) => {
  // These are all the programs that it finds, so it can change nothing.
  const folder = temporaryFolder();
  for (const [name, line] of Object.entries({ uname: 'echo Linux', getconf: 'echo glibc 2.28', ...programs })) {
    writeFiles(folder, { [name]: `#!/bin/sh\n${line}\n` });
    chmodSync(`${folder}/${name}`, 0o755);
  }
  const script = `PATH=${folder}\n${bootstrapScript(new Map())}`;

  const { code, stderr } = await runProgram(['sh', '-c', script, 'install.sh', 'base', 'token']);

  expect([code, stderr]).toEqual([1, expect.stringContaining(reason)]);
});
