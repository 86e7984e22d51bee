// Real nginx and haproxy, each host on a loopback address of its own. The fixtures say what stands in for systemd and apt.
import { execFileSync } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { createServer } from 'node:http';
import { get } from 'node:https';
import { setTimeout as delay } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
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

/** One request after another through a balancer, each noted as `200 web-1` or by its error. */
function startVisitor(host: string, ca: string) {
  const target = { host, port: ports.public, servername: 'shop.example', ca, agent: false };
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
    for (let left = 20_000; left > 0 && !isOver; left--) {
      const answer = await visit();
      seen.push(answer);
      await delay(10);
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
    async untilAnswered(times: number) {
      const from = seen.length;
      await vi.waitUntil(() => seen.length >= from + times, { timeout: 60_000 });
    },
  };
}

/** Some other machine's web server, which passes haproxy's checks. */
async function startStranger(host: string) {
  const server = createServer((_request, reply) => reply.setHeader('x-served-by', 'a stranger').end());
  await once(server.listen(ports.back_end, host), 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
}

/** A server that listens before it is ready, as most applications do. haproxy's retries hide only a refused connection. */
async function whileStarting(host: string, work: () => Promise<unknown>) {
  const server = createServer((_request, reply) => reply.writeHead(503, { 'x-served-by': 'a starting host' }).end());
  await once(server.listen(ports.back_end, host), 'listening');
  await work().finally(() => server.close().closeAllConnections());
}

/** The different answers that were no page from a web host. */
const failuresIn = (answers: string[]) => [...new Set(answers.filter((answer) => !answer.startsWith('200 web-')))];

const reloads = ({ jobs }) => jobs.filter((job) => job.startsWith('reload')).length;

describeWith(['nginx', 'haproxy', 'openssl', 'curl'], 'examples/web-tier', () => {
  test('serves through bad revisions and a bad address, each of which reaches one host', async () => {
    const server = await startServerInProcess();
    const { certificate, key } = makeCertificate();
    await setSecrets(server, { 'tls-certificate': certificate, 'tls-key': key });
    const joinWeb = (number) => joinHost(server, `web-${number}`, { role: 'web', address: `${subnet}.${number}` });
    const fronts = [`${subnet}.11`, `${subnet}.12`];
    const [lb1, lb2, ...webs] = await Promise.all([
      ...fronts.map((address, index) => joinHost(server, `lb-${index + 1}`, { role: 'balancer', address })),
      ...[1, 2, 3].map(joinWeb),
    ]);
    const [canary] = webs;
    const three = ['web-1', 'web-2', 'web-3'];

    const { plan } = await server.apply(await site());
    const visitors = fronts.map((address) => startVisitor(address, certificate));
    /** What went wrong at each balancer since the last call. */
    const failures = (...names: string[]) =>
      Promise.all(visitors.map(async (visitor) => failuresIn(await visitor.untilServedBy(...names))));
    await failures(...three);
    expect(canary.read('/home/deploy/.ssh/authorized_keys')).toContain(deployKey);
    expect(canary.firewall.get('back end, from the balancers').from).toEqual(fronts);
    expect(statSync(`${lb1.root}/etc/haproxy/site.pem`).mode & 0o777).toBe(0o600);
    expect(JSON.stringify([plan, await server.operations(), await server.events()])).not.toContain(key.split('\n')[1]);
    const configs = () => [
      ...[lb1, lb2].map(({ read }) => read('/etc/haproxy/haproxy.cfg')),
      ...webs.map(({ read }) => read('/etc/nginx/nginx.conf')),
    ];
    const goodConfigs = configs();

    const unreadable = await server.tryApply(await site({ 'data.document_root': '/srv/shop public' }));
    expect(unreadable.body.progress.rollout).toMatchObject({
      state: 'rolled-back',
      reason: expect.stringMatching(/web-1 failed.*was rejected/s),
    });
    expect(canary.jobs).toEqual(['start nginx']);
    expect(await failures(...three)).toEqual([[], []]);

    // The balancers come first by name, and their part of this revision is sound.
    const both = await site({ 'data.max_connections': 4000, 'data.document_root': '/srv/shop/pubilc' });
    expect((await server.tryApply(both)).body.progress).toMatchObject({
      unconverged: [],
      rollout: { state: 'rolled-back', reason: expect.stringMatching(/web-1 failed.*check:front-page.*404/) },
    });
    const steps = await server.events('type=rollout.step');
    expect(steps.at(-1).message).toBe('Revision 3 goes to 2 hosts (canary).');
    // The canary does serve errors until it is rolled back. No other request may fail.
    expect((await failures(...three)).flat().filter((answer) => answer !== '404 web-1')).toEqual([]);
    expect(configs()).toEqual(goodConfigs);
    expect([lb2, ...webs].map(reloads)).toEqual([0, 2, 0, 0]);
    // The rollback may have overtaken the change on lb-1.
    lb1.jobs.length = 0;

    await startStranger(`${subnet}.99`);
    await server.api.call('PATCH /hosts/web-3/labels', { address: `${subnet}.99` });
    const reports = async () => (await server.events('type=rollout.failed')).map(({ message }) => message);
    await expect
      .poll(reports)
      .toContainEqual(expect.stringMatching(/web-3 .*labels\.address.*lb-1 failed.*is not web-3/s));
    await expect.poll(() => [lb1, lb2].map(reloads)).toEqual([2, 0]);
    const [throughCanary, throughOther] = await failures(...three);
    expect(throughCanary.filter((answer) => answer !== '200 a stranger')).toEqual([]);
    expect(throughOther).toEqual([]);
    expect(configs()).toEqual(goodConfigs);

    // The bad address is still kept back, and is not in a new host's way.
    await joinWeb(4);
    expect(await failures(...three, 'web-4')).toEqual([[], []]);
    expect([lb1, lb2].map(reloads)).toEqual([3, 1]);

    await server.api.call('PATCH /hosts/web-3/labels', { address: null });
    await expect.poll(() => server.api.call('GET /rollouts')).toEqual({ rollouts: [] });
    expect(new Set(Object.values(await server.states()))).toEqual(new Set(['converged']));
  });

  test('restarts every web host in turn while requests flow, and none fails unless the drain is left out', async () => {
    const server = await startServerInProcess();
    const { certificate, key } = makeCertificate();
    await setSecrets(server, { 'tls-certificate': certificate, 'tls-key': key });
    const names = ['web-1', 'web-2', 'web-3'];
    const [fronts, backs] = [
      [11, 12],
      [1, 2, 3],
    ].map((numbers) => numbers.map((number) => `${subnet}.${number}`));
    const [, webs] = await Promise.all([
      Promise.all(fronts.map((address, index) => joinHost(server, `lb-${index + 1}`, { role: 'balancer', address }))),
      Promise.all(backs.map((address, index) => joinHost(server, names[index], { role: 'web', address }))),
    ]);
    const files = await site();
    const careless = files.get('tasks.yaml').toString().replace('restart:', 'careless:').replace('drain: true', '');
    await server.apply(files.set('careless.yaml', careless));
    const visitors = fronts.map((address) => startVisitor(address, certificate));
    const failures = () =>
      Promise.all(visitors.map(async (visitor) => failuresIn(await visitor.untilServedBy(...names))));
    await failures();

    // Each restart lasts until both balancers have gone round their hosts three times.
    const log: string[] = [];
    for (const [index, { name, hooks }] of webs.entries()) {
      hooks.whileDown = async () => {
        log.push(`${name} is down`);
        await whileStarting(backs[index], () => Promise.all(visitors.map((visitor) => visitor.untilAnswered(9))));
        log.push(`${name} starts`);
      };
    }
    async function run(task: string, target: string) {
      const { id } = await server.api.call('POST /namespaces/default/runs', { target, task });
      await expect.poll(async () => (await server.api.call(`GET /runs/${id}`)).state).not.toBe('running');
      const { hosts } = await server.api.call(`GET /runs/${id}`);
      return hosts.map(({ status, message }) => (status === 'succeeded' ? status : `${status}: ${message}`));
    }

    expect(await run('restart', 'web')).toEqual(names.map(() => 'succeeded'));
    expect(await failures()).toEqual([[], []]);
    const order = log.filter((line) => line.endsWith('down')).map((line) => line.split(' ')[0]);
    expect([order.toSorted(), log]).toEqual([names, order.flatMap((name) => [`${name} is down`, `${name} starts`])]);
    expect((await server.api.call('GET /hosts?draining=true')).hosts).toEqual([]);

    expect(await run('careless', 'web')).toEqual(names.map(() => 'succeeded'));
    expect((await failures()).flat()).toContain('503 a starting host');
  });
});
