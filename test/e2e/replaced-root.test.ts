import { existsSync, mkdirSync, readFileSync, renameSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startFleet } from '../support/fleet.ts';
import { runProgram, startProgram, trueupPath } from '../support/trueup-command.ts';

const site = `policies:
  base:
    target: all
    resources:
      - { type: file, name: /etc/motd, content: hello }
      - { type: exec, name: once, command: "echo ran >>../runs" }
`;

test('a root that is renamed with the state folder in it, and made anew, is repaired by the same host', async () => {
  const fleet = await startFleet();
  const root = `${fleet.folder}/root`;
  const agent = [`${trueupPath}-agent`];
  const running = startProgram([...agent, 'run', '--join', await fleet.joinToken(), '--name', 'web-1', '--root', root]);
  onTestFinished(async () => {
    running.child.kill('SIGKILL');
    await running.ended;
  });
  const motd = () => existsSync(`${root}/etc/motd`) && readFileSync(`${root}/etc/motd`, 'utf8');
  await expect.poll(fleet.states).toHaveProperty('web-1');
  await fleet.apply(site);

  renameSync(root, `${root}.old`);
  mkdirSync(root);

  await expect.poll(motd).toBe('hello');
  await expect.poll(fleet.states).toEqual({ 'web-1': 'converged' });
  const { stdout } = await runProgram([...agent, 'status', '--json', '--root', root]);
  expect(JSON.parse(stdout)).toMatchObject({ running: true, problems: [] });
  expect(readFileSync(`${fleet.folder}/runs`, 'utf8')).toBe('ran\n');
});
