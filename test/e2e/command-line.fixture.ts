import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { temporaryFolder } from '../support/temporary-folder.ts';
import { startProgram, trueupIn, trueupPath, writeFiles } from '../support/trueup-command.ts';

export const file = (name, content, rest = {}) => ({ type: 'file', name, content, ...rest });
export const everywhere = (...resources) => ({ target: 'all', resources });

/** A server and web hosts, set up as an operator would: with nothing but the commands. */
export async function startFromCommandLine(names: string[]) {
  const cwd = temporaryFolder();
  const env = { TRUEUP_CONFIG: `${cwd}/data/admin.json` };
  const trueup = trueupIn({ cwd, env });
  const serve = async (listen) => {
    const started = trueup.start(
      'server',
      '--data-dir',
      'data',
      '--listen',
      listen,
      '--gate-window',
      '40',
      '--heartbeat',
      '20s',
    );
    await started.shows('"url"');
    return started;
  };
  let server = await serve('127.0.0.1:0');
  const config = JSON.parse(readFileSync(env.TRUEUP_CONFIG, 'utf8'));
  const token =
    names.length > 0 && (await trueup.text('join-token', 'create', '--label', 'role=web', '--name', 'web-*'));
  const agents = Object.fromEntries(
    names.map((name) => [
      name,
      startProgram([`${trueupPath}-agent`, 'run', '--join', token.trim(), '--name', name, '--root', name], { cwd }),
    ]),
  );
  const states = async () =>
    (await trueup.json('status')).hosts.map(({ state, connected }) => (connected ? state : 'offline'));
  await expect.poll(states, { interval: 400 }).toEqual(names.map(() => 'converged'));

  const declare = (site) => writeFiles(cwd, { 'site/site.json': JSON.stringify(site, null, 1) });
  return {
    cwd,
    config,
    trueup,
    agents,
    states,
    declare,
    read: (host, name) => readFileSync(`${cwd}/${host}${name}`, 'utf8'),
    apply(site, ...flags) {
      declare(site);
      return trueup.text('apply', 'site', '--yes', '--wait', ...flags);
    },
    stopServer(signal) {
      server.child.kill(signal);
      return server.ended;
    },
    async startServer() {
      server = await serve(new URL(config.url).host);
    },
  };
}
