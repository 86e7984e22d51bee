// Real nginx and haproxy, each host on a loopback address of its own. The fixtures say what stands in for systemd and apt.
import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { get } from 'node:https';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { describeWith } from '../support/requirements.ts';
import { startServerInProcess } from '../support/server-in-process.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { joinHost, setSecrets } from './example-host.fixture.ts';
import { contentsOf, copyOfExample } from './example-site.fixture.ts';

const subnet = `127.${randomInt(100, 250)}.${randomInt(250)}`;
const ports = { public: 18443, back_end: 18080 };
const deployKey = 'ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA laptop';

const site = (settings = {}) =>
  contentsOf(
    copyOfExample('web-tier', {
      'data.ports': ports,
      'data.deploy_keys': { laptop: deployKey },
      'rollout.soak': '0s',
      ...settings,
    }),
  );

function makeCertificate() {
  const cwd = temporaryFolder();
  const words =
    'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=shop.example -keyout key -out crt';
  execFileSync('openssl', words.split(' '), { cwd, stdio: 'pipe' });
  return { certificate: readFileSync(`${cwd}/crt`, 'utf8'), key: readFileSync(`${cwd}/key`, 'utf8') };
}

/** One request after another through the balancer, each noted as `200 web-1` or by its error. */
function startVisitor(ca: string) {
  const target = { host: `${subnet}.10`, port: ports.public, servername: 'shop.example', ca, agent: false };
  const visit = () =>
    new Promise<string>((resolve) => {
      get(target, (reply) => resolve(`${reply.resume().statusCode} ${reply.headers['x-served-by']}`)).on(
        'error',
        (error) => resolve(error.message),
      );
    });
  let seen: string[] = [];
  let isOver = false;
  const visiting = (async () => {
    for (let left = 10_000; left > 0 && !isOver; left--) {
      const answer = await visit();
      seen.push(answer);
      await delay(5);
    }
  })();
  onTestFinished(() => {
    isOver = true;
    return visiting;
  });
  return {
    /** The answers since the last call, up to the moment when each of these hosts has served a page once more. */
    async untilServedBy(...names: string[]) {
      const from = seen.length;
      await expect.poll(() => seen.slice(from)).toEqual(expect.arrayContaining(names.map((name) => `200 ${name}`)));
      const answers = seen;
      seen = [];
      return answers;
    },
  };
}

const failuresIn = (answers: string[]) => answers.filter((answer) => !answer.startsWith('200 '));

describeWith(['nginx', 'haproxy', 'openssl'], 'examples/web-tier', () => {
  test('serves through bad rollouts, which reach only the canary, and takes in a new host by itself', async () => {
    const server = await startServerInProcess();
    const { certificate, key } = makeCertificate();
    await setSecrets(server, { 'tls-certificate': certificate, 'tls-key': key });
    const joinWeb = (number) => joinHost(server, `web-${number}`, { role: 'web', address: `${subnet}.${number}` });
    const [balancer, canary, ...others] = await Promise.all([
      joinHost(server, 'lb-1', { role: 'balancer', address: `${subnet}.10` }),
      ...[1, 2, 3].map(joinWeb),
    ]);
    const three = ['web-1', 'web-2', 'web-3'];

    const { plan } = await server.apply(await site());
    const visitor = startVisitor(certificate);
    await visitor.untilServedBy(...three);
    expect(canary.read('/home/deploy/.ssh/authorized_keys')).toContain(deployKey);
    expect(canary.firewall.get('back end, from the balancers').from).toEqual([`${subnet}.10`]);
    expect(statSync(`${balancer.root}/etc/haproxy/site.pem`).mode & 0o777).toBe(0o600);
    expect(JSON.stringify([plan, await server.operations(), await server.events()])).not.toContain(key.split('\n')[1]);
    const goodConfig = canary.read('/etc/nginx/nginx.conf');

    const unreadable = await server.tryApply(await site({ 'data.document_root': '/srv/shop public' }));
    expect(unreadable.body.progress.rollout).toMatchObject({
      state: 'rolled-back',
      reason: expect.stringMatching(/web-1 failed.*was rejected/s),
    });
    expect(canary.jobs).toEqual(['start nginx']);
    expect(failuresIn(await visitor.untilServedBy(...three))).toEqual([]);

    const wrong = await server.tryApply(await site({ 'data.document_root': '/srv/shop/pubilc' }));
    expect(wrong.body.progress).toMatchObject({
      unconverged: [],
      rollout: { state: 'rolled-back', reason: expect.stringMatching(/web-1 failed.*check:front-page.*404/) },
    });
    // The canary does serve errors until it is rolled back. No other request may fail.
    const during = await visitor.untilServedBy(...three);
    expect(failuresIn(during).filter((answer) => answer !== '404 web-1')).toEqual([]);
    expect(canary.read('/etc/nginx/nginx.conf')).toBe(goodConfig);
    expect(canary.jobs).toEqual(['start nginx', 'reload-or-restart nginx', 'reload-or-restart nginx']);
    expect(others.map(({ jobs }) => jobs)).toEqual([['start nginx'], ['start nginx']]);

    await joinWeb(4);
    expect(failuresIn(await visitor.untilServedBy(...three, 'web-4'))).toEqual([]);
    expect(balancer.jobs).toEqual(['start haproxy', 'reload-or-restart haproxy']);
  });
});
