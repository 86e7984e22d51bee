import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, trueupIn, writeFiles } from '../support/trueup-command.ts';

const ready = 'Watching the fleet.';

/** Its three agents and its compile worker. */
function childrenOf({ child }) {
  const pids = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8').trim().split(' ');
  expect(pids).toHaveLength(4);
  return pids;
}

function isRunning(pid) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes('trueup-agent');
  } catch {
    return false;
  }
}

test('the demo converges, does what it suggests, stops cleanly, and runs again', async () => {
  const cwd = `${temporaryFolder()}/it's here`;
  writeFiles(cwd, { unrelated: '' });
  const trueup = trueupIn({ cwd });
  const read = (host, name) => readFileSync(`${cwd}/.demo/hosts/${host}${name}`, 'utf8');
  const demo = trueup.start('demo');
  await demo.shows(ready);
  expect(demo.output.stdout).toContain('3 hosts converged.');
  expect(read('lb-1', '/etc/nginx/sites-enabled/balancer.conf')).toMatch(/web-1\.\S+:8080;\n.*web-2\.\S+:8081;/);
  expect(read('web-1', '/etc/nginx/reloads.log').trim().split('\n')).toHaveLength(1);
  const { url, token } = JSON.parse(readFileSync(`${cwd}/.demo/server/admin.json`, 'utf8'));
  expect(demo.output.stdout).toContain(`Open the dashboard: ${url}/#token=${token}\n`);
  expect((await trueup.run('demo')).stderr).toContain(`another demo is running in it, as process ${demo.child.pid}`);

  const [cd, edit, remove, drift, ...rest] = demo.output.stdout.match(/(?<=^ {4})\S.*/gm);
  const paste = (...lines) => runProgram(['sh', '-ec', [cd, ...lines].join('\n')]);
  await paste(edit, remove);
  await demo.shows('-worker_processes 99;');
  await demo.shows('index.html had drifted');
  expect(read('web-1', '/etc/nginx/nginx.conf')).not.toContain('99');
  expect((await paste(drift)).stdout).toMatch(/Latest repairs.*-worker_processes 99;/s);

  const [change, apply, spoil, applyBad, ...look] = rest;
  expect(await paste(change, `${apply} --yes`)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('2 hosts: web-1, web-2'),
  });
  expect(await paste(spoil, applyBad)).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/rolled back.*invalid value "many"/s),
  });
  for (const host of ['web-1', 'web-2']) expect(read(host, '/etc/nginx/nginx.conf')).toContain('worker_processes 8;');
  expect(await paste(...look)).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('shop.port = 8081'),
    stderr: '',
  });

  const children = childrenOf(demo);
  demo.child.kill('SIGINT');
  expect(await demo.ended).toMatchObject({ code: 0, stderr: '' });
  expect(children.filter(isRunning)).toEqual([]);

  const again = trueup.start('demo');
  await again.shows(ready);
  expect(read('web-1', '/etc/nginx/nginx.conf')).toContain('worker_processes 4;');
  const orphans = childrenOf(again);
  again.child.kill('SIGKILL');
  await expect.poll(() => orphans.filter(isRunning)).toEqual([]);
});

test('the demo leaves a .demo folder alone that is not its own', async () => {
  const cwd = temporaryFolder();
  writeFiles(cwd, { '.demo/notes': 'mine' });
  expect(await trueupIn({ cwd }).run('demo')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('no demo made'),
  });
  expect(readFileSync(`${cwd}/.demo/notes`, 'utf8')).toBe('mine');
});
