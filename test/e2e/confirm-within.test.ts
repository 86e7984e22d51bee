import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { networkNamespace } from '../support/network-namespace.ts';
import { describeWith } from '../support/requirements.ts';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { runProgram, startProgram, trueupPath, writeFiles } from '../support/trueup-command.ts';

// The rule stops only new connections, as most firewalls do, so the agent's open connection proves nothing.
const closing = (port: number, within: string) => `policies:
  firewall:
    target: all
    confirm_within: ${within}
    resources:
      - type: file
        name: /etc/rules.nft
        content: |
          table inet test
          flush table inet test
          add chain inet test out { type filter hook output priority 0; }
          add rule inet test out meta skgid 0 tcp dport ${port} tcp flags == syn drop
        notify: exec:load
      - { type: exec, name: load, command: "nft -f etc/rules.nft", on_notify: true }
`;

describeWith(['root', 'unshare', 'nsenter', 'setpriv', 'ip', 'nft'], 'confirm_within', () => {
  test('a firewall rule that cuts the host off is reverted by the host, and one that does not stays', async () => {
    const folder = temporaryFolder();
    const { inside, shell } = await networkNamespace();
    const server = ['server', '--data-dir', `${folder}/data`, '--listen', '127.0.0.1:8443'];
    await startProgram([...inside, trueupPath, ...server]).shows('"url"');
    // The operator is in another group, which the rule lets through.
    const operator = [...inside, 'setpriv', '--regid=1', '--clear-groups', trueupPath];
    const trueup = (...args: string[]) =>
      runProgram([...operator, ...args], { cwd: folder, env: { TRUEUP_CONFIG: `${folder}/data/admin.json` } });
    const token = (await trueup('join-token', 'create')).stdout.trim();
    const agent = startProgram([...inside, `${trueupPath}-agent`, 'run', '--join', token, '--root', `${folder}/root`]);
    await agent.shows('Connected to the server.');
    const loadedRules = () => shell('nft list ruleset');

    writeFiles(folder, { 'good.yaml': closing(25, '2m'), 'bad.yaml': closing(8443, '2s') });
    expect(await trueup('apply', 'good.yaml', '--yes', '--wait')).toMatchObject({ code: 0 });
    expect(await loadedRules()).toContain('dport 25');

    const cutOff = await trueup('apply', 'bad.yaml', '--yes', '--wait');
    expect([cutOff.code, cutOff.stdout + cutOff.stderr]).toEqual([
      1,
      expect.stringContaining('could be reached within 2s'),
    ]);
    await expect.poll(loadedRules).toContain('dport 25');
    expect(readFileSync(`${folder}/root/etc/rules.nft`, 'utf8')).toContain('dport 25');
    expect(JSON.parse((await trueup('status', '--json')).stdout).hosts).toMatchObject([{ state: 'failed' }]);
    agent.child.kill();
    await agent.ended;
  });
});
